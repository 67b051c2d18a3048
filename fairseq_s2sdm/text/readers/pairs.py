"""Sentence pairs from a file that holds both languages, in any format."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice, zip_longest
from pathlib import Path

from fairseq_s2sdm.text.languages import language_meant
from fairseq_s2sdm.text.readers.columns import MAX_TITLE_ROWS, Layout, find_layout
from fairseq_s2sdm.text.readers.formats import format_of
from fairseq_s2sdm.text.readers.headings import direction_of, is_short, read_heading
from fairseq_s2sdm.text.readers.lexicons import sfm_table
from fairseq_s2sdm.text.readers.markup import xml_table
from fairseq_s2sdm.text.readers.records import json_table
from fairseq_s2sdm.text.readers.tables import (
    MAX_COLUMNS,
    Row,
    Table,
    delimited_table,
    filled,
    workbook_sheets,
)
from fairseq_s2sdm.text.spellings import Spellings
from fairseq_s2sdm.text.text import Numbered, Pair, normalize
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

SAMPLE_ROWS = 1000


def read_table(
    path: Path,
    languages: Sequence[str],
    columns: Sequence[str] | None = None,
    is_held_out: bool = False,
    spellings: Spellings | None = None,
) -> Numbered:
    """`columns` holds the names, or the numbers from 1, of the source's and the target's.

    A held-out set keeps the rows that lack a side. `spellings` tell a headword's language.
    """

    def read(table: Table) -> tuple[Layout, Numbered]:
        body, layout = _laid_out(table, languages, columns, is_held_out)
        pairs, lines = _pairs(body, layout, languages, is_held_out)
        step = (spellings.direction_of(pairs) if spellings else 0) if layout.is_unordered else 1
        if not step:
            raise UserError(
                f"{table.name} seems to have a header, which does not say whether its headwords "
                f"are in {' or '.join(languages)}. Choose with --columns SOURCE,TARGET."
            )
        return layout, (pairs if step > 0 else [pair[::-1] for pair in pairs], lines)

    if (kind := format_of(path)) == "XLSX":
        return _read_workbook(path, languages, read)
    if kind == "JSON":
        return read(json_table(path, languages))[1]
    if kind == "XML":
        return read(xml_table(path, () if columns else languages))[1]
    return read(sfm_table(path) if kind == "SFM" else delimited_table(path))[1]


def _read_workbook(
    path: Path, languages: Sequence[str], read: Callable[[Table], tuple[Layout, Numbered]]
) -> Numbered:
    """Reads the sheets with the plainest header. Another is skipped only if it holds no pairs."""
    sheets = {title: rows for title, rows in workbook_sheets(path).items() if rows}
    tables, problems = {}, {}
    for title, rows in sheets.items():
        try:
            tables[title] = read(Table(f"{path}, sheet {title},", rows))
        except UserError as problem:
            problems[title] = problem
    ranks = {t: (layout.named_sides, bool(layout.header)) for t, (layout, _) in tables.items()}
    best = max(ranks.values(), default=(0, False))
    chosen = {title: tables[title] for title in tables if ranks[title] == best}
    largest = max(sheets, key=lambda title: len(sheets[title]), default=None)
    if largest in problems and not any(best):
        raise problems[largest]
    if not any(best) and len(chosen) != 1:
        raise UserError(f"{path} has {len(chosen)} sheets of pairs, and none has a header. Add it.")
    layouts = [layout for layout, _ in chosen.values()]
    headers = {tuple(each.header[1][c] for c in each.columns) for each in layouts if each.header}
    if best[0] < 2 and len(headers) > 1:  # they may be of neighbouring languages
        listed = "; ".join(sorted(map(", ".join, headers)))
        raise UserError(f"{path} has sheets with different headers ({listed}). Give --columns.")
    pairs = [pair for _, (own, _) in chosen.values() for pair in own]
    for title in (title for title in sheets if title not in chosen):
        top = [cells for _, cells in islice(filled(sheets[title]), SAMPLE_ROWS)]
        has_header = any({*cells} >= {*own} for cells in top[:MAX_TITLE_ROWS] for own in headers)
        if has_header or _may_hold_pairs(top, Spellings(pairs, languages)):
            raise problems.get(title) or UserError(
                f"{path}, sheet {title}, seems to hold pairs too, but lacks the header of sheet "
                f"{next(iter(chosen))}. Add the header or, to leave the sheet out, hide it."
            )
        logger.warning(f"{path}: skipped the sheet {title}, which lacks the header")
    return pairs, [line for _, (_, own) in chosen.values() for line in own]


def _may_hold_pairs(rows: Sequence[list[str]], spellings: Spellings) -> bool:
    """Notes are in one language, and a neighbouring language's sheet says so."""
    headings = [read_heading(cell, spellings.languages) for row in rows[:1] for cell in row]
    named = [heading for heading in headings if heading.is_known and heading.languages]
    if len(named) > 1 and any(heading.is_third_language for heading in named):
        return False
    if not spellings.tells_lines:
        return sum(sum(map(bool, cells)) > 1 for cells in rows) > 2
    columns = [" ".join(column) for column in zip_longest(*rows, fillvalue="")]
    return {0, 1} <= set(spellings.sides_of(columns).tolist())


