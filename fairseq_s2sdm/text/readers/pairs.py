"""Sentence pairs from a file that holds both languages, in any format."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, dropwhile, islice
from pathlib import Path

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.files import file_chunks
from fairseq_s2sdm.text.readers.columns import MAX_TITLE_ROWS, Layout, find_layout
from fairseq_s2sdm.text.readers.headings import read_heading
from fairseq_s2sdm.text.readers.markup import xml_table
from fairseq_s2sdm.text.readers.records import json_table
from fairseq_s2sdm.text.readers.tables import (
    MAX_COLUMNS,
    WORKBOOKS,
    Row,
    Table,
    delimited_table,
    filled,
    workbook_sheets,
)
from fairseq_s2sdm.text.text import Numbered, normalize

logger = logging.getLogger(__name__)

SAMPLE_ROWS = 1000
JSON_ENDINGS = (".json", ".jsonl", ".ndjson")
XML_ENDINGS = (".tmx", ".xlf", "xliff", ".xml")  # as in .sdlxliff
OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".arrow", ".docx", ".pdf", ".zip")
JSON_START = re.compile(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"[^"]*"\s*:')
XML_START = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|tmx|xliff)\s")


def read_table(
    path: Path, languages: Sequence[str], columns: Sequence[str] | None = None
) -> Numbered:
    """`columns` holds the names, or the numbers from 1, of the source's and the target's."""
    name = path.name.lower().removesuffix(".gz")
    if name.endswith(OTHER_FORMATS):
        raise UserError(f"{path} is of a kind that is not read. Save it as CSV, TSV or XLSX.")
    if name.endswith(WORKBOOKS):
        return _read_workbook(path, languages, columns)
    start = next(file_chunks(path), b"")
    if name.endswith(JSON_ENDINGS) or JSON_START.match(start):
        table = json_table(path)
    elif name.endswith(XML_ENDINGS) or XML_START.match(start):
        table = xml_table(path)
    else:
        table = delimited_table(path)
    return _pairs(*_laid_out(table, languages, columns), languages)


def _read_workbook(path: Path, languages: Sequence[str], columns: Sequence[str] | None) -> Numbered:
    """Reads the sheets with the plainest header, so a sheet of notes does no harm."""
    found = workbook_sheets(path).items()
    sheets = dict(sorted((item for item in found if item[1]), key=lambda item: -len(item[1])))
    tables, problems = {}, {}
    for title, rows in sheets.items():
        try:
            tables[title] = _laid_out(Table(f"{path}, sheet {title},", rows), languages, columns)
        except UserError as problem:
            problems[title] = problem

    def plainness(title: str) -> tuple[int, bool]:
        layout = tables[title][1]
        return layout.named_sides, bool(layout.header and not columns)

    best = max(map(plainness, tables), default=(0, False))
    chosen = {title: tables[title] for title in tables if plainness(title) == best}
    headers = {
        tuple(layout.header[1][column] for column in layout.columns)
        for _, layout in chosen.values()
        if layout.header
    }
    for title, refusal in problems.items():
        top = [set(cells) for _, cells in islice(filled(sheets[title]), MAX_TITLE_ROWS)]
        has_header = any(cells.issuperset(header) for cells in top for header in headers)
        if has_header or (not any(best) and title == next(iter(sheets))):
            raise refusal
    if not any(best) and len(chosen) != 1:
        raise UserError(f"{path} has {len(chosen)} sheets of pairs, and none has a header. Add it.")
    if best[0] < 2 and len(headers) > 1:  # they may be of neighbouring languages
        listed = "; ".join(sorted(map(", ".join, headers)))
        raise UserError(f"{path} has sheets with different headers ({listed}). Give --columns.")
    if skipped := [title for title in sheets if title not in chosen]:
        logger.warning(f"{path}: skipped sheets without the header: {', '.join(skipped)}")
    pairs, lines = zip(*(_pairs(*table, languages) for table in chosen.values()), strict=True)
    return [*chain(*pairs)], [*chain(*lines)]


def _laid_out(
    table: Table, languages: Sequence[str], columns: Sequence[str] | None
) -> tuple[Table, Layout]:
    """The table's rows below its titles and header, and where their sentences are."""
    rows = (row for row in table.rows if any(map(str.strip, row[1])))
    sample = list(islice(rows, SAMPLE_ROWS))
    if any(any(cells[MAX_COLUMNS:]) for _, cells in sample):
        raise UserError(f"{table.name} is over the limit of {MAX_COLUMNS:,} columns")
    top = sample if table.keys else list(dropwhile(_is_title, sample))
    first_rows = filled((number, cells[:MAX_COLUMNS]) for number, cells in top)
    layout = find_layout(table, list(first_rows), languages, columns)
    if not layout.header and 2 * sum(len(cells) == 1 for _, cells in sample) > len(sample):
        # One language's sentences, of which a few hold a comma or a semicolon.
        raise UserError(f"{table.name} has one cell in most rows. Give a column for each language.")
    start = layout.header[0] if layout.header else 0
    body = [row for row in top if row[0] > start]
    kept = _uncut(table, body, rows, layout) if table.separator else chain(body, rows)
    return Table(table.name, filled(kept), table.keys), layout


def _is_title(row: Row) -> bool:
    return sum(map(bool, map(str.strip, row[1]))) < 2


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


def _pairs(table: Table, layout: Layout, languages: Sequence[str]) -> Numbered:
    header = layout.header[1] if layout.header else None

    @cache
    def direction(stated: tuple[str, ...]) -> int:
        return _direction(stated, list(layout.language_columns.values()), languages)

    pairs, lines, foreign, halves = [], [], 0, 0
    for line, cells in table.rows:
        if cells == header:  # files that were joined end to end repeat theirs
            continue
        is_one_cell = len(cells) == 1
        cells += [""] * (layout.width - len(cells))
        step = direction(tuple(cells[column] for column in layout.language_columns))
        source, target = (cells[column] for column in layout.columns)
        if step < 0 and not layout.named_sides:
            source, target = target, source
        if not step:
            foreign += 1
        elif (table.keys or is_one_cell) and not (source and target):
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
        logger.warning(
            f"{name}: left out rows that lack one of the languages: {foreign + halves:,}"
        )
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


def _direction(stated: Sequence[str], sides: Sequence[int | None], languages: Sequence[str]) -> int:
    """By the languages that a row states: 1 if it is as asked, -1 if reversed, 0 if neither."""
    tags = [(tag, side) for tag, side in zip(stated, sides, strict=True) if tag]
    if len(tags) == 1 and (both := re.fullmatch("([a-z]{2,3})-([a-z]{2,3})", tags[0][0])):
        tags = tags if tags[0][1] is not None else [(both[1], 0), (both[2], 1)]
    for step in (1, -1):
        claims = [(read_heading(tag, languages).claims[::step], side) for tag, side in tags]
        if all(any(claim) if side is None else claim[side] for claim, side in claims):
            return step
    return 0
