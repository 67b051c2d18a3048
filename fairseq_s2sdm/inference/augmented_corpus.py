"""A parallel corpus with paraphrased pairs added, as raw text for any toolkit."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from tqdm import tqdm

from fairseq_s2sdm.files import atomic_folder
from fairseq_s2sdm.inference.paraphraser import SIDES, Paraphraser
from fairseq_s2sdm.inference.text_swapper import TextSwapper
from fairseq_s2sdm.text.text import Pair

LINES_AT_ONCE = 1000


def write_augmented_corpus(
    pairs: Sequence[Pair],
    languages: Sequence[str],
    paraphrasers: Mapping[str, Paraphraser],
    n: int,
    out: Path,
    swapper: TextSwapper | None = None,
) -> None:
    """Writes `out`/train.LANGUAGE, whole or not at all: each pair, and then `n` variants of it.

    A side that has no paraphraser gets no edits but the swaps.
    """
    with atomic_folder(out) as folder, ExitStack() as stack:
        paths = (folder / f"train.{language}" for language in languages)
        files = [stack.enter_context(p.open("w", encoding="utf-8", newline="\n")) for p in paths]
        progress = stack.enter_context(tqdm(total=len(pairs), unit=" pairs", disable=None))
        for start in range(0, len(pairs), LINES_AT_ONCE):
            block = pairs[start : start + LINES_AT_ONCE]
            inputs, samples = (swapper.variants(block, n), 1) if swapper else (block, n)
            for index, (side, file) in enumerate(zip(SIDES, files, strict=True)):
                variants = _edited([p[index] for p in inputs], paraphrasers.get(side), samples)
                for row, pair in enumerate(block):
                    lines = pair[index], *variants[row * n : (row + 1) * n]
                    file.writelines(f"{line}\n" for line in lines)
            progress.update(len(block))


def _edited(lines: list[str], paraphraser: Paraphraser | None, n: int) -> list[str]:
    """`n` in a row for each line."""
    if paraphraser is None:
        return [line for line in lines for _ in range(n)]
    return [each.text for samples in paraphraser.paraphrase(lines, n) for each in samples]
