#!/usr/bin/env bash
# Captioning on Flickr8k, at a size for a CPU. Run it again to resume.
#
#   run.sh RAW OUT [FLAGS OF fairseq-train...]
set -euo pipefail
if [ $# -lt 2 ]; then
    sed -n '2,4s/^# \?//p' "$0" >&2
    exit 2
fi
raw=$1 out=$2
shift 2

photos=$raw
if [ -f "$raw/images.tar" ]; then
    photos=$out/images
    mkdir -p "$photos"
    tar -xf "$raw/images.tar" -C "$photos" --strip-components 1
fi
s2sdm features "$photos" --out "$out/features" ${FEATURES---grid 4 --bf16}
s2sdm prepare --features "$out/features" --captions "$raw/Flickr8k.token.txt" --out "$out/data" \
    --train "$raw/Flickr_8k.trainImages.txt" --valid "$raw/Flickr_8k.devImages.txt" \
    --test "$raw/Flickr_8k.testImages.txt"

pretraining=("$@")
tuning=(--max-update 1200 --validate-interval-updates 200 --eval-cider-beam 4 --lr 0.0004 "$@")
models=${MODELS-show_and_tell_small soft_attention_small}
source "$(dirname "$0")/../caption_methods.sh"
