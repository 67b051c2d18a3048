#!/usr/bin/env bash
# Chinese and English: MLE, RL, RAML and distribution matching. Run it again to resume.
#
#   run.sh RAW OUT full|cpu zh-en|en-zh [FLAGS OF fairseq-train...]
#
# RAW is Tatoeba's cmn.txt, or a folder with train, nist03, nist05 and nist06.
set -euo pipefail
if [ $# -lt 4 ] || [[ ! $3 =~ ^(full|cpu)$ || ! $4 =~ ^(zh-en|en-zh)$ ]]; then
    sed -n '2,6s/^# \?//p' "$0" >&2
    exit 2
fi
raw=$1 out=$2 size=$3 direction=$4
shift 4
mkdir -p "$out"

if [ -d "$raw" ]; then
    # From English, the first reference is the source, and the Chinese its one reference.
    for name in nist03 nist05 nist06; do
        cp "$raw/$name.zh" "$out/$name.zh"
        cp "$raw/$name.en0" "$out/$name.en"
    done
    sets=$out
    if [ "$direction" = zh-en ]; then sets=$raw; fi
    text=(--train "$raw/train" --valid "$sets/nist03" --test "$sets/nist05" "$sets/nist06")
else
    table=$raw columns=1,2
    if [ "$direction" = zh-en ]; then columns=2,1; fi
    if [ "$size" = cpu ]; then
        # The file is sorted by length, so take three lines in four. A tenth is then held out.
        table=$out/pairs.tsv
        gzip -dcf "$raw" | awk 'NR % 4 && ++kept <= 22000' > "$table"
    fi
    text=(--train "$table" --columns $columns)
fi

s2sdm prepare --source-lang "${direction%-*}" --target-lang "${direction#*-}" --lowercase \
    --subwords bpe "${text[@]}" --out "$out/data-$direction"
bash "$(dirname "$0")/../paper_methods.sh" "$out/data-$direction" "$out/$direction" "$size" "$@"
