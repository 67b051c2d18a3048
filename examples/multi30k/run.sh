#!/usr/bin/env bash
# Multi30k German to English, from the raw files to BLEU on test2016. Run it again to resume.
#
#   run.sh RAW OUT full  [METHOD...]   29,000 pairs; mle and dm
#   run.sh RAW OUT small [METHOD...]   the first 5,000 pairs; mle and dm-paper
set -euo pipefail
if [ $# -lt 3 ]; then
    sed -n '2,5s/^# \?//p' "$0" >&2
    exit 2
fi
raw=$1 out=$2 size=$3
shift 3

case $size in
    full) pairs=29000 updates=3600 validate=300 dropout=0.2 methods=${*:-mle dm} ;;
    small) pairs=5000 updates=600 validate=100 dropout=0.3 methods=${*:-mle dm-paper} ;;
    *) echo "The size is full or small, not $size." >&2; exit 2 ;;
esac

data=$out/data
if [ ! -d "$data" ]; then
    mkdir -p "$out"
    for lang in de en; do
        gzip -dc "$raw/train.$lang.gz" | sed -n "1,${pairs}p" > "$out/train.$lang"
    done
    s2sdm prepare --source-lang de --target-lang en --lowercase --out "$data" \
        --train "$out/train" --valid "$raw/val" --test "$raw/test_2016_flickr"
fi

for method in $methods; do
    case $method in
        mle) criterion=(--criterion label_smoothed_cross_entropy) ;;
        dm) criterion=(--user-dir fairseq_s2sdm --criterion distribution_matching) ;;
        dm-paper) criterion=(
            --user-dir fairseq_s2sdm --criterion distribution_matching
            --dm-preset paper
            --dm-augmenter-warmup $((updates / 2))
        ) ;;
        *) echo "The methods are mle, dm and dm-paper, not $method." >&2; exit 2 ;;
    esac
    run=$out/$method
    mkdir -p "$run"

    if [ ! -f "$run/trained" ]; then
        fairseq-train "$data" "${criterion[@]}" --label-smoothing 0.1 \
            --arch transformer --share-all-embeddings --dropout $dropout \
            --encoder-layers 2 --encoder-embed-dim 128 --encoder-ffn-embed-dim 512 \
            --decoder-layers 2 --decoder-embed-dim 128 --decoder-ffn-embed-dim 512 \
            --encoder-attention-heads 4 --encoder-normalize-before \
            --decoder-attention-heads 4 --decoder-normalize-before \
            --optimizer adam --adam-betas '(0.9, 0.98)' --clip-norm 1 --lr 0.005 \
            --lr-scheduler polynomial_decay --warmup-updates $((updates / 10)) \
            --total-num-update $updates --max-update $updates --max-tokens 1600 \
            --eval-bleu --eval-bleu-remove-bpe --eval-tokenized-bleu \
            --eval-bleu-args '{"beam": 1, "max_len_a": 1.5, "max_len_b": 10}' \
            --best-checkpoint-metric bleu --maximize-best-checkpoint-metric \
            --validate-interval-updates $validate --save-interval-updates $validate \
            --validate-interval 1000 --save-interval 1000 --keep-interval-updates 1 \
            --no-epoch-checkpoints --save-dir "$run" --num-workers 0 --seed "${SEED:-1}" \
            --log-format json --log-interval 50 | tee -a "$run/train.log"
        touch "$run/trained"
    fi

    fairseq-generate "$data" --path "$run/checkpoint_best.pt" --beam 5 --remove-bpe \
        --max-len-a 1.5 --max-len-b 10 --max-tokens 2000 > "$run/generate.log"
    grep '^D-' "$run/generate.log" | cut -c3- | sort -n | cut -f3 > "$run/test.en"
done

python "$(dirname "$0")/score.py" "$data" $(for method in $methods; do echo "$out/$method/test.en"; done)
