"""Reads a file of captions in any form that we take, and a list of images."""

import re
from itertools import islice
from pathlib import Path

from fairseq_s2sdm.captioning.image import CaptionedImage
from fairseq_s2sdm.captioning.json_files import read_json_captions
from fairseq_s2sdm.captioning.table_files import IMAGE_ENDING, TOP_ROWS, read_caption_table
from fairseq_s2sdm.captioning.words import words_of_file
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.readers.tables import WORKBOOKS
from fairseq_s2sdm.text.text import file_lines, read_lines

MOST_WORDS, MOST_CAPTIONS = 250, 1000
# A table named .txt shows itself by a cell that is an image's name, or the heading of those.
IMAGE_CELL = re.compile(rf'(?:{IMAGE_ENDING}|^"?image(?:_\w+)?)"?[\t,;|]|{IMAGE_ENDING}"?$', re.I)


def names_its_images(path: Path) -> bool:
    """Otherwise it is plain lines."""
    if not path.is_file():
        raise UserError(f"there is no file {path}")
    return _ending(path) in (".json", ".csv", ".tsv", *WORKBOOKS) or any(
        IMAGE_CELL.search(line) for line in islice(file_lines(path), TOP_ROWS)
    )


def read_captions(path: Path) -> list[CaptionedImage]:
    """Each caption is its words. One that has none is kept, as an empty string."""
    if not path.is_file():
        raise UserError(f"there is no file {path}")
    images = read_json_captions(path) if _ending(path) == ".json" else read_caption_table(path)
    words = iter(words_of_file([caption for image in images for caption in image.captions]))
    for image in images:
        if len(image.captions) > MOST_CAPTIONS:
            raise UserError(f"{path}: {image.name} is over the limit of {MOST_CAPTIONS:,} captions")
        image.captions = [
            within_limit(next(words), f"{path}, {image.name}") for _ in image.captions
        ]
    if not any(image.captions for image in images):
        raise UserError(f"{path} holds no captions")
    return images


def within_limit(words: str, place: str) -> str:
    if words.count(" ") >= MOST_WORDS:
        raise UserError(f"{place}: a caption is over the limit of {MOST_WORDS} words")
    return words


def read_names(path: Path) -> list[str]:
    """A split's list, with an image on each line."""
    return [name for line in read_lines(path) if (name := line.strip('",; '))]


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix
