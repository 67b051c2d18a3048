"""Choosing the two columns of a table that hold the sentences, or refusing to guess.

The cells show which columns hold text. A header then gives each language one of those: by its
name, else as the only one left, else by its role. Only a table with no header is taken in order.
Whether the two columns do translate each other is for `content.py` to check.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations, product

from fairseq_s2sdm.text.languages import language_coded, language_meant
from fairseq_s2sdm.text.readers.headings import (
    ARROW,
    LANGUAGE_WORDS,
    LEXICAL_WORDS,
    NOTE_WORDS,
    Claim,
    Heading,
    direction_of,
    halves_of,
    is_short,
    read_heading,
)
from fairseq_s2sdm.text.readers.tables import Row, Table
from fairseq_s2sdm.text.spellings import are_sentences, likeness
from s2sdm.errors import UserError

MAX_TITLE_ROWS = 20
CORRECTION = "correction"  # in the heading of a review sheet's last column
NEAR_TOP = 5  # rows, among which a header is looked for that we understand only in part
ROWS_BELOW = 50  # that a header stands out from
HEADING_CHARACTERS = 15  # a row no longer than this is as short as any header
BOILERPLATE_CHARACTERS = 20  # that all cells of a column start with, as a licence does
RIVAL_LIKENESS = 0.25  # two translations of a sentence have 0.4, and two languages 0.1
POOR_LIKENESS, FEW_ROWS = 0.12, 20  # a weak model's output has 0.2; a few rows may by chance
CODE = re.compile(
    r"[\W\d_]+"  # a number or a date
    r"|\w+://\S+|www\.\S+|[^\s@]+@[\w.-]+"
    r"|(?a:(?=\S*\d)(?!([^\W\d_]+[1-6]{1,2}-?)+$)[!-~]+)"  # s_0001, but not tones as in ma3
    r"|(\d\.? )?\w+\.? \d+:\d+(-\d+)?"  # a verse
    r"|(?a:\w+(\.\w+){2,}|[a-z]+\.[a-z]{3,})"  # a program's key
)


@dataclass(frozen=True)
class Layout:
    columns: Sequence[int]  # the source's and the target's, from 0
    width: int
    header: Row | None
    text_columns: Sequence[int]
    # The columns that state each row's languages, with the side of each, if it has one.
    language_columns: dict[int, int | None]
    named_sides: int  # how many of the two the header gives by their language or as asked
    is_unordered: bool  # a headword and its gloss, of which either may be the source


def find_layout(
    table: Table,
    rows: Sequence[Row],
    languages: Sequence[str],
    wanted: Sequence[str] | None,
    is_held_out: bool,
) -> Layout:
    """`rows` is the top of the table, less its empty rows. `wanted` is the value of --columns."""
    full = [row for row in rows if sum(map(bool, row[1])) >= 2]
    if not full and len(table.keys or ()) < 2:
        raise UserError(
            f"{table.name} has no row with two cells. Give a table with a column for each "
            f"language, or the prefix P of two files P.{languages[0]} and P.{languages[1]}."
        )
    # In a review sheet nothing is guessed, or its drafts might pass for corrections.
    reviewed = [languages[0], f"{CORRECTION} ({languages[1]})"]
    if not wanted and any(all(_called(reviewed, row[1])) for row in full[:MAX_TITLE_ROWS]):
        wanted = reviewed
    names = wanted if wanted and not all(map(str.isdecimal, wanted)) else None
    header: Row | None
    if table.keys:
        header = (0, table.keys)
    elif names:
        header = next((r for r in full[:MAX_TITLE_ROWS] if all(_called(names, r[1]))), None)
    else:
        header = _find_header(full, languages)
    headings = [read_heading(cell, languages) for cell in (header[1] if header else [])]
    is_guess = not (names or table.keys or any(h.is_known or any(h.claims) for h in headings))
    if is_guess and wanted and is_held_out:  # a line too many does less harm than one lost
        header, headings = None, []
    width = len(header[1]) if header else Counter(len(r[1]) for r in full).most_common(1)[0][0]
    below = [row for row in rows if not header or (row[0] > header[0] and row[1] != header[1])]
    body = [cells + [""] * (width - len(cells)) for _, cells in below]
    cells = _by_column(body, width)
    corrections = [c for c in range(width) if header and f"{CORRECTION} (" in header[1][c]]
    text = [c for c in range(width) if _is_text(cells[c]) or (c in corrections and cells[c])]
    try:
        if wanted:
            columns = _as_asked(wanted, header, width)
        elif header:
            columns = _by_headings(headings, cells, text, languages)
            if columns == [1, 0] and not table.keys and _may_be_entry(headings, cells):
                raise UserError("starts with a row that may be a header, or a pair")
            if CORRECTION not in header[1][columns[1]].casefold():  # as in a review sheet
                _require_no_rival(body, header[1], headings, columns, text)
        else:
            columns = _in_order(cells, text)
    except UserError as problem:
        shown = enumerate((header or full[0])[1], 1)
        listed = ", ".join(f"{number}: {cell[:30]!r}" for number, cell in shown if cell)
        raise UserError(
            f"{table.name} {problem}. Choose with --columns SOURCE,TARGET, by name or number. "
            f"The columns are {listed}"
        ) from None
    claims = [bool(headings[c].claims[side]) for side, c in enumerate(columns) if header]
    stated = {} if sum(claims) == 2 else _language_columns(headings, cells, languages)
    if wanted and not {1, -1} <= {direction_of(row, stated, languages) for row in body}:
        stated = {}  # the flag overrules the rows, unless they run both ways
    elif wanted:
        columns.sort(key=lambda c: (bool(header and headings[c].role), c))
    named_sides = 2 if names and not stated else sum(claims)
    is_unordered = not (wanted or named_sides or not header or headings[columns[0]].role == 0)
    return Layout(columns, width, header, text, stated, named_sides, is_unordered)


# Which columns hold text


def _by_column(rows: Sequence[list[str]], width: int) -> list[list[str]]:
    return [[row[c] for row in rows if c < len(row) and row[c]] for c in range(width)]


def _is_text(cells: Sequence[str]) -> bool:
    """As against numbers, identifiers and links, or a few labels that keep coming back."""
    distinct = {re.sub(r"^([A-Za-z]+)\d+$", r"\1", cell) for cell in cells}
    is_constant = len(distinct) == 1 and len(cells) > 2
    are_labels = 20 * len(distinct) <= len(cells) and all(map(is_short, distinct))
    codes = sum(bool(CODE.fullmatch(cell)) for cell in cells)
    return codes < 0.8 * len(cells) and not (is_constant or are_labels or _are_languages(cells))


def _are_languages(cells: Sequence[str]) -> bool:
    """Such as `de`, or `de → en`."""
    distinct = set(cells)
    return 0 < len(distinct) < len(cells) and all(
        is_short(cell) and language_meant(ARROW.split(cell)[0]) for cell in distinct
    )


def _language_columns(
    headings: Sequence[Heading], cells: Sequence[Sequence[str]], languages: Sequence[str]
) -> dict[int, int | None]:
    """One of directions, or else those headed such as `src_lang`, or else two of languages."""
    found = [c for c, column in enumerate(cells) if _are_languages(column)]
    for column in found:
        halves = (both for cell in set(cells[column]) for both in halves_of(cell))
        if any(direction_of(both, {0: 0, 1: 1}, languages) for both in halves):
            return {column: None}
    headed = [c for c, heading in enumerate(headings) if heading.words & LANGUAGE_WORDS]
    roles = {c: headings[c].role for c in headed if not _is_text(cells[c])}
    return {found[0]: 0, found[1]: 1} if len(found) == 2 and 1 not in roles.values() else roles


def _require_no_rival(
    body: list[list[str]], header: list[str], said: list[Heading], ours: list[int], text: list[int]
) -> None:
    """Another wording of the same sentences may be the reference, or a machine's corrected one."""
    usual = likeness([(row[ours[0]], row[ours[1]]) for row in body])
    for column, other in product(ours, (c for c in text if c not in ours)):
        pairs = [(row[column], row[other]) for row in body if row[column] and row[other]]
        is_word = len(header[other]) == 3 != len(header[column])  # "new" is a code too
        are_regions = all(
            (code := language_coded(header[c])) and code.territory for c in (column, other)
        )
        is_note = said[other].words & {*NOTE_WORDS, "definition"}
        is_on_entry = is_note and not are_sentences([own for own, _ in pairs])
        if is_on_entry or are_regions or (said[other].is_third_language and not is_word):
            continue
        poor = 1 if is_note or len(pairs) < FEW_ROWS else max(2 * usual, POOR_LIKENESS)
        alike = min(poor, RIVAL_LIKENESS)
        if any(a.lower() != b.lower() for a, b in pairs) and likeness(pairs) > alike:
            raise UserError(f"has two wordings of a text, in columns {column + 1} and {other + 1}")


