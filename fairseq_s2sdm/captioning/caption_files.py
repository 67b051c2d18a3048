"""Files of captions, in JSON or in rows, and finding an image by the names that they give it."""

import ast
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from operator import eq
from pathlib import Path, PurePosixPath
from typing import Any

from fairseq_s2sdm.captioning.images import ARRAY_SUFFIXES, PHOTO_SUFFIXES
from fairseq_s2sdm.captioning.words import words_of_file
from fairseq_s2sdm.files import file_chunks, file_lines
from fairseq_s2sdm.text.hypotheses import ending
from fairseq_s2sdm.text.readers.tables import (
    WORKBOOKS,
    Row,
    delimited_table,
    filled,
    workbook_sheets,
)
from fairseq_s2sdm.text.text import normalize, read_lines
from s2sdm.errors import UserError

SPLIT_NAMES = {
    **dict.fromkeys(["train", "restval"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "valid"),
    "test": "test",
}
MOST_WORDS, MOST_CAPTIONS = 250, 1000
JSON_ENDINGS = (".json", ".jsonl")

IMAGE_HEADING = re.compile(r"(image|img|photo|file)s?[ _-]?(file|name|filename|path|id)?", re.I)
CAPTION_HEADINGS = [  # the likeliest first
    re.compile(rf"{word}s?[ _-]?\d*", re.I)
    for word in ("caption", "raw", "sentence", "text", "description", "comment")
]
# Flickr numbers an image's captions, and pandas gives ids a point if one of them is missing.
NOT_OF_THE_NAME = re.compile(r"#\d+$|(?<=\d)\.0$")
IMAGE_ENDING = rf"(?:{'|'.join(map(re.escape, PHOTO_SUFFIXES + ARRAY_SUFFIXES))})(?:#\d+)?"
FILE_NAME = re.compile(f".+{IMAGE_ENDING}", re.I)
# A table named .txt shows itself by a cell that is an image's name, or the heading of those.
IMAGE_CELL = re.compile(rf'(?:{IMAGE_ENDING}|^"?image(?:_\w+)?)"?[\t,;|]|{IMAGE_ENDING}"?$', re.I)
TOP_ROWS = 20
STRING = re.compile(r""" "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' """, re.VERBOSE)
EMPTY_LIST = re.compile(r"\[(?:[, ]|None|null|nan)*]")

Folders = tuple[str, ...]  # the innermost first


@dataclass
class CaptionedImage:
    id: int | str  # COCO's number, where there is one
    name: str  # of its file, or else its id
    captions: list[str] = field(default_factory=list)
    split: str | None = None  # where the file says


class NameIndex:
    """Endings and letter case count only where they tell two images apart.

    One name may leave out the other's first folders, but may not have other ones.
    """

    def __init__(self, names: Iterable[tuple[int | str, int]]) -> None:
        """`names` pairs each name with the number of its image. An image may have several."""
        self._images: dict[tuple[int, str], list[tuple[Folders, int]]] = defaultdict(list)
        for name, image in names:
            folders, spellings = _parsed(name)
            for spelling in enumerate(spellings):
                self._images[spelling].append((folders, image))

    @classmethod
    def of(cls, images: Iterable[CaptionedImage]) -> "NameIndex":
        return cls((name, n) for n, image in enumerate(images) for name in (image.name, image.id))

    def find(self, name: int | str) -> int | None:
        folders, spellings = _parsed(name)
        for spelling in enumerate(spellings):
            namesakes = self._images.get(spelling, [])
            found = {image for theirs, image in namesakes if all(map(eq, folders, theirs))}
            if len(found) > 1:
                raise UserError(f"{name} could be any of {len(found)} images: give its folder")
            if found:
                return found.pop()
        return None


def _parsed(name: int | str) -> tuple[Folders, tuple[str, ...]]:
    """Its folders, and spellings of it that are ever less exact."""
    path = PurePosixPath(normalize(str(name)).replace("\\", "/"))
    stem = path.stem if path.suffix.lower() in PHOTO_SUFFIXES + ARRAY_SUFFIXES else path.name
    number = stem.lstrip("0") or "0" if stem.isdecimal() else stem  # COCO 2017 pads its ids
    spellings = (
        str(path),
        str(path.parent / stem).casefold(),
        path.name.casefold(),
        number.casefold(),
    )
    return tuple(folder.casefold() for folder in reversed(path.parent.parts)), spellings


def names_its_images(path: Path) -> bool:
    """Otherwise it is plain lines."""
    if not path.is_file():
        raise UserError(f"there is no file {path}")
    return ending(path) in (*JSON_ENDINGS, ".csv", ".tsv", *WORKBOOKS) or any(
        IMAGE_CELL.search(line) for line in islice(file_lines(path), TOP_ROWS)
    )


def read_captions(path: Path) -> list[CaptionedImage]:
    """Each caption is its words. One that has none is kept, as an empty string."""
    if not path.is_file():
        raise UserError(f"there is no file {path}")
    images = read_json_captions(path) if ending(path) in JSON_ENDINGS else _read_table(path)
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


def read_json_captions(path: Path) -> list[CaptionedImage]:
    """Karpathy's splits, COCO's annotations or results, a list of records, or a plain mapping."""
    content = _load_json(path)
    try:
        if isinstance(content, list):
            if content and not {"image_id", "caption"} <= content[0].keys():
                return _table(_record_rows(content), path)
            return _coco([], content)
        if "annotations" in content:
            return _coco(content.get("images", []), content["annotations"])
        if "images" in content:
            return [_karpathy(image) for image in content["images"]]
        return [CaptionedImage(name, name, _texts(own)) for name, own in content.items()]
    except (KeyError, TypeError, AttributeError) as error:
        fault = f"an entry has no {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not a caption file of COCO or Karpathy: {fault}") from None


