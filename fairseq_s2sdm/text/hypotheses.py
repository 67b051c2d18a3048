"""A system's output and its references, read line for line so that they can be scored."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import regex

from fairseq_s2sdm.files import file_lines
from fairseq_s2sdm.text.readers.tables import WORKBOOKS
from fairseq_s2sdm.text.text import ZERO_WIDTH_SPACE, normalize
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

GENERATED = re.compile(r"D-(\d+)\t[^\t]*\t?(.*)")
NOT_LINES = (".csv", ".json", ".jsonl", ".ods", ".sgm", ".tmx", ".xlf", ".xliff", ".xls", ".xml")
UNSPACED = regex.compile(r"[\p{Han}\p{Hira}\p{Kana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibt}]")


def read_translations(
    hypothesis_files: Sequence[Path], reference_files: Sequence[Path]
) -> tuple[list[list[str]], list[list[str]]]:
    """Each system's lines, and each line's references.

    An empty hypothesis counts. An empty reference beside others is a missing one: as the nearest
    in length, it would spare a short hypothesis BLEU's brevity penalty.
    """
    files = [*hypothesis_files, *reference_files]
    texts = _aligned([_sentences(file) for file in files], files)
    systems, streams = texts[: len(hypothesis_files)], texts[len(hypothesis_files) :]
    for file, stream in zip(reference_files, streams, strict=True):
        if not any(stream):
            raise UserError(f"{file} holds no references")
    for file, lines in zip(hypothesis_files, systems, strict=True):
        if _tokenised_share(lines) > _tokenised_share(streams[0]) + 0.5:
            logger.warning(f"{file} looks tokenised and the references do not, which lowers scores")
    return systems, [list(filter(None, own)) or [""] for own in zip(*streams, strict=True)]


def written_without_spaces(lines: Sequence[str]) -> bool:
    letters = "".join(filter(str.isalpha, "".join(lines)))
    return 2 * len(UNSPACED.findall(letters)) > len(letters)


def _aligned(texts: Sequence[list[str]], files: Sequence[Path]) -> list[list[str]]:
    """Without the blank lines that follow the last sentence of them all."""
    ends = [max((n for n, line in enumerate(lines, 1) if line), default=0) for lines in texts]
    size = max(ends)
    for file, lines in zip(files, texts, strict=True):
        if len(lines) < size:
            raise UserError(
                f"{file} has {len(lines):,} lines, and {files[ends.index(size)]} has {size:,}. "
                "Each needs a line for every sentence, even an empty one."
            )
    return [lines[:size] for lines in texts]


def generated(lines: Sequence[str], path: Path) -> list[str]:
    """The best hypotheses in order, if the lines are the output of `fairseq-generate`."""
    best: dict[int, str] = {}
    for found in filter(None, map(GENERATED.fullmatch, lines)):
        best.setdefault(int(found[1]), found[2])
    if missing := set(range(len(best))) - set(best):
        raise UserError(f"{path} is cut short: it has no line D-{min(missing)}")
    return [best[number] for number in range(len(best))]


def one_column(lines: list[str], path: Path) -> list[str]:
    """An id, a source or a confidence beside each sentence would be scored as part of it."""
    if 2 * sum("\t" in line.strip() for line in lines) > sum(map(bool, lines)):
        raise UserError(f"{path} has tabs between columns. Give the column to be scored alone.")
    return lines


def ending(path: Path) -> str:
    """`.json` for `Test.JSON.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _sentences(path: Path) -> list[str]:
    if ending(path) in NOT_LINES + WORKBOOKS:
        raise UserError(f"{path}: translations are scored as plain text, with a sentence a line")
    lines = list(file_lines(path))
    lines = one_column(generated(lines, path) or lines, path)
    # Where a zero-width space parts words, writers may as well leave it out.
    sentences = [normalize(line.replace(ZERO_WIDTH_SPACE, "")) for line in lines]
    pairs = zip(lines, sentences, strict=True)
    if changed := sum(line.split() != sentence.split() for line, sentence in pairs):
        logger.warning(
            f"{path}: {changed:,} lines are scored with their accents composed (NFC) and without "
            "invisible characters. The sacrebleu command would take them as they are."
        )
    return sentences


def _tokenised_share(lines: Sequence[str]) -> float:
    return sum(line.endswith(" .") or "@@ " in line or "▁" in line for line in lines) / len(lines)
