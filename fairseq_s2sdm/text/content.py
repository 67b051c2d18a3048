"""The check of what a corpus holds, whatever its files' formats and headers say.

Each side is one language, and the two translate each other. The largest training file shows what
the two languages look like, and every file is held against it.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, pairwise
from pathlib import Path

import numpy
import regex

from fairseq_s2sdm.text.cleaning import ContentError, is_copy
from fairseq_s2sdm.text.languages import usual_script
from fairseq_s2sdm.text.shifts import in_step
from fairseq_s2sdm.text.spellings import (
    ALIKE_SENTENCES,
    CLOSE,
    FAR,
    LEARNT_PAIRS,
    Spellings,
    are_sentences,
    kinship,
    likeness,
    may_be_one_language,
    require_language,
    sample_of,
)
from fairseq_s2sdm.text.text import Example

logger = logging.getLogger(__name__)

SAMPLE_PAIRS = 500
MAX_TURNED_SHARE = 0.2  # beyond it, the rest may be the ones that are the wrong way round
PARTS, MIN_PART_PAIRS = 10, 50
PART_CLOSENESS = 0.66  # a published corpus may hold several spellings
ALIKE_NAMES = 0.25  # names and their translations have 0.3 to 0.5, and words under 0.2
CAPITALS_OF_NAMES = 0.85  # the share of their words that start with one
MIN_VARIETY = 0.1


@dataclass(frozen=True)
class CorpusFile:
    split: str
    path: Path
    rows: Sequence[Example]
    lines: Sequence[int]  # of each row in the file
    is_trusted: bool = False

    def __str__(self) -> str:
        return f"--{self.split} {self.path}"

    @cached_property
    def pairs(self) -> list[Example]:
        """The rows that have both sides."""
        return [row for row in self.rows if row[0] and row[1]]

    def place_of(self, row: int) -> str:
        is_one_line = self.lines[0] == self.lines[-1] and len(self.lines) > 1
        place = f"pair {row + 1}" if is_one_line else f"line {self.lines[row]}"
        return f"{place} ({self.rows[row][0][:40]!r})"


def checked(files: Sequence[CorpusFile], languages: Sequence[str]) -> list[Sequence[Example]]:
    """Each file's rows, the right way round. Only training goes without those that are unfit."""
    training = sorted((f for f in files if f.split == "train"), key=lambda f: -len(f.pairs))
    spellings = Spellings(training[0].rows, languages)
    # The largest comes first, since its own faults would be blamed on the others.
    rows = {
        id(file): file.rows if file.is_trusted else _check(file, training, spellings)
        for file in (*training, *(file for file in files if file.split != "train"))
    }
    return [rows[id(file)] for file in files]


def checked_entries(file: CorpusFile, spellings: Spellings) -> Sequence[Example]:
    """A word list against the pairs. A word may well be its own translation."""
    if spellings.direction_of(file.pairs) < 0:
        (source, target), (first, second, *_) = spellings.languages, file.pairs[0]
        raise ContentError(
            f"{file} is the wrong way round: it has {first[:40]!r} as {source} and "
            f"{second[:40]!r} as {target}. Give it a header that names the languages, or choose "
            "with --columns, such as 2,1."
        )
    file = _turned(file, spellings.judge(file.rows).are_reversed, spellings.languages)
    for side, language in enumerate(spellings.languages):
        words = [row[side] for row in file.pairs]
        require_language(str(file), words, language, [spellings.texts[side]], FAR)
    return in_step(file.rows, file.lines, str(file), is_training=True, is_translation=False)


def _check(
    file: CorpusFile, training: Sequence[CorpusFile], spellings: Spellings
) -> Sequence[Example]:
    if not file.pairs:
        return file.rows
    languages, largest = spellings.languages, training[0]
    _require_scripts_in_place(file, languages)
    if file is not largest and spellings.direction_of(file.pairs) < 0:
        raise ContentError(
            f"{file.path} and {largest.path} have their languages the opposite way round: "
            f"{languages[0]} starts with {file.pairs[0][0][:40]!r} in the first, and with "
            f"{largest.pairs[0][0][:40]!r} in the second. Correct one, or give each table a "
            f"header that names {' and '.join(languages)}."
        )
    verdicts = spellings.judge(file.rows)
    file = _turned(file, verdicts.are_reversed, languages)
    is_translation, is_training = not may_be_one_language(*languages), file.split == "train"
    are_two = is_translation or spellings.tells_lines
    copies = {row for row in file.rows if are_two and is_copy(*row[:2])}
    if are_two:
        translated = [n for n, row in enumerate(file.rows) if all(row[:2]) and row not in copies]
        for side, language in enumerate(languages):
            if file is not largest:
                _require_kinship(file, translated, side, language, training)
            _require_one_language(file, translated, side, language)
    if is_translation:
        _require_variety(file, languages)
    rows = in_step(
        file.rows, file.lines, str(file), is_training=is_training, is_translation=is_translation
    )
    if not (is_training and are_two) or _copies_are_usual(file.pairs, copies):
        return rows
    unfit = copies.union(compress(file.rows, verdicts.are_one_language))
    return _without_untranslated(rows, unfit, str(file))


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
        raise ContentError(
            f"{file.path} seems to be the wrong way round: the script of {language} is on the "
            f"other side, and its own starts with {first[:40]!r}. Swap --source-lang and "
            "--target-lang, or a table's columns with --columns. For an unusual script, give a "
            "code such as sr-Latn."
        )