def _load_json(path: Path) -> Any:
    if ending(path) != ".jsonl":  # not line by line, since COCO's files are one line each
        return _decoded(b"".join(file_chunks(path)), str(path))
    lines = enumerate(file_lines(path), 1)
    return [_decoded(line, f"{path}, line {number},") for number, line in lines if line.strip()]


def _decoded(text: str | bytes, place: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{place} is not valid JSON in UTF-8: {error}") from None


def _coco(listed: list[Any], annotations: list[Any]) -> list[CaptionedImage]:
    images = {}
    for each in listed:
        image_id = _id(each["id"])
        images[str(image_id)] = CaptionedImage(image_id, str(each.get("file_name", image_id)))
    for annotation in annotations:
        image_id = _id(annotation["image_id"])
        image = images.setdefault(str(image_id), CaptionedImage(image_id, str(image_id)))
        image.captions += _texts(annotation["caption"])
    return list(images.values())


def _karpathy(image: Any) -> CaptionedImage:
    captions = [
        each.get("raw") or (" ".join(each["tokens"]) if "tokens" in each else each["raw"])
        for each in image["sentences"]
    ]
    if (split := SPLIT_NAMES.get(image["split"].strip().lower())) is None:
        raise TypeError(f"the split {image['split']!r} is none of {', '.join(SPLIT_NAMES)}")
    name = Path(image.get("filepath") or "", image["filename"]).as_posix()
    image_id = _id(image["cocoid"] if "cocoid" in image else image["imgid"])
    return CaptionedImage(image_id, name, _texts(captions), split)


def _record_rows(records: list[Any]) -> list[Row]:
    """As the hubs export a table: the keys are its header."""
    keys = list(dict.fromkeys(key for record in records for key in record))
    cells = [["" if r.get(key) is None else str(r[key]) for key in keys] for r in records]
    return list(filled(enumerate([keys, *cells])))


def _id(value: Any) -> int | str:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, int | str):
        raise TypeError(f"the image id {value!r:.60} is neither a whole number nor a name")
    return value


def _texts(value: Any) -> list[str]:
    texts = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) for text in texts):
        raise TypeError(f"the caption {value!r:.60} is not text")
    return texts


@dataclass(frozen=True)
class Columns:
    first_row: int
    image: int
    captions: Sequence[int]
    width: int
    split: int | None = None


def _read_table(path: Path) -> list[CaptionedImage]:
    """Flickr's token files, and `image,caption` tables with or without a header."""
    if path.suffix.lower() in WORKBOOKS:
        sheets = [list(filled(sheet)) for sheet in workbook_sheets(path).values()]
        return _table(max([[], *sheets], key=len), path)
    return _table(list(filled(delimited_table(path).rows)), path)


def _table(rows: Sequence[Row], path: Path) -> list[CaptionedImage]:
    columns = _find_columns(rows, path)
    images: dict[str, CaptionedImage] = {}
    for number, cells in rows[columns.first_row :]:
        if any(cells[columns.width :]):
            if columns.captions != [columns.width - 1]:
                raise UserError(f"{path}, line {number}, has more cells than the table has columns")
            # The caption held the separator, which is no word.
            cells = [*cells[: columns.width - 1], " ".join(cells[columns.width - 1 :])]
        cells += [""] * (columns.width - len(cells))
        if not (name := NOT_OF_THE_NAME.sub("", cells[columns.image])):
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
    texts = [text for image in images.values() for text in image.captions if text]
    if 2 * sum(any(map(str.isalpha, text)) for text in texts) < len(texts):
        raise UserError(f"{path} has numbers, such as {texts[0]:.40}, where its captions should be")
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
    """pandas writes an image's captions as one list in a cell, and without commas for an array."""
    if cell.startswith(('["', "['")) and EMPTY_LIST.fullmatch(STRING.sub("", cell)):
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(caption) for caption in STRING.findall(cell)]
    return [cell]


def coco_annotations(images: Sequence[CaptionedImage]) -> dict[str, Any]:
    captions = ((image.id, caption) for image in images for caption in image.captions)
    return {
        "images": [{"id": image.id, "file_name": image.name} for image in images],
        "annotations": [
            {"id": number, "image_id": image, "caption": caption}
            for number, (image, caption) in enumerate(captions, 1)
        ],
    }


def coco_results(ids: Iterable[int | str], captions: Iterable[str]) -> str:
    records = [{"image_id": id, "caption": text} for id, text in zip(ids, captions, strict=True)]
    return json.dumps(records, ensure_ascii=False, indent=1)
