"""Captions in rows: Flickr's token files, and `image,caption` tables with or without a header."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fairseq_s2sdm.captions.image import CaptionedImage
from fairseq_s2sdm.data.delimited import Row, delimited_rows
from fairseq_s2sdm.data.tables import WORKBOOKS, filled
from fairseq_s2sdm.data.workbook import workbook_sheets
from fairseq_s2sdm.errors import UserError

IMAGE_HEADING = re.compile(r"(image|img|photo|file)s?[ _-]?(file|name|filename|path|id)?", re.I)
CAPTION_HEADING = re.compile(r"(caption|comment|sentence|description|text|raw)s?[ _-]?\d*", re.I)
CAPTION_NUMBER = re.compile(r"#\d+$")
FILE_NAME = re.compile(r".+\.(jpe?g|png|webp|bmp|gif|tiff?|np[yz])(#\d+)?", re.I)
TOP_ROWS = 20


@dataclass(frozen=True)
class Columns:
    first_row: int
    image: int
    captions: Sequence[int]
    width: int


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
            image.captions += [cells[column] for column in columns.captions]
    return list(images.values())


def _find_columns(rows: Sequence[Row], path: Path) -> Columns:
    for index, (_, cells) in enumerate(rows[:TOP_ROWS]):
        images = [n for n, cell in enumerate(cells) if IMAGE_HEADING.fullmatch(cell)]
        captions = [n for n, cell in enumerate(cells) if CAPTION_HEADING.fullmatch(cell)]
        if images and captions:
            return Columns(index + 1, images[0], captions, len(cells))
        named = [n for n, cell in enumerate(cells) if FILE_NAME.fullmatch(cell)]
        if named and len(cells) > 1:
            widths = Counter(sum(map(bool, cells)) for _, cells in rows[index:])
            if named[0] < 2 and widths.most_common(1)[0][0] == 2:
                return Columns(index, named[0], [1 - named[0]], 2)
            break
    raise UserError(f"{path} needs a header that names two of its columns image and caption")