def _turned(file: CorpusFile, is_reversed: numpy.ndarray, languages: Sequence[str]) -> CorpusFile:
    """With its few reversed rows turned."""
    if count := int(is_reversed.sum()):
        found = (
            f"{file}: {count:,} of {len(file.pairs):,} pairs are the other way round than the "
            f"rest, from {file.place_of(int(is_reversed.argmax()))} on"
        )
        if count > MAX_TURNED_SHARE * len(file.pairs):
            raise ContentError(
                f"{found}. Turn one kind, or add a column `direction` with values such as "
                f"{'-'.join(languages)}."
            )
        logger.warning(f"{found}, and are turned")
        marked = zip(file.rows, is_reversed, strict=True)
        file = replace(file, rows=[(r[1], r[0], *r[2:]) if turns else r for r, turns in marked])
    return file


def _require_kinship(
    file: CorpusFile, rows: list[int], side: int, language: str, training: Sequence[CorpusFile]
) -> None:
    """Published test sets are often of another variety, so any training file may vouch for one."""
    lines, is_training = [file.rows[n][side] for n in rows], file.split == "train"
    known = [
        [row[side] for row in sample_of(other.pairs, LEARNT_PAIRS) if not is_copy(*row[:2])]
        for other in (training[:1] if is_training else training)
    ]
    found = require_language(str(file), lines, language, known, CLOSE if is_training else FAR)
    if found.is_other_spelling and are_sentences(lines):
        problem = (
            f"{file} spells its {language} otherwise than {training[0].path}, as another language "
            f"or variety would: it starts with {lines[0][:40]!r}."
        )
        if is_training:
            raise ContentError(problem)
        logger.warning(problem)


def _require_one_language(file: CorpusFile, rows: list[int], side: int, language: str) -> None:
    """Each part against the first, since files get joined."""
    count = min(PARTS, len(rows) // MIN_PART_PAIRS)
    starts = [len(rows) * part // count for part in range(count)]
    parts = [
        [file.rows[n][side] for n in sample_of(rows[start:stop], SAMPLE_PAIRS)]
        for start, stop in pairwise([*starts, len(rows)])
    ]
    for start, part in zip(starts[1:], parts[1:], strict=True):
        # A sorted word list changes its letters, but not its script.
        closeness = PART_CLOSENESS if are_sentences(part) and are_sentences(parts[0]) else 0
        if kinship(part, parts[0]).is_other_language(closeness, are_sentences=True):
            raise ContentError(
                f"{file} changes the language of its {language}: the part from "
                f"{file.place_of(rows[start])} has {part[0][:40]!r}, and the first one "
                f"{parts[0][0][:40]!r}."
            )


def _require_variety(file: CorpusFile, languages: Sequence[str]) -> None:
    """Notes, such as a book and its page, differ in little but their numbers."""
    pairs = sample_of(file.pairs, SAMPLE_PAIRS)
    kinds = [len({regex.sub(r"\d+", "", pair[side]) for pair in pairs}) for side in (0, 1)]
    if min(kinds) < MIN_VARIETY * max(kinds):
        side = kinds.index(min(kinds))
        raise ContentError(
            f"{file} has few different texts as {languages[side]}, such as "
            f"{pairs[0][side][:40]!r}, so they are no translations. Choose with --columns."
        )


def _copies_are_usual(pairs: Sequence[Example], copies: set[Example]) -> bool:
    """As with names or spelling, where even the other pairs are much alike."""
    others = [row for row in pairs if row not in copies]
    if are_sentences([row[0] for row in pairs]):
        return likeness(others) > ALIKE_SENTENCES
    words = [word for row in sample_of(pairs, SAMPLE_PAIRS) for word in " ".join(row).split()]
    are_names = sum(word[0].isupper() for word in words) > CAPITALS_OF_NAMES * len(words)
    return are_names or likeness(others) > ALIKE_NAMES


def _without_untranslated(rows: Sequence[Example], unfit: set[Example], name: str) -> list[Example]:
    kept = [row for row in rows if row not in unfit]
    if not any(row[0] and row[1] for row in kept):
        raise ContentError(f"{name} holds no translations: each target repeats its source.")
    if len(kept) < len(rows):
        logger.warning(
            f"{name}: left out {len(rows) - len(kept):,} pairs whose target repeats its source, "
            "or is in the same language"
        )
    return kept
