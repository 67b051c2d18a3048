"""The rows of a CSV, TSV or XLSX file, whichever program saved it, and cells for our own."""

import csv
import logging
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

from fairseq_s2sdm.files import MAX_LINE_BYTES, check_size, file_chunks, file_lines
from fairseq_s2sdm.text.text import normalize
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

Row = tuple[int, list[str]]  # the number of its first line, and its cells

WORKBOOKS = (".xlsx", ".xlsm")
MAX_COLUMNS = 1000
SEPARATORS = "\t;,|"  # the rarer in a sentence, the earlier
SAMPLE_LINES = 1000
QUOTED_CELL = r'"[^"]*(?:""[^"]*)*"'
QUOTED_ROW = re.compile(rf'(?:{QUOTED_CELL}|[^"\t]*)(?:\t(?:{QUOTED_CELL}|[^"\t]*))*')
# A spreadsheet would run the first four as formulas, and read on past the row after a quote.
SPECIAL_STARTS = ("=", "+", "-", "@", '"', "'")


@dataclass(frozen=True)
class Table:
    """What every format is read into, so that columns are chosen in one way."""

    name: str  # for messages
    rows: Iterable[Row]
    keys: list[str] | None = None  # the header, if the format keeps it apart from the rows
    separator: str = ""  # of a CSV or TSV file


def filled(rows: Iterable[Row]) -> Iterator[Row]:
    """The rows that hold any text, normalised."""
    normalised = ((number, [normalize(cell) for cell in cells]) for number, cells in rows)
    return (row for row in normalised if any(row[1]))


def as_cell(text: str) -> str:
    """For the TSV that we write. Normalised text holds no tab or line break, so needs no quotes."""
    return f"'{text}" if (text := normalize(text)).startswith(SPECIAL_STARTS) else text


def keyed_table(path: Path, records: Iterable[tuple[int, dict[str, str]]]) -> Table:
    """A column for each key of any record. A record comes with the number of its line."""
    columns: dict[str, int] = {}
    kept = []
    for number, record in records:
        for key, cell in record.items():
            columns.setdefault(key, len(columns))
            if len(cell) > MAX_LINE_BYTES:
                raise UserError(
                    f"{path}, line {number}, has a text over the limit of "
                    f"{MAX_LINE_BYTES:,} characters"
                )
        if len(columns) > MAX_COLUMNS:
            raise UserError(f"{path} is over the limit of {MAX_COLUMNS:,} columns")
        kept.append((number, record))
        check_size(0, str(path), lines=len(kept))
    rows = ((number, [record.get(key, "") for key in columns]) for number, record in kept)
    return Table(str(path), rows, [normalize(key) for key in columns])


# CSV and TSV


def delimited_table(path: Path) -> Table:
    """A cell starts with a space just if one follows the separator."""
    sample = "\n".join(line for line in islice(_lines(path), SAMPLE_LINES) if line.strip())
    separator = max(SEPARATORS, key=lambda mark: _fit(sample, mark))
    if separator == "\t" and not _quotes_as_spreadsheets_do(path, sample):
        rows = ((number, line.split("\t")) for number, line in enumerate(_lines(path), 1))
    else:
        rows = ((number, cells) for number, cells, _ in _quoted_rows(path, separator))
    return Table(str(path), rows, separator=separator)


def _lines(path: Path) -> Iterator[str]:
    for number, line in enumerate(file_lines(path), 1):
        is_note_for_excel = number == 1 and re.fullmatch('"?sep=."?', line)
        yield "" if is_note_for_excel else line.replace("\r", " ")


def _masked(text: str, separator: str) -> str:
    """Without what the quoted cells hold, so that a line is a row."""
    edge = re.escape(separator)
    return re.sub(rf"(?<![^\n{edge}])( *){QUOTED_CELL}(?![^\n{edge}])", r'\1""', text)


def _widths(text: str, separator: str) -> list[int]:
    return [line.count(separator) + 1 for line in text.split("\n")]


def _fit(sample: str, separator: str) -> tuple[bool, float]:
    """Whether nearly all rows hold the separator, and the share that hold it equally often."""
    widths = _widths(_masked(sample, separator), separator)
    divided = Counter(width for width in widths if width > 1)
    # Sentences hold no tabs, and a stray quote must not hide those between them.
    if separator == "\t" and any(
        2 * sum(width > 1 for width in counted) > len(counted)
        for counted in (widths, _widths(sample, "\t"))
    ):
        return True, 1.0
    return divided.total() > 0.95 * len(widths), max(divided.values(), default=0) / len(widths)


def _quotes_as_spreadsheets_do(path: Path, sample: str) -> bool:
    """In most TSV files a quotation mark is just text. Excel alone wraps cells in them.

    A row may then span lines, but only with one row's tabs: stray marks never merge two rows.
    """
    tabs = [width - 1 for width in _widths(sample, "\t") if width > 1]
    usual = {*tabs[:1], *(count for count, _ in Counter(tabs).most_common(1))}
    try:
        return all(
            QUOTED_ROW.fullmatch(text)
            and ("\n" not in text or (text.count("\t") < len(cells) and len(cells) - 1 in usual))
            for _, cells, text in _quoted_rows(path, "\t")
        )
    except UserError:
        return False


def _quoted_rows(path: Path, separator: str) -> Iterator[tuple[int, list[str], str]]:
    """Each row's first line, its cells, and its text as written."""
    taken: list[str] = []

    def noted(lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield f"{line}\n"

    reader = csv.reader(
        noted(_lines(path)), delimiter=separator, skipinitialspace=True, strict=True
    )
    number = 1
    try:
        for cells in reader:
            text = "\n".join(taken)
            cells = [cell.lstrip(" ") for cell in cells]
            if f"{separator} " in text:
                written = _masked(text, separator).split(separator)
                cells = [" " * (w[:1] == " ") + c for w, c in zip(written, cells, strict=True)]
            yield number, cells, text
            number += len(taken)
            taken.clear()
    except csv.Error as error:
        raise UserError(
            f"{path}, line {number}, has an unclosed or stray quotation mark, or a cell over "
            f"{csv.field_size_limit():,} characters ({error})"
        ) from None


# XLSX


def workbook_sheets(path: Path) -> dict[str, list[Row]]:
    """The visible sheets by name. Formulas are never run: a cell gives the value last saved."""
    import openpyxl  # here, so that training does not wait for it

    file = BytesIO(b"".join(file_chunks(path)))
    try:
        with zipfile.ZipFile(file) as archive:
            check_size(sum(member.file_size for member in archive.infolist()), str(path))
        # openpyxl warns of each style and drop-down list that it does not read.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            if hidden := [s.title for s in book.worksheets if s.sheet_state != "visible"]:
                logger.warning(f"{path}: skipped hidden sheets: {', '.join(hidden)}")
            return {s.title: _sheet_rows(s) for s in book.worksheets if s.title not in hidden}
    except UserError:
        raise
    except Exception as error:  # a cut or foreign file fails anywhere in zipfile or openpyxl
        raise UserError(f"{path} is not a whole XLSX workbook ({error!r:.120})") from None


def _sheet_rows(sheet: Any) -> list[Row]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # some programs record the wrong ones, which would hide rows
    rows = []
    for number, row in enumerate(sheet.iter_rows(), 1):
        # An error such as #N/A is no sentence, and Excel writes a carriage return as _x000D_.
        values = [None if cell.data_type == "e" else cell.value for cell in row[:MAX_COLUMNS]]
        if any(value is not None for value in values):
            rows.append((number, ["" if v is None else unescape(str(v)) for v in values]))
    return rows
