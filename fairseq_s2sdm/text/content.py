"""The check of what a corpus holds, whatever its files' formats and headers say.

Each side is one language, and the two translate each other. The largest training file shows what
the two languages look like, and every file is held against it.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy
import regex

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.cleaning import WORD, usual_words
from fairseq_s2sdm.text.languages import usual_script
from fairseq_s2sdm.text.shifts import in_step
from fairseq_s2sdm.text.spellings import (
    ALIKE_SENTENCES,
    TRUST,
    Spellings,
    kinship,
    likeness,
    may_be_one_language,
    sample_of,
)
from fairseq_s2sdm.text.text import Example

logger = logging.getLogger(__name__)

SAMPLE_PAIRS = 500
MAX_TURNED_SHARE = 0.2  # beyond it, the rest may be the ones that are the wrong way round
PARTS, MIN_PART_PAIRS = 10, 100
ALIKE_NAMES = 0.3  # the likeness of names and their translations; that of words is under 0.2
MIN_VARIETY = 0.1
NAME_WORDS = 3


@dataclass(frozen=True)
class CorpusFile:
    split: str
    path: Path
    rows: Sequence[Example]
    lines: Sequence[int]  # of each row in the file
    is_trusted: bool = False

    def __str__(self) -> str:
        return f"--{self.split} {self.path}"

    @property
    def pairs(self) -> list[Example]:
        """The rows that have both sides."""
        return [row for row in self.rows if row[0] and row[1]]

    def place_of(self, row: int) -> str:
        is_one_line = self.lines[0] == self.lines[-1] and len(self.lines) > 1
        place = f"pair {row + 1}" if is_one_line else f"line {self.lines[row]}"
        return f"{place} ({self.rows[row][0][:40]!r})"


def checked(files: Sequence[CorpusFile], languages: Sequence[str]) -> list[Sequence[Example]]:
    """Each file's rows, the right way round. Only training goes without those that are unfit."""
    largest = max((file for file in files if file.split == "train"), key=lambda f: len(f.pairs))
    spellings = Spellings(largest.rows, languages)
    rows = {}
    for file in sorted(files, key=lambda file: file is not largest):
        try:
            rows[id(file)] = file.rows if file.is_trusted else _check(file, largest, spellings)
        except UserError as problem:
            raise UserError(f"{str(problem).removesuffix(TRUST)}{TRUST}") from None
    return [rows[id(file)] for file in files]


def _check(file: CorpusFile, largest: CorpusFile, spellings: Spellings) -> Sequence[Example]:
    if not file.pairs:
        return file.rows
    languages, is_largest = spellings.languages, file is largest
    _require_scripts_in_place(file, languages)
    if not is_largest and spellings.direction_of(file.pairs) < 0:
        raise UserError(
            f"{file.path} and {largest.path} have their languages the opposite way round: "
            f"{languages[0]} starts with {file.pairs[0][0][:40]!r} in the first, and with "
            f"{largest.pairs[0][0][:40]!r} in the second. Correct one, or give each table a "
            f"header that names {' and '.join(languages)}."
        )
    file, is_in_one_language = _turned(file, spellings)
    is_translation = not may_be_one_language(*languages)
    if is_translation or spellings.tells_lines:
        _require_one_language_a_side(file, spellings, is_largest)
    if is_translation:
        _require_variety(file, languages)
    is_training = file.split == "train"
    rows = in_step(
        file.rows, file.lines, str(file), is_training=is_training, is_translation=is_translation
    )
    if not is_training or not (is_translation or spellings.tells_lines):
        return rows
    return _without_untranslated(rows, set(compress(file.rows, is_in_one_language)), str(file))


def _require_scripts_in_place(file: CorpusFile, languages: Sequence[str]) -> None:
    """A language may be written in an unusual script, so one that is in place settles it."""
    pairs, misplaced = sample_of(file.pairs, SAMPLE_PAIRS), []
    for side, language in enumerate(languages):
        if script := usual_script(language):
            letter = regex.compile(rf"\p{{Script={script}}}")
            own, other = (sum(bool(letter.search(p[i])) for p in pairs) for i in (side, 1 - side))
            if 5 * other < own:
                return
            if 5 * own < other and 2 * other > len(pairs):
                misplaced.append((language, file.pairs[0][side]))
    if misplaced:
        language, first = misplaced[0]
        raise UserError(
            f"{file.path} seems to be the wrong way round: the script of {language} is on the "
            f"other side, and its own starts with {first[:40]!r}. Swap --source-lang and "
            "--target-lang, or a table's columns with --columns. For an unusual script, give a "
            "code such as sr-Latn."
        )


