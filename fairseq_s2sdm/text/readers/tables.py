"""Sentence pairs from a CSV, TSV or XLSX file."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice
from pathlib import Path

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.readers.columns import Layout, find_layout
from fairseq_s2sdm.text.readers.delimited import Row, delimited_rows
from fairseq_s2sdm.text.readers.records import record_rows
from fairseq_s2sdm.text.readers.workbook import workbook_sheets
from fairseq_s2sdm.text.text import Pair, normalize

logger = logging.getLogger(__name__)

SAMPLE_ROWS = 200
WORKBOOKS = (".xlsx", ".xlsm")
OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".tmx", ".xml", ".zip")


def read_table(
    path: Path, languages: Sequence[str], columns: Sequence[str] | None = None
) -> list[Pair]:
    """`columns` holds the names, or the numbers from 1, of the source's and the target's."""
    if path.suffix.lower() in OTHER_FORMATS:
        raise UserError(f"{path}: {path.suffix} files are not read. Save it as CSV, TSV or XLSX.")
    if path.suffix.lower() in WORKBOOKS:
        return _read_workbook(path, languages, columns)
    is_json = path.name.lower().removesuffix(".gz").endswith((".json", ".jsonl"))
    rows = filled(record_rows(path) if is_json else delimited_rows(path))
    sample = list(islice(rows, SAMPLE_ROWS))
    top = list(dropwhile(lambda row: len(row[1]) == 1, sample))  # without titles
    layout = find_layout(top, languages, columns, str(path))
    if not layout.header and 2 * sum(len(cells) == 1 for _, cells in sample) > len(sample):
        # One language's sentences, of which a few hold a comma or a semicolon.
        raise UserError(f"{path} has one cell in most rows. Give a column for each language.")
    return _pairs(_within_width(chain(top, rows), layout, path), layout, languages, str(path))


def _read_workbook(
    path: Path, languages: Sequence[str], columns: Sequence[str] | None
) -> list[Pair]:
    """Reads every sheet that has the header, so a sheet of notes does no harm."""
    tables, problems = {}, []
    sheets = sorted(workbook_sheets(path).items(), key=lambda sheet: -len(sheet[1]))
    for title, rows in sheets:
        name, top = f"{path}, sheet {title},", list(islice(filled(rows), SAMPLE_ROWS))
        try:
            tables[title] = (rows, find_layout(top, languages, columns, name))
        except UserError as problem:
            problems.append(problem)
    headed = {title: table for title, table in tables.items() if table[1].header}
    if not headed and problems and sheets[0][0] not in tables:
        raise problems[0]
    if not headed and len(tables) != 1:
        raise UserError(f"{path} has {len(tables)} sheets of pairs, and none has a header. Add it.")
    chosen = headed or tables
    if skipped := [title for title, rows in sheets if rows and title not in chosen]:
        logger.warning(f"{path}: skipped sheets without the header: {', '.join(skipped)}")
    return [
        pair
        for title, (rows, layout) in chosen.items()
        for pair in _pairs(filled(rows), layout, languages, f"{path}, sheet {title}")
    ]


def filled(rows: Iterable[Row]) -> Iterator[Row]:
    normalised = ((number, [normalize(cell) for cell in cells]) for number, cells in rows)
    return (row for row in normalised if any(row[1]))


def _within_width(rows: Iterable[Row], layout: Layout, path: Path) -> Iterator[Row]:
    """A separator inside a sentence would move the rest of it into the other language."""
    start = layout.header[0] if layout.header else 0
    for number, cells in rows:
        if number > start and any(cells[layout.width :]):
            raise UserError(
                f"{path}, line {number}, has {len(cells)} cells, but the table has {layout.width} "
                "columns. Quote a cell that holds the separator, or name every column in a header."
            )
        yield number, cells


def _pairs(rows: Iterable[Row], layout: Layout, languages: Sequence[str], name: str) -> list[Pair]:
    start, header = layout.header or (0, None)
    source, target = layout.columns
    # Files that were joined end to end repeat their header.
    body = (cells for number, cells in rows if number > start and cells != header)
    padded = (cells + [""] * (layout.width - len(cells)) for cells in body)
    pairs = [(cells[source], cells[target]) for cells in padded if cells[source] or cells[target]]
    if pairs:
        logger.info(
            f"{name}: {len(pairs):,} rows, {'with a' if header else 'with no'} header; "
            f"column {source + 1} is {languages[0]} ({pairs[0][0][:40]!r}), "
            f"column {target + 1} is {languages[1]} ({pairs[0][1][:40]!r})"
        )
    return pairs