def _in_order(cells: Sequence[Sequence[str]], text: list[int]) -> list[int]:
    if len(text) > 2:
        text = [c for c in text if len({cell[:BOILERPLATE_CHARACTERS] for cell in cells[c]}) > 1]
    if len(text) != 2:
        raise UserError(f"has no header, and text in {len(text)} of its columns")
    return text


# Which row is the header


def _find_header(rows: Sequence[Row], languages: Sequence[str]) -> Row | None:
    """The first row that names both sides, or else the last near the top that looks like one."""
    top = []
    for row in rows[:MAX_TITLE_ROWS]:
        # A cell that other rows repeat is a label, such as each row's language.
        others = [cells for _, cells in rows[:ROWS_BELOW] if cells != row[1]]
        columns = zip(row[1], _by_column(others, len(row[1])), strict=True)
        unique = [cell if column.count(cell) < 2 else "" for cell, column in columns]
        top.append((row, [read_heading(cell, languages) for cell in unique]))
    for place, (row, headings) in enumerate(top):
        if _names_both(headings, Claim.LANGUAGE if place >= NEAR_TOP else Claim.MENTION):
            second, its = top[min(place + 1, len(top) - 1)]
            if not (_names_both(its, Claim.LANGUAGE) and all(map(is_short, second[1]))):
                return row
            # Of a header of two rows, the one with the languages counts.
            return second[0], (second if any(max(h.claims) for h in its) else row)[1]
    header, is_first = None, True
    for place, (row, headings) in enumerate(top[:NEAR_TOP]):
        below = [cells for _, cells in rows[place + 1 :][:ROWS_BELOW]]
        if _looks_like_header(row[1], headings, below, is_first):
            header = row
        # A title is followed by the first row. It may be split at a comma, as before a date.
        is_first = header is row or (is_first and _is_title(row[1]))
    return header


