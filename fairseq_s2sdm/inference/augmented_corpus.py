"""A parallel corpus with paraphrased pairs added, as raw text for any toolkit."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tqdm import tqdm

from fairseq_s2sdm.data.atomic import atomic_folder
from fairseq_s2sdm.data.text import write_lines
from fairseq_s2sdm.inference.paraphraser import SIDES, Paraphraser

LINES_AT_ONCE = 1000


def write_augmented_corpus(
    pairs: Sequence[tuple[str, str]],
    languages: Sequence[str],
    paraphrasers: Mapping[str, Paraphraser],
    n: int,
    out: Path,
) -> None:
    """Writes `out`/train.LANGUAGE, whole or not at all: each pair, and then `n` variants of it.

    A side that has no paraphraser is repeated as it is.
    """
    with atomic_folder(out) as folder:
        for index, (side, language) in enumerate(zip(SIDES, languages, strict=True)):
            lines = _with_variants([pair[index] for pair in pairs], paraphrasers.get(side), n)
            shown = tqdm(lines, language, len(pairs) * (n + 1), unit=" lines", disable=None)
            write_lines(folder / f"train.{language}", shown)


def _with_variants(lines: list[str], paraphraser: Paraphraser | None, n: int) -> Iterator[str]:
    if paraphraser is None:
        yield from (line for line in lines for _ in range(n + 1))
        return
    for start in range(0, len(lines), LINES_AT_ONCE):
        block = lines[start : start + LINES_AT_ONCE]
        for line, paraphrases in zip(block, paraphraser.paraphrase(block, n), strict=True):
            yield line
            yield from (each.text for each in paraphrases)