def _laid_out(
    table: Table, languages: Sequence[str], columns: Sequence[str] | None, is_held_out: bool
) -> tuple[Table, Layout]:
    """The table's rows below its titles and header, and where their sentences are."""

    def is_title(row: Row) -> bool:
        cells = [cell for cell in row[1] if cell.strip()]
        return len(cells) < 2 and not (is_held_out and len(row[1]) > 1 and not is_short(cells[0]))

    rows = (row for row in table.rows if any(map(str.strip, row[1])))
    sample = list(islice(rows, SAMPLE_ROWS))
    if any(any(cells[MAX_COLUMNS:]) for _, cells in sample):
        raise UserError(f"{table.name} is over the limit of {MAX_COLUMNS:,} columns")
    top = sample if table.keys else list(dropwhile(is_title, sample))
    first_rows = filled((number, cells[:MAX_COLUMNS]) for number, cells in top)
    layout = find_layout(table, list(first_rows), languages, columns, is_held_out)
    if not layout.header and 2 * sum(len(cells) == 1 for _, cells in sample) > len(sample):
        # One language's sentences, of which a few hold a comma or a semicolon.
        raise UserError(f"{table.name} has one cell in most rows. Give a column for each language.")
    start = layout.header[0] if layout.header else 0
    body = [row for row in top if row[0] > start]
    kept = _uncut(table, body, rows, layout) if table.separator else chain(body, rows)
    return Table(table.name, filled(kept), table.keys), layout


def _uncut(
    table: Table, sample: Sequence[Row], rest: Iterable[Row], layout: Layout
) -> Iterator[Row]:
    """A separator inside a sentence would move the rest of it into the other language.

    A row that is too wide shows that. Where other rows leave out their last cells, so does a cell
    that starts with the space after a comma, or with the rest of a number.
    """
    last = max(layout.columns)
    lengths = [len(cells) for _, cells in sample if len(cells) > last]
    shortest = min(lengths, default=layout.width)
    spaced = [cells for _, cells in sample if len(cells) > last and cells[last].startswith(" ")]
    is_hand_spaced = 2 * len(spaced) > len(lengths)

    def is_cut(cells: list[str], column: int) -> bool:
        left, right = cells[column : column + 2]
        is_in_number = left[-1:].isdigit() and right[:1].isdigit()
        is_in_clause = right.startswith(" ") and not is_hand_spaced
        return bool(left.strip() and right.strip()) and (is_in_number or is_in_clause)

    for number, cells in chain(sample, rest):
        if any(map(normalize, cells[layout.width :])):
            raise UserError(
                f"{table.name}, line {number}, has {len(cells)} cells, but the table has "
                f"{layout.width} columns. Quote a cell that holds the separator, or name every "
                "column in a header."
            )
        if table.separator != "\t" and len(cells) > max(shortest, last + 1):
            for column in layout.text_columns:
                if column <= last and is_cut(cells, column):
                    raise UserError(
                        f"{table.name}, line {number}, seems to have {table.separator!r} inside a "
                        f"sentence, after {cells[column][-30:]!r}. Quote that cell."
                    )
        yield number, cells


def _pairs(
    table: Table, layout: Layout, languages: Sequence[str], is_held_out: bool
) -> tuple[list[Pair], list[int]]:
    header, columns = layout.header[1] if layout.header else [], layout.columns
    meant = [language_meant(code) for code in languages]
    pairs, lines, foreign, halves = [], [], 0, 0
    for line, cells in table.rows:
        is_one_cell = len(cells) == 1
        cells += [""] * (layout.width - len(cells))
        source, target = (cells[column] for column in columns)
        # Tables that were joined end to end each have their header, in any order.
        if header and not table.keys and len(source) < 20:
            if sorted(cells) == sorted(header):
                moved = [cells.index(header[column]) for column in layout.columns]
                columns = layout.columns if cells == header else moved
                continue
            names = [language_meant(cell) for cell in (source, target) if language_meant(source)]
            if all(meant) and names in (meant, meant[::-1]):
                columns = columns if names == meant else columns[::-1]
                continue
        step = direction_of(cells, layout.language_columns, languages)
        if step < 0 and not layout.named_sides:
            source, target = target, source
        if not step:
            foreign += 1
        elif (table.keys or is_one_cell) and not ((source and target) or is_held_out):
            halves += 1
        elif source or target:
            pairs.append((source, target))
            lines.append(line)
    name = table.name.rstrip(",")
    if foreign and not pairs:
        raise UserError(
            f"{name} has a column of languages, by which no row is in {' and '.join(languages)}. "
            "Check the two languages, or choose with --columns SOURCE,TARGET."
        )
    if foreign or halves:
        logger.warning(f"{name}: left out rows with no finished translation: {foreign + halves:,}")
    if pairs:
        first, second = (
            f"column {column + 1}" + (f" ({header[column][:30]})" if header else "")
            for column in layout.columns
        )
        logger.info(
            f"{name}: {len(pairs):,} rows from {first} and {second}, "
            f"{'below the' if header else 'with no'} header; {languages[0]} starts with "
            f"{pairs[0][0][:40]!r}, and {languages[1]} with {pairs[0][1][:40]!r}"
        )
    return pairs, lines