def _names_both(headings: Sequence[Heading], at_least: Claim) -> bool:
    sides = [
        {c for c, h in enumerate(headings) if h.claims[side] >= at_least or h.role == side}
        for side in (0, 1)
    ]
    return all(sides) and len(sides[0] | sides[1]) > 1


def _is_title(cells: Sequence[str]) -> bool:
    text = " ".join(cells)
    return cells[0].endswith(":") or bool(re.search(r"\b(19|20)\d\d\b(?!.*[.!?]\s*$)", text))


def _looks_like_header(
    cells: list[str], headings: Sequence[Heading], below: Sequence[list[str]], is_first: bool
) -> bool:
    columns = _by_column(below, len(cells))
    text = [c for c in range(len(cells)) if cells[c] and (not below or _is_text(columns[c]))]
    names_one = any(max(headings[c].claims) >= Claim.LANGUAGE for c in text)
    if not names_one and not (text and all(is_short(cells[c]) for c in text)):
        return False
    words = [headings[c] for c in text if headings[c].words - {"in", "no"}]
    # An entry of a word list may be a language's name, with its translation or its sounds.
    if len(words) < len(text) == 2 and _is_entry(*((cells[c], headings[c]) for c in text)):
        return False
    length = max(HEADING_CHARACTERS, *(len(cells[c]) for c in text))
    alike = sum(
        all(is_short(row[c]) and len(row[c]) <= length for c in text if c < len(row))
        for row in below
    )
    if not is_first:
        return names_one and 2 * alike < len(below)
    # A document's title stands out from its sentences too, but seldom has so few words.
    is_terse = all(len(cells[c].split()) <= 2 for c in text)
    return (
        names_one
        or (10 * alike + 3 <= len(below) and (is_terse or bool(words)))
        or all(headings[c].is_known for c in text)
        or any(heading.is_known for heading in words)
        or any(_is_word_above_codes(cell, c) for cell, c in zip(cells, columns, strict=True))
    )


def _is_entry(first: tuple[str, Heading], second: tuple[str, Heading]) -> bool:
    """Whether two cells say the same, as "German" and "Deutsch" do, or one spells out sounds."""
    shorter, longer = sorted((first[0].casefold(), second[0].casefold()), key=len)
    claims = map(min, first[1].claims, second[1].claims)
    one_language = any(claims) or bool(first[1].languages & second[1].languages)
    is_spelt_out = any(
        len(parts := cell.split()) > 1
        and 2 * sum(len(p.rstrip("ː")) == 1 for p in parts) > len(parts)
        for cell in (shorter, longer)
    )
    is_borrowed = longer.isalpha() and longer.endswith(shorter) and len(shorter) > 1
    return one_language or is_spelt_out or is_borrowed


