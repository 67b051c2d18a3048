"""The rows of an XLSX workbook. Formulas are never run: a cell gives the value last saved."""

import warnings
import zipfile
from pathlib import Path
from typing import Any

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.readers.delimited import Row
from fairseq_s2sdm.text.text import check_size

MAX_COLUMNS = 100


def workbook_sheets(path: Path) -> dict[str, list[Row]]:
    """The visible sheets by name, less their empty rows."""
    import openpyxl  # here, so that training does not wait for it

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()), str(path))
        # openpyxl warns of each style and drop-down list that it does not read.
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            return {s.title: _rows(s) for s in book.worksheets if s.sheet_state == "visible"}
    except (UserError, PermissionError):
        raise
    except Exception as error:  # a cut or foreign file fails anywhere in zipfile or openpyxl
        raise UserError(f"{path} is not a whole XLSX workbook ({error!r:.120})") from None


def _rows(sheet: Any) -> list[Row]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # some programs record the wrong ones, which would hide rows
    rows = []
    for number, row in enumerate(sheet.iter_rows(), 1):
        # An error such as #N/A is no sentence, and Excel writes a carriage return as _x000D_.
        values = [None if cell.data_type == "e" else cell.value for cell in row[:MAX_COLUMNS]]
        if any(value is not None for value in values):
            rows.append((number, ["" if v is None else unescape(str(v)) for v in values]))
    return rows
