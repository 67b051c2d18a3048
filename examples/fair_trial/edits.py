"""Sorts what a checkpoint's augmenters do to the validation sentences: edits.py CHECKPOINT..."""

import sys
from collections import Counter

from fairseq_s2sdm.translating.checkpoints import Checkpoint
from fairseq_s2sdm.translating.paraphrase_formats import WORD, Span, word_diff
from fairseq_s2sdm.translating.paraphraser import Paraphraser

SAMPLES, SHOWN = 5, 12
KINDS = ("a non-word", "other words", "words added", "words dropped", "reordered")


def kind_of(edit: Span, known: set[str]) -> str:
    old, new = WORD.findall(edit.replaced), WORD.findall(edit.text)
    if not known.issuperset(new):
        return "a non-word"
    return "words dropped" if not new else "other words" if old else "words added"


def describe(paraphraser: Paraphraser, train: list[str], valid: list[str]) -> None:
    """A non-word is one that neither split has."""
    known = {word for line in train + valid for word in WORD.findall(paraphraser.unedited(line))}
    kinds, replacements = Counter[str](), Counter[str]()
    for line, samples in zip(valid, paraphraser.paraphrase(valid, SAMPLES), strict=True):
        original = paraphraser.unedited(line)
        for sample in samples:
            edits = [span for span in word_diff(original, sample.text) if span.changed]
            if edits and Counter(WORD.findall(original)) == Counter(WORD.findall(sample.text)):
                kinds["reordered"] += 1
                continue
            for edit in edits:
                kinds[kind := kind_of(edit, known)] += 1
                if kind == "other words":
                    replacements[f"{edit.replaced} → {edit.text}"] += 1
    total = kinds.total()
    print(f"  {total:,} edits:", ", ".join(f"{k} {kinds[k] / max(total, 1):.1%}" for k in KINDS))
    print("  commonest:", ", ".join(f"{e} ({n})" for e, n in replacements.most_common(SHOWN)))


def main(paths: list[str]) -> None:
    for path in paths:
        checkpoint = Checkpoint.open(path)
        for side, lines in (
            ("source", checkpoint.data.sources),
            ("target", checkpoint.data.references),
        ):
            print(f"{path}, {side}")
            describe(Paraphraser(checkpoint, side), lines("train"), lines("valid"))


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
