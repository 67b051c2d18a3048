"""An image with its captions, and finding one by any of the names that files give it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from fairseq_s2sdm.data.text import normalize
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.images.arrays import ARRAY_SUFFIXES
from fairseq_s2sdm.images.photos import PHOTO_SUFFIXES


@dataclass
class CaptionedImage:
    id: int | str  # COCO's number, where there is one
    name: str  # of its file, or else its id
    captions: list[str] = field(default_factory=list)
    split: str | None = None  # where the file says


class NameIndex:
    """Folders, endings and letter case count only where they tell two images apart."""

    def __init__(self, names: Iterable[tuple[int | str, int]]) -> None:
        """`names` pairs each name with the number of its image. An image may have several."""
        self._images: dict[tuple[int, str], set[int]] = defaultdict(set)
        for name, image in names:
            for spelling in enumerate(_spellings(name)):
                self._images[spelling].add(image)

    @classmethod
    def of(cls, images: Iterable[CaptionedImage]) -> "NameIndex":
        return cls((name, n) for n, image in enumerate(images) for name in (image.name, image.id))

    def find(self, *names: int | str) -> int | None:
        """The image that goes by the first of `names` that any goes by."""
        for name in names:
            for spelling in enumerate(_spellings(name)):
                if len(found := self._images.get(spelling, set())) > 1:
                    raise UserError(f"{name} could be any of {len(found)} images: give its folder")
                if found:
                    return next(iter(found))
        return None


def _spellings(name: int | str) -> tuple[str, ...]:
    """Ever less exact."""
    path = PurePosixPath(normalize(str(name)).replace("\\", "/"))
    stem = path.stem if path.suffix.lower() in PHOTO_SUFFIXES + ARRAY_SUFFIXES else path.name
    number = stem.lstrip("0") or "0" if stem.isdecimal() else stem  # COCO 2017 pads its ids
    return str(path), str(path.parent / stem).casefold(), path.name.casefold(), number.casefold()
