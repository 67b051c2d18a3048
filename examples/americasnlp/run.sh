#!/usr/bin/env bash
# Spanish into five languages of AmericasNLP: one model for all, and then one tuned for each.
# Run it again to resume.
#
#   run.sh CORPUS OUT [FLAGS OF fairseq-train...]
#
# LANGUAGES="otomi wixarika" takes fewer of them.
set -euo pipefail
if [ $# -lt 2 ]; then
    sed -n '2,7s/^# \?//p' "$0" >&2
    exit 2
fi
corpus=$1 out=$2
shift 2
languages=${LANGUAGES:-ashaninka nahuatl otomi raramuri wixarika}

folders=()
for name in $languages; do
    own=$corpus/$name
    extra=("$own/extra.tsv.gz" --columns 2,3)
    made=(--synthetic "$own/synthetic.tsv.gz")
    case $name in
        ashaninka) code=cni more=("${made[@]}" --columns 2,3) ;;
        nahuatl) code=nah more=("${extra[@]}" --trust "${extra[0]}" "${made[@]}") ;;
        otomi) code=oto more=("${extra[@]}") ;;
        raramuri) code=tar more=() ;;
        wixarika) code=hch more=("${extra[@]}" "${made[@]}") ;;
        *) echo "$name is not one of the five languages" >&2 && exit 2 ;;
    esac
    s2sdm prepare -s es -t "$code" --valid "$own/dev" --test "$own/test" --out "$out/data-$name" \
        --train "$own/train" "${more[@]}"
    folders+=("$out/data-$name")
done

[ -d "$out/shared" ] || s2sdm train "${folders[@]}" --out "$out/shared" -- "$@"
for name in $languages; do
    [ -d "$out/$name" ] || s2sdm train "$out/data-$name" --from "$out/shared" --out "$out/$name" -- "$@"
done
