#!/usr/bin/env bash
# Sutskever's English to French: reversal, beams, ensembles and rescoring. Run it again to resume.
#
#   run.sh TRAIN VALID TEST OUT full|cpu [FLAGS OF fairseq-train...]
#
# TRAIN, VALID and TEST are prefixes of raw .en and .fr files, plain or gzipped.
set -euo pipefail
if [ $# -lt 5 ] || [[ ! $5 =~ ^(full|cpu)$ ]]; then
    sed -n '2,6s/^# \?//p' "$0" >&2
    exit 2
fi
declare -A prefix=([train]=$1 [valid]=$2 [test]=$3)
out=$4 size=$5 here=$(dirname "$0")
shift 5
data=$out/data members=${MEMBERS:-5}

if [ "$size" = full ]; then
    last_pair='$' words=(--nwordssrc 160000 --nwordstgt 80000) hypotheses=1000
else
    last_pair=20000 words=(--nwordssrc 4000 --nwordstgt 4000) hypotheses=50
fi

if [ ! -d "$data" ]; then
    mkdir -p "$out/text"
    for split in train valid test; do
        last='$'
        if [ $split = train ]; then last=$last_pair; fi
        for lang in en fr; do
            # A lone carriage return would end a line for fairseq, and shift one side.
            gzip -dcf "${prefix[$split]}.$lang" | sed -n "1,${last}p" | tr '\r' ' ' \
                | tee "$out/text/raw.$split.$lang" \
                | sacremoses --quiet --language $lang tokenize > "$out/text/$split.$lang"
        done
    done
    rm -rf "$data.partial"
    fairseq-preprocess --source-lang en --target-lang fr "${words[@]}" --destdir "$data.partial" \
        --trainpref "$out/text/train" --validpref "$out/text/valid" --testpref "$out/text/test"
    mv "$data.partial" "$data"
fi

if [ "$size" = full ]; then
    batches=$((($(wc -l < "$out/text/train.en") + 127) / 128))
    training=(
        --arch sutskever_lstm --optimizer sgd --lr 0.7 --max-update $((batches * 15 / 2))
        --lr-scheduler fixed --force-anneal 6 --lr-shrink 0.5
    )
else  # a thousand steps of plain SGD learn next to nothing
    training=(
        --arch sutskever_lstm_small --dropout 0.2 --optimizer adam --lr 0.004 --max-epoch 14
        --lr-scheduler fixed --force-anneal 12 --lr-shrink 0.5
    )
fi

train() {  # NAME FLAGS...
    local run=$out/$1
    shift
    if [ ! -f "$run/trained" ]; then
        mkdir -p "$run"
        fairseq-train "$data" --user-dir fairseq_s2sdm --task s2sdm_translation \
            --criterion label_smoothed_cross_entropy --label-smoothing 0 --sentence-avg \
            --batch-size 128 --clip-norm 5 --no-epoch-checkpoints --save-dir "$run" \
            --skip-invalid-size-inputs-valid-test --num-workers 0 --log-format json "$@" \
            | tee -a "$run/train.log"
        touch "$run/trained"
    fi
}

generate() {  # FILE FLAGS...
    local file=$out/$1
    shift
    if [ ! -f "$file" ]; then
        fairseq-generate "$data" --user-dir fairseq_s2sdm --max-len-a 2 --max-len-b 10 \
            --max-tokens 1000 --num-workers 0 "$@" > "$file.partial"
        mv "$file.partial" "$file"
    fi
}

train forward "${training[@]}" --no-source-reversal "$@"
forward=$out/forward/checkpoint_best.pt reversed=()
for seed in $(seq "$members"); do
    train "reversed$seed" "${training[@]}" --seed "$seed" "$@"
    reversed+=("$out/reversed$seed/checkpoint_best.pt")
done
joined() { local IFS=:; echo "$*"; }

for beam in 1 2 12; do
    generate "forward.beam$beam.txt" --path "$forward" --beam $beam
    generate "reversed.beam$beam.txt" --path "${reversed[0]}" --beam $beam
    generate "ensemble$members.beam$beam.txt" --path "$(joined "${reversed[@]}")" --beam $beam
done
generate ensemble2.beam12.txt --path "$(joined "${reversed[@]:0:2}")" --beam 12
generate forward.references --path "$forward" --score-reference
generate reversed.references --path "${reversed[0]}" --score-reference
python "$here/scores.py" "$out" | tee "$out/scores.txt"

# The paper rescored a phrase-based system's lists. Without NBEST, the forward model's stand in.
if [ -z "${NBEST:-}" ]; then
    NBEST=$out/forward.nbest
    generate forward.nbest --path "$forward" --beam $hypotheses --nbest $hypotheses --batch-size 4
fi
text=(--tokenizer moses --references "$out/text/raw.test.fr")
rescore() {  # NAME CHECKPOINT...
    echo "Rescored by $1:"
    s2sdm rescore "${@:2}" --source "$out/text/raw.test.en" --nbest "$NBEST" "${text[@]}" \
        2>&1 > "$out/rescored.$1.fr"
}
{
    rescore forward "$forward"
    rescore reversed "${reversed[0]}"
    rescore ensemble "${reversed[@]}"
} | tee -a "$out/scores.txt"

s2sdm analyse "${reversed[0]}" --beam 12 "${text[@]}" --sentences "$here/sentences.en" \
    --out "$out/analysis.html"
