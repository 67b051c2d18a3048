"""Choosing the two columns of a table that hold the sentences."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.readers.delimited import Row
from fairseq_s2sdm.text.readers.headers import named_columns, names_another_language

MAX_ROWS_ABOVE_HEADER = 20
BOILERPLATE_CHARACTERS = 20  # that all cells of a column start with, as a licence or a link does


@dataclass(frozen=True)
class Layout:
    columns: Sequence[int]  # the source's and the target's, from 0
    width: int
    header: Row | None = None


def find_layout(
    rows: Sequence[Row], languages: Sequence[str], wanted: Sequence[str] | None, name: str
) -> Layout:
    """`rows` is the top of a table, less its empty rows. `wanted` is the value of --columns."""
    full = [row for row in rows if sum(map(bool, row[1])) >= 2]
    if not full:
        raise UserError(
            f"{name} has no row with two cells. Give a table with a column for each language, "
            f"or the prefix P of two files P.{languages[0]} and P.{languages[1]}."
        )
    numbers = [int(w) - 1 for w in wanted] if wanted and all(map(str.isdecimal, wanted)) else []
    for row in full[:MAX_ROWS_ABOVE_HEADER]:
        if wanted and not numbers:
            columns = _columns_called(wanted, row[1], name)
        else:
            columns = named_columns(row[1], languages, is_top=row is full[0])
        if not wanted:
            _check_languages([row[1][column] for column in columns], languages, name)
        if columns:
            return _checked(Layout(numbers or columns, len(row[1]), row), name)
    if not wanted or numbers:
        width = Counter(len(cells) for _, cells in full).most_common(1)[0][0]
        columns = numbers or _sentence_columns(full, width)
        if len(columns) == 2:
            return _checked(Layout(columns, width), name)
    first_row = ", ".join(f"{n}: {cell[:30]!r}" for n, cell in enumerate(full[0][1][:8], 1))
    raise UserError(
        f"{name} has no header that names just {' and '.join(wanted or languages)}. Choose with "
        f"--columns SOURCE,TARGET, by name or number. The columns are {first_row}"
    )


def _check_languages(headings: Sequence[str], languages: Sequence[str], name: str) -> None:
    for heading, language in zip(headings, languages, strict=False):
        if names_another_language(heading, language):
            raise UserError(
                f"{name} has a column {heading}, but none for {language}. "
                "Check the two languages, or choose with --columns SOURCE,TARGET."
            )


def _columns_called(wanted: Sequence[str], cells: Sequence[str], name: str) -> list[int]:
    names = [cell.casefold() for cell in cells]
    counts = [names.count(word.casefold()) for word in wanted]
    if all(counts) and max(counts) > 1:
        raise UserError(f"{name} has two columns of one name: give --columns as numbers")
    return [names.index(word.casefold()) for word in wanted] if all(counts) else []


def _sentence_columns(rows: Sequence[Row], width: int) -> list[int]:
    """Without a header, we can still rule out numbers, and a credit repeated on every row."""
    columns = {
        column: [cells[column] for _, cells in rows if column < len(cells) and cells[column]]
        for column in range(width)
    }
    filled = [column for column, cells in columns.items() if cells]
    return filled if len(filled) == 2 else [c for c in filled if _are_sentences(columns[c])]


def _are_sentences(cells: list[str]) -> bool:
    has_letters = any(character.isalpha() for cell in cells for character in cell)
    openings = {cell[:BOILERPLATE_CHARACTERS] for cell in cells}
    return has_letters and len(openings) > 1


def _checked(layout: Layout, name: str) -> Layout:
    if not all(0 <= column < layout.width for column in layout.columns):
        raise UserError(f"--columns is out of range: {name} has columns 1 to {layout.width}")
    return layout
