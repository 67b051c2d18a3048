"""A workbook in which a speaker corrects the drafts. Its header makes it a table of pairs."""

from collections.abc import Iterable, Sequence
from io import BytesIO

from fairseq_s2sdm.colleagues.documents import NOT_IN_XML
from fairseq_s2sdm.colleagues.drafts import MODEL, Line, Segment
from fairseq_s2sdm.text.readers.columns import CORRECTION

SHEET = ".xlsx"
WIDTHS = {"A": 50, "B": 50, "C": 12, "D": 40, "E": 50}
CONFIDENCE = "C"


def review_sheet(lines: Iterable[Line], languages: Sequence[str]) -> bytes:
    """A row for each different sentence."""
    from openpyxl import Workbook  # here, so that plain text does not wait for it
    from openpyxl.styles import Alignment, Font, PatternFill
    from openpyxl.worksheet.datavalidation import DataValidation

    sheet, (source, target) = (book := Workbook()).active, languages
    sheet.title, sheet.freeze_panes = "Review", "A2"
    sheet.append([source, "draft", "confidence", "warnings", f"{CORRECTION} ({target})"])
    segments = {each.source: each for line in lines for each in line.segments if each.source}
    for each in segments.values():
        best = each.translations[0]
        texts = [
            NOT_IN_XML.sub("", text) or None for text in (each.source, best.text, _notes(each))
        ]
        sheet.append([*texts[:2], round(best.confidence, 2), texts[2], None])
    wrapped = Alignment(wrap_text=True, vertical="top")
    marked = PatternFill("solid", fgColor="FFF3CD")
    for row, segment in zip(sheet.iter_rows(), [None, *segments.values()], strict=True):
        for cell in row:
            cell.alignment = wrapped
            if cell.column_letter != CONFIDENCE:  # text, whether we wrote it or a person types it
                cell.data_type, cell.number_format, cell.quotePrefix = "s", "@", True
            if segment is None:
                cell.font = Font(bold=True)
        if segment and segment.doubts:
            row[1].fill = marked
    for column, width in WIDTHS.items():
        sheet.column_dimensions[column].width = width
    sheet.auto_filter.ref = sheet.dimensions
    advice = "Only the last column is read back. Type your correction there."
    fixed = DataValidation(
        "custom", "FALSE", error=advice, showErrorMessage=True, sqref="A1:B1048576"
    )
    sheet.add_data_validation(fixed)
    book.save(content := BytesIO())
    return content.getvalue()


def _notes(segment: Segment) -> str:
    notes = segment.doubts if segment.origin == MODEL else [f"from the {segment.origin}"]
    if segment.similar:
        notes = [*notes, "similar, and approved: {} → {}".format(*segment.similar)]
    return "\n".join(notes)
