"""Sentence pairs from a file for each language, named by their common prefix."""

import logging
import re
from collections.abc import Sequence, Sized
from itertools import count, pairwise
from pathlib import Path

from fairseq_s2sdm.text.readers.formats import format_of, plain_lines
from fairseq_s2sdm.text.readers.markup import talk_segments
from fairseq_s2sdm.text.text import Example, Numbered, Pair
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

ENDINGS = ("", ".gz", ".xml", ".xml.gz")
RANGE = "<range>"  # in a Bible with a verse a line: this one is translated with the one above
BOOK = re.compile(r"^.*[^\W\d]\W*?(?=\d)", re.M)  # in a verse's label, each language has its name
# IWSLT's training files are lines of text among lines of tags.
TALK_START = re.compile(r"<url>|<doc[ >]")
METADATA = re.compile(r"</?doc[ >]|<(url|talkid|keywords|speaker|translator|reviewer)[ >]")
TRANSLATED = re.compile(r"^<(?:title|description)> ?| ?</(?:title|description)>$")


def read_prefix(prefix: Path, source_lang: str, target_lang: str) -> Numbered:
    """PREFIX.de with PREFIX.en or, for several references, PREFIX.en0, PREFIX.en1 and so on."""
    source_file, target_files = side_file(prefix, source_lang), _target_files(prefix, target_lang)
    target_files = [file for file in target_files if file != source_file]
    if source_file is None or not target_files:
        name = f"{prefix}.{target_lang if source_file else source_lang}"
        table = "" if source_file or target_files else f"{prefix}, "
        raise UserError(f"there is no file {table}{name} or {name}.gz")
    (first, lines), *others = (_read_pairs(source_file, file) for file in target_files)
    if not others:
        return first, lines
    rows = zip(first, *(pairs for pairs, _ in others), strict=False)
    return [(*pair, *(t for _, t in more)) for pair, *more in rows], lines


def pairs_of(examples: Sequence[Example]) -> list[Pair]:
    """A pair for each reference."""
    return [(source, target) for source, *targets in examples for target in targets]


def with_ranges_joined(rows: Sequence[Example], lines: Sequence[int]) -> Numbered:
    """Verses that one side has as one become one row. A side that lacks any of them is empty."""
    if not any(RANGE in row for row in rows):
        return rows, lines
    starts = [n for n, row in enumerate(rows) if n == 0 or RANGE not in row]
    groups = (zip(*rows[start:stop], strict=True) for start, stop in pairwise([*starts, len(rows)]))
    joined = [
        tuple(" ".join(verse for verse in side if verse != RANGE) * all(side) for side in group)
        for group in groups
    ]
    return joined, [lines[start] for start in starts]


def side_file(prefix: Path, language: str) -> Path | None:
    files = (Path(f"{prefix}.{language}{ending}") for ending in ENDINGS)
    return next(filter(Path.is_file, files), None)


def _target_files(prefix: Path, language: str) -> list[Path]:
    if single := side_file(prefix, language):
        return [single]
    files = []
    for number in count():
        if file := side_file(prefix, f"{language}{number}"):
            files.append(file)
        elif number > 0:  # the numbers may start from 0 or from 1
            break
    return files


def _read_pairs(source_file: Path, target_file: Path) -> Numbered:
    if source_file.name.removesuffix(".gz").endswith(".xml"):
        return _read_talks(source_file, target_file)
    (sources, ours), (targets, theirs) = (
        plain_lines(file, is_side=True) for file in (source_file, target_file)
    )
    numbers = [[BOOK.sub("", label) for label in own] for own in (ours, theirs)]
    if ours and theirs and numbers[0] != numbers[1]:  # a verse that one side lacks, or has joined
        by_label = dict(zip(theirs, targets, strict=True))
        books = [set(BOOK.findall("\n".join(own))) for own in (ours, theirs)]
        is_renamed = 2 * len(books[0] & books[1]) < min(map(len, books))
        if is_renamed or any(len({*own} - {""}) < sum(map(bool, own)) for own in (ours, theirs)):
            raise UserError(f"{source_file} and {target_file} name their verses differently")
        targets = [by_label.get(label, "") if label else "" for label in ours]
    if _text_length(sources) != _text_length(targets):
        _require_equally_long((source_file, target_file), sources, targets, "lines")
    pairs = list(zip(sources, targets, strict=False))
    if _is_tagged(sources) and _is_tagged(targets):
        return _without_tags(pairs, f"{source_file} and {target_file.name}")
    return pairs, range(1, len(pairs) + 1)


def _require_equally_long(files: Sequence[Path], ours: Sized, theirs: Sized, unit: str) -> None:
    if len(ours) != len(theirs):
        counts = f"{files[0]} has {len(ours)} {unit} and {files[1]} has {len(theirs)}"
        raise UserError(f"the sides must be equally long, but {counts}")


def _text_length(lines: Sequence[str]) -> int:
    """Without the empty lines that an editor leaves at the end of one file."""
    return next((length for length in range(len(lines), 0, -1) if lines[length - 1]), 0)


def _read_talks(source_file: Path, target_file: Path) -> Numbered:
    format_of(source_file)  # names another kind of XML
    sources, targets = talk_segments(source_file), talk_segments(target_file)
    _require_equally_long((source_file, target_file), sources, targets, "segments")
    for (ours, *_), (theirs, *_) in zip(sources, targets, strict=True):
        if ours != theirs:
            raise UserError(f"{source_file} has {ours} where {target_file} has {theirs}")
    pairs = [(source[1], target[1]) for source, target in zip(sources, targets, strict=True)]
    return pairs, [line for *_, line in sources]


def _is_tagged(lines: Sequence[str]) -> bool:
    return bool(TALK_START.match(next(filter(None, lines), "")))


def _without_tags(pairs: Sequence[Pair], name: str) -> Numbered:
    """Titles and descriptions are translated, so they stay, as in fairseq's preparation."""
    kept, lines = [], []
    for number, (source, target) in enumerate(pairs, 1):
        if bool(METADATA.match(source)) != bool(METADATA.match(target)):
            raise UserError(
                f"{name}, line {number}, is a talk's tag on one side and text on the other"
            )
        if not METADATA.match(source):
            kept.append((TRANSLATED.sub("", source), TRANSLATED.sub("", target)))
            lines.append(number)
    logger.info(f"skipped {len(pairs) - len(kept):,} lines of talks' metadata in {name}")
    return kept, lines
