#!/usr/bin/env bash
# An ordinary fairseq set-up on 5,000 pairs of Multi30k, before and after the two-flag change.
#
#   run.sh RAW OUT [before] [after] [hydra]
set -euo pipefail
if [ $# -lt 2 ]; then
    sed -n '2,4s/^# \?//p' "$0" >&2
    exit 2
fi
raw=$1 out=$(realpath -m "$2") here=$(realpath "$(dirname "$0")") updates=${UPDATES:-3000}
shift 2
data=$out/data

mkdir -p "$out"
for lang in de en; do
    gzip -dcf "$raw/train.$lang" | sed -n 1,5000p > "$out/train.$lang"
done
s2sdm prepare --source-lang de --target-lang en --lowercase --out "$data" \
    --train "$out/train" --valid "$raw/val" --test "$raw/test_2016_flickr"

setup=(
    --arch transformer --share-all-embeddings --dropout 0.3 --label-smoothing 0.1
    --encoder-layers 2 --encoder-embed-dim 128 --encoder-ffn-embed-dim 512
    --decoder-layers 2 --decoder-embed-dim 128 --decoder-ffn-embed-dim 512
    --encoder-attention-heads 4 --encoder-normalize-before
    --decoder-attention-heads 4 --decoder-normalize-before
    --optimizer adam --adam-betas '(0.9, 0.98)' --clip-norm 1 --lr 0.005
    --lr-scheduler inverse_sqrt --warmup-updates 300 --max-update "$updates" --max-tokens 1500
    --no-epoch-checkpoints --num-workers 0 --log-format json --distributed-world-size 1
    --patience "${PATIENCE:--1}"
)

for name in ${*:-before after hydra}; do
    run=$out/$name
    if [ ! -f "$run/trained" ]; then
        case $name in
            before) fairseq-train "$data" "${setup[@]}" --save-dir "$run" \
                --criterion label_smoothed_cross_entropy ;;
            after) fairseq-train "$data" "${setup[@]}" --save-dir "$run" \
                --user-dir fairseq_s2sdm --criterion distribution_matching ;;
            hydra) fairseq-hydra-train --config-dir "$here" --config-name matching \
                task.data="$data" optimization.max_update="$updates" \
                checkpoint.save_dir="$run" hydra.run.dir="$run" ;;
            *) echo "The runs are before, after and hydra, not $name." >&2; exit 2 ;;
        esac
        touch "$run/trained"
    fi
    fairseq-generate "$data" --path "$run/checkpoint_best.pt" --beam 5 --remove-bpe \
        --max-len-a 1.5 --max-len-b 10 --max-tokens 2000 > "$run/generate.log"
    echo "$name: $(tail -n 1 "$run/generate.log")"
done
