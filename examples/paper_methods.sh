#!/usr/bin/env bash
# The paper's experiment on a data folder: pre-train by MLE, then fine-tune that one checkpoint by
# MLE and by each of METHODS. Run it again to resume.
#
#   paper_methods.sh DATA OUT full|cpu [FLAGS OF fairseq-train...]
set -euo pipefail
data=$1 out=$2 size=$3 methods=${METHODS:-reinforce,raml,dm-paper,dm}
shift 3

case $size in
    full)
        model=(--arch attention_gru --dropout 0.2 --lr 0.001)
        batches=(--batch-size 128)
        pretraining=(--max-epoch 30)
        tuning=(--max-epoch 10 --lr 0.00033)
        if [[ ,$methods =~ ,dm-paper ]]; then tuning+=(--dm-augmenter-width 256); fi
        if [[ $methods =~ actor.critic ]]; then tuning+=(--actor-critic-width 256); fi
        ;;
    cpu)
        model=(
            --arch attention_gru --encoder-embed-dim 128 --decoder-embed-dim 128
            --encoder-hidden-size 128 --decoder-hidden-size 256 --share-all-embeddings
            --dropout 0.2 --lr 0.005
        )
        batches=(--max-tokens 1500)
        pretraining=(--max-epoch 10)
        tuning=(--max-update 300 --lr 0.001 --validate-interval-updates 75)
        ;;
    *) echo "The size is full or cpu, not $size." >&2; exit 2 ;;
esac
common=(--seeds "${SEEDS:-1}" ${JOBS:+--jobs "$JOBS"})

s2sdm compare "$data" --out "$out/pretrained" --methods mle --seeds 1 -- \
    "${model[@]}" "${batches[@]}" "${pretraining[@]}" "$@"
checkpoint=$(python -c 'import json, sys; print(json.load(sys.stdin)["runs"][0]["checkpoint"])' \
    < "$out/pretrained/results.json")
s2sdm compare "$data" --out "$out/tuned" --from "$out/pretrained/$checkpoint" "${common[@]}" \
    --methods "$methods" -- "${batches[@]}" "${tuning[@]}" "$@"
