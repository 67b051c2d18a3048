#!/usr/bin/env bash
# Spanish into five languages of AmericasNLP. Run it again to resume.
#
#   run.sh CORPUS OUT alone|shared [OPTIONS OF s2sdm train...]
#
# `alone` trains a model for each. `shared` trains one for all, and then tunes it for each.
# LANGUAGES="otomi wixarika" takes fewer of them.
set -euo pipefail
if [ $# -lt 3 ] || [[ $3 != alone && $3 != shared ]]; then
    sed -n '2,7s/^# \?//p' "$0" >&2
    exit 2
fi
corpus=$1 out=$2 kind=$3
shift 3
options=("$@")
languages=${LANGUAGES:-ashaninka nahuatl otomi raramuri wixarika}
declare -A codes=([ashaninka]=cni [nahuatl]=nah [otomi]=oto [raramuri]=tar [wixarika]=hch)

train() {  # MODEL DATA...
    [ -d "$out/$1" ] || s2sdm train "${@:2}" --out "$out/$1" "${options[@]}"
}

score() {  # MODEL NAME
    local code=${codes[$2]} split raw written
    for split in valid test; do
        raw=$out/data-$2/raw/$split written=$out/$1.$split.$code
        [ -f "$written" ] || s2sdm translate "$out/$1" -t "$code" --input "$raw.es" --out "$written"
        echo "== $1 on $2's $split set"
        s2sdm score "$written" -t "$code" --source "$raw.es" --references "$raw.$code"
    done
}

folders=()
for name in $languages; do
    own=$corpus/$name
    extra=("$own/extra.tsv.gz" --columns 2,3)
    made=(--synthetic "$own/synthetic.tsv.gz")
    case $name in
        ashaninka) more=("${made[@]}" --columns 2,3) ;;
        nahuatl) more=() ;;
        otomi) more=("${extra[@]}") ;;
        raramuri) more=("${extra[@]}" --trust "${extra[0]}") ;;
        wixarika) more=("${extra[@]}" "${made[@]}") ;;
        *) echo "$name is not one of the five languages" >&2 && exit 2 ;;
    esac
    s2sdm prepare -s es -t "${codes[$name]}" --valid "$own/dev" --test "$own/test" \
        --out "$out/data-$name" --train "$own/train" "${more[@]}"
    folders+=("$out/data-$name")
done

[ "$kind" = alone ] || train shared "${folders[@]}"
for name in $languages; do
    if [ "$kind" = alone ]; then
        train "$name" "$out/data-$name"
        score "$name" "$name"
    else
        score shared "$name"
        train "tuned-$name" "$out/data-$name" --from "$out/shared"
        score "tuned-$name" "$name"
    fi
done
