"""Captions in rows: Flickr's token files, and `image,caption` tables with or without a header."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fairseq_s2sdm.captioning.arrays import ARRAY_SUFFIXES
from fairseq_s2sdm.captioning.image import SPLIT_NAMES, CaptionedImage
from fairseq_s2sdm.captioning.photos import PHOTO_SUFFIXES
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.readers.delimited import Row, delimited_rows
from fairseq_s2sdm.text.readers.tables import WORKBOOKS, filled
from fairseq_s2sdm.text.readers.workbook import workbook_sheets

IMAGE_HEADING = re.compile(r"(image|img|photo|file)s?[ _-]?(file|name|filename|path|id)?", re.I)
CAPTION_HEADINGS = [  # the likeliest first
    re.compile(rf"{word}s?[ _-]?\d*", re.I)
    for word in ("caption", "raw", "sentence", "text", "description", "comment")
]
CAPTION_NUMBER = re.compile(r"#\d+$")
IMAGE_ENDING = rf"(?:{'|'.join(map(re.escape, PHOTO_SUFFIXES + ARRAY_SUFFIXES))})(?:#\d+)?"
FILE_NAME = re.compile(f".+{IMAGE_ENDING}", re.I)
TOP_ROWS = 20


@dataclass(frozen=True)
class Columns:
    first_row: int
    image: int
    captions: Sequence[int]
    width: int
    split: int | None = None


def read_caption_table(path: Path) -> list[CaptionedImage]:
    if path.suffix.lower() in WORKBOOKS:
        sheets = [list(filled(sheet)) for sheet in workbook_sheets(path).values()]
        rows = max([[], *sheets], key=len)
    else:
        rows = list(filled(delimited_rows(path)))
    columns = _find_columns(rows, path)
    images: dict[str, CaptionedImage] = {}
    for number, cells in rows[columns.first_row :]:
        if any(cells[columns.width :]):
            if columns.captions != [columns.width - 1]:
                raise UserError(f"{path}, line {number}, has more cells than the table has columns")
            # The caption held the separator, which is no word.
            cells = [*cells[: columns.width - 1], " ".join(cells[columns.width - 1 :])]
        cells += [""] * (columns.width - len(cells))
        if not (name := CAPTION_NUMBER.sub("", cells[columns.image])):
            raise UserError(f"{path}, line {number}, has a caption and no image")
        if not IMAGE_HEADING.fullmatch(name):  # files joined end to end repeat their header
            image = images.setdefault(name, CaptionedImage(name, name))
            image.captions += [text for n in columns.captions for text in _listed(cells[n])]
            if columns.split is not None:
                split = SPLIT_NAMES.get(cells[columns.split].lower())
                if split is None or image.split not in (None, split):
                    raise UserError(
                        f"{path}, line {number}: {name} needs one split of {', '.join(SPLIT_NAMES)}"
                    )
                image.split = split
    return list(images.values())


def _find_columns(rows: Sequence[Row], path: Path) -> Columns:
    for index, (_, cells) in enumerate(rows[:TOP_ROWS]):
        images = _matching(IMAGE_HEADING, cells)
        captions = next(filter(None, (_matching(each, cells) for each in CAPTION_HEADINGS)), [])
        if images and captions:
            below = _matching(FILE_NAME, rows[min(index + 1, len(rows) - 1)][1])
            image = next((column for column in images if column in below), images[0])
            split = next((n for n, cell in enumerate(cells) if cell.lower() == "split"), None)
            return Columns(index + 1, image, captions, len(cells), split)
        named = _matching(FILE_NAME, cells)
        if named and len(cells) > 1:
            widths = Counter(sum(map(bool, cells)) for _, cells in rows[index:])
            if named[0] < 2 and widths.most_common(1)[0][0] == 2:
                return Columns(index, named[0], [1 - named[0]], 2)
            break
    raise UserError(f"{path} needs a header that names two of its columns image and caption")


def _matching(pattern: re.Pattern[str], cells: Sequence[str]) -> list[int]:
    return [column for column, cell in enumerate(cells) if pattern.fullmatch(cell)]


def _listed(cell: str) -> list[str]:
    """pandas writes an image's captions as one list in a cell."""
    if cell.startswith(('["', "['")):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return [str(caption) for caption in ast.literal_eval(cell)]
    return [cell]