def _turned(file: CorpusFile, spellings: Spellings) -> tuple[CorpusFile, numpy.ndarray]:
    """With its few reversed rows turned. Also, which rows have one language on both sides."""
    (sources, is_plain), (targets, is_as_plain) = (
        spellings.sides_of([row[side] for row in file.rows]) for side in (0, 1)
    )
    is_reversed = (sources == 1) & (targets == 0)
    if count := int(is_reversed.sum()):
        found = (
            f"{file}: {count:,} of {len(file.pairs):,} pairs are the other way round than the "
            f"rest, from {file.place_of(int(is_reversed.argmax()))} on"
        )
        if count > MAX_TURNED_SHARE * len(file.pairs):
            raise UserError(
                f"{found}. Turn one kind, or add a column `direction` with values such as "
                f"{'-'.join(spellings.languages)}."
            )
        logger.warning(f"{found}, and are turned")
        marked = zip(file.rows, is_reversed, strict=True)
        file = replace(file, rows=[(r[1], r[0], *r[2:]) if turns else r for r, turns in marked])
    return file, (sources == targets) & (sources >= 0) & is_plain & is_as_plain


def _require_one_language_a_side(file: CorpusFile, spellings: Spellings, is_largest: bool) -> None:
    """A file against the largest, and its parts against each other, as files get joined."""
    translated = [n for n, row in enumerate(file.rows) if all(row[:2]) and row[0] != row[1]]
    count = min(PARTS, len(translated) // MIN_PART_PAIRS)
    for side, language in enumerate(spellings.languages):
        lines = [file.rows[n][side] for n in translated]
        if not is_largest:
            # Published test sets are often of another variety than their training sets.
            is_held_out = file.split != "train"
            found = spellings.require_language(str(file), lines, side, beyond_doubt=is_held_out)
            if found.is_other_spelling:
                logger.warning(
                    f"{file} spells its {language} otherwise than the largest training file, as "
                    "another variety would. Check that it is the one you want."
                )
        starts = [len(lines) * part // count for part in range(count)]
        parts = [
            (start, part)
            for start in starts
            if usual_words(part := sample_of(lines[start:][: len(lines) // count], MIN_PART_PAIRS))
            > NAME_WORDS
        ]
        for start, part in parts[1:]:
            if kinship(part, parts[0][1]).is_other_language(beyond_doubt=True):
                raise UserError(
                    f"{file} changes the language of its {language}: the part from "
                    f"{file.place_of(translated[start])} has {part[0][:40]!r}, and an earlier one "
                    f"{parts[0][1][0][:40]!r}."
                )


def _require_variety(file: CorpusFile, languages: Sequence[str]) -> None:
    """Notes, such as a book and its page, differ in little but their numbers."""
    pairs = sample_of(file.pairs, SAMPLE_PAIRS)
    kinds = [len({regex.sub(r"\d+", "", pair[side]) for pair in pairs}) for side in (0, 1)]
    if min(kinds) < MIN_VARIETY * max(kinds):
        side = kinds.index(min(kinds))
        raise UserError(
            f"{file} has few different texts as {languages[side]}, such as "
            f"{pairs[0][side][:40]!r}, so they are no translations. Choose with --columns."
        )


def _without_untranslated(
    rows: Sequence[Example], in_one_language: set[Example], name: str
) -> Sequence[Example]:
    """Unless the right answer is often a copy, as with names or spelling."""
    pairs = [row for row in rows if row[0] and row[1]]
    others = [row for row in pairs if row[0] != row[1]]
    if usual_words([row[0] for row in pairs]) > NAME_WORDS:
        copies_are_usual = likeness(others) > ALIKE_SENTENCES
    else:
        copies_are_usual = likeness(others) > ALIKE_NAMES or 10 * len(others) < len(pairs)
    if copies_are_usual:
        return rows
    kept = [row for row in rows if not (row in in_one_language or _is_copy(*row[:2]))]
    if not any(row[0] and row[1] for row in kept):
        raise UserError(f"{name} holds no translations: each target repeats its source.")
    if len(kept) < len(rows):
        logger.warning(
            f"{name}: left out {len(rows) - len(kept):,} pairs whose target repeats its source, "
            "or is in the same language"
        )
    return kept


def _is_copy(source: str, target: str) -> bool:
    """But for case and punctuation. Spaces count, since `b i s` spells out the sounds of `bis`."""
    first = WORD.search(target)
    if not source or (first and first[0].casefold() not in source.casefold()):
        return False  # far quicker than the whole test
    return bool(target) and WORD.findall(source.casefold()) == WORD.findall(target.casefold())
