"""The rows of a CSV or TSV file, whichever program saved it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.text import file_lines

Row = tuple[int, list[str]]  # the number of its first line, and its cells

SEPARATORS = "\t;,|"  # the rarer in a sentence, the earlier
SAMPLE_LINES = 1000
QUOTED_CELL = r'"[^"]*(?:""[^"]*)*"'
QUOTED_ROW = re.compile(rf'(?:{QUOTED_CELL}|[^"\t]*)(?:\t(?:{QUOTED_CELL}|[^"\t]*))*')


def delimited_rows(path: Path) -> Iterator[Row]:
    sample = [line for line in islice(_lines(path), SAMPLE_LINES) if line.strip()]
    separator = max(SEPARATORS, key=lambda mark: _usual_width(sample, mark)[1])
    if separator == "\t" and not _quotes_as_spreadsheets_do(path, _usual_width(sample, "\t")[0]):
        return ((number, line.split("\t")) for number, line in enumerate(_lines(path), 1))
    return ((number, cells) for number, cells, _ in _quoted_rows(path, separator))


def _lines(path: Path) -> Iterator[str]:
    for number, line in enumerate(file_lines(path), 1):
        is_note_for_excel = number == 1 and re.fullmatch('"?sep=."?', line)
        yield "" if is_note_for_excel else line.replace("\r", " ")


def _usual_width(lines: Sequence[str], separator: str) -> tuple[int, int]:
    """The commonest number of cells above one, and how many of the lines have it."""
    if separator == "\t":
        # Sentences hold no tabs, and a stray quote must not hide those between them.
        widths = [line.count("\t") + 1 for line in lines]
        tabbed = [width for width in widths if width > 1]
        if 2 * len(tabbed) > len(lines):
            return Counter(tabbed).most_common(1)[0][0], len(lines)
    else:
        widths = [re.sub(QUOTED_CELL, "", line).count(separator) + 1 for line in lines]
    return next(iter(Counter(w for w in widths if w > 1).most_common(1)), (1, 0))


def _quotes_as_spreadsheets_do(path: Path, width: int) -> bool:
    """In most TSV files a quotation mark is just text. Excel alone wraps cells in them.

    A row may then span lines, but only with one row's tabs: stray marks never merge two rows.
    """
    try:
        return all(
            QUOTED_ROW.fullmatch(text) and ("\n" not in text or text.count("\t") == width - 1)
            for _, _, text in _quoted_rows(path, "\t")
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
            yield number, cells, "\n".join(taken)
            number += len(taken)
            taken.clear()
    except csv.Error as error:
        raise UserError(
            f"{path}, line {number}, has an unclosed or stray quotation mark, or a cell over "
            f"{csv.field_size_limit():,} characters ({error})"
        ) from None