def _is_word_above_codes(cell: str, column: Sequence[str]) -> bool:
    is_word = bool(cell) and not CODE.fullmatch(cell) and not any(map(str.isdigit, cell))
    return is_word and len(column) > 2 and all(re.search(r"\d", c) for c in column)


# What the header says


def _by_headings(
    headings: Sequence[Heading],
    cells: Sequence[Sequence[str]],
    text: Sequence[int],
    languages: Sequence[str],
) -> list[int]:
    # A language's column may be nearly empty at the top, where it is not yet translated.
    eligible = [c for c in range(len(headings)) if c in text or len(cells[c]) < 2]
    named = {
        side: column
        for side in (0, 1)
        if (column := _named(headings, eligible, side, languages[side])) is not None
    }
    if len(named) == 2:
        if named[0] == named[1]:
            raise UserError(f"has one column for both {' and '.join(languages)}")
        return [named[0], named[1]]

    notes = [
        c for c in text if headings[c].words & NOTE_WORDS and (headings[c].is_known or not named)
    ]
    others = [c for c in text if c not in (*named.values(), *notes)]
    headwords, glosses = ({c for c in text if headings[c].words & w} for w in LEXICAL_WORDS)
    if headwords and glosses:  # a dictionary has many more columns
        glosses = {c for c in glosses if "definition" not in headings[c].words} or glosses
        fitting = headwords if glosses.intersection(named.values()) else headwords | glosses
        others = [c for c in others if c in fitting]
    are_ours = not any(headings[c].is_other_language for c in others)
    if named:
        [(side, column)] = named.items()
        is_plain = headings[column].claims[side] > Claim.MENTION or headings[column].is_known
        # Beside the source language, "Source" says where a sentence was found.
        if len(others) != 1 or not (is_plain and are_ours) or headings[others[0]].role == side == 0:
            known, missing = languages[side], languages[1 - side]
            raise UserError(f"has a column for {known}, but none for {missing}")
        return [named.get(0, others[0]), named.get(1, others[0])]
    for first, second in permutations(others) if len(others) == 2 and are_ours else ():
        is_entry = first in headwords and second in glosses
        if is_entry or (headings[first].role, headings[second].role) == (0, 1):
            return [first, second]
    raise UserError(f"seems to have a header, which does not name {' and '.join(languages)}")


def _named(headings: Sequence[Heading], eligible: list[int], side: int, code: str) -> int | None:
    claims = [heading.claims[side] for heading in headings]
    best = max((claims[c] for c in eligible), default=Claim.NONE)
    columns = [c for c in eligible if claims[c] == best]
    if not best and max(claims) >= Claim.LANGUAGE:
        raise UserError(f"has numbers or codes, and no text, in its column for {code}")
    if best and len(columns) > 1:
        raise UserError(f"has {len(columns)} columns for {code}")
    return columns[0] if best else None


def _may_be_entry(headings: Sequence[Heading], cells: Sequence[Sequence[str]]) -> bool:
    """Above a word list, "huichol, wixárika" is as likely a Spanish word and its translation."""
    is_word_list = len(cells) == 2 and all(
        2 * sum(map(is_short, column)) > len(column) for column in cells
    )
    return is_word_list and not all(h.is_known or any(h.claims) for h in headings)


# What --columns says


def _called(names: Sequence[str], cells: Sequence[str]) -> list[list[int]]:
    """The columns of each name. A nested key may be given by its end: `en` for `translation.en`."""
    keys = list(enumerate(cell.casefold() for cell in cells))
    return [
        [c for c, key in keys if key == name] or [c for c, key in keys if key.endswith(f".{name}")]
        for name in map(str.casefold, names)
    ]


def _as_asked(wanted: Sequence[str], header: Row | None, width: int) -> list[int]:
    if all(map(str.isdecimal, wanted)):
        if not all(1 <= int(number) <= width for number in wanted):
            raise UserError(f"has columns 1 to {width} only")
        return [int(number) - 1 for number in wanted]
    found = _called(wanted, header[1] if header else [])
    if not all(len(columns) == 1 for columns in found):
        raise UserError(f"has no header that names just {' and '.join(wanted)}")
    return [columns[0] for columns in found]
