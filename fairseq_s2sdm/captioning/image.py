"""An image with its captions, and finding one by any of the names that files give it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import eq
from pathlib import PurePosixPath

from fairseq_s2sdm.captioning.arrays import ARRAY_SUFFIXES
from fairseq_s2sdm.captioning.photos import PHOTO_SUFFIXES
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.text import normalize

SPLIT_NAMES = {
    **dict.fromkeys(["train", "restval"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "valid"),
    "test": "test",
}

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
