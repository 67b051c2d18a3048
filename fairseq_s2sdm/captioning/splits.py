"""Which images are for training, validation and test, and where their features are."""

import logging
import random
from collections.abc import Mapping, Sequence
from pathlib import Path

from fairseq_s2sdm.captioning.caption_files import (
    CaptionedImage,
    NameIndex,
    read_captions,
    read_names,
)
from fairseq_s2sdm.captioning.store import FeatureStore
from fairseq_s2sdm.text.cleaning import HELD_OUT_SHARE
from fairseq_s2sdm.text.folder import SPLITS
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

MOST_HELD_OUT, NAMES_SHOWN = 5000, 10

Splits = dict[str, list[CaptionedImage]]


def read_splits(
    caption_files: Sequence[Path], given: Mapping[str, Sequence[Path]], store: FeatureStore
) -> Splits:
    """`given` has lists of images for each split or, without `caption_files`, their captions.

    The images are named as in the store.
    """
    images = [image for path in caption_files for image in read_captions(path)]
    if caption_files and given:
        _assign_listed(images, given)
    elif given:
        for split, paths in given.items():
            images += _captions_of(split, paths)
    without_split = [image for image in images if image.split is None]
    for image in () if "train" in given else without_split:
        image.split = "train"
    stored = _in_store(_with_words(images), store)
    _report([image for image in stored if image.split is None], "are in no list, and are left out")

    splits = {split: [image for image in stored if image.split == split] for split in SPLITS}
    for split in {"train", *given}:
        if not splits[split]:
            raise UserError(f"no {split} image has both a caption and features in {store.path}")
    if not splits["valid"]:
        for split in ("valid",) if splits["test"] else ("valid", "test"):
            _split_off(splits, split)
    return {split: own for split, own in splits.items() if own}


def _captions_of(split: str, paths: Sequence[Path]) -> list[CaptionedImage]:
    images = [image for path in paths for image in read_captions(path)]
    if any(image.split not in (None, split) for image in images):
        raise UserError(f"--{split} {paths[0]} has splits of its own: give it as --captions")
    for image in images:
        image.split = split
    return images


def _assign_listed(images: list[CaptionedImage], lists: Mapping[str, Sequence[Path]]) -> None:
    if any(image.split for image in images):
        raise UserError(
            "--captions has splits of its own, so leave out --train, --valid and --test"
        )
    index = NameIndex.of(images)
    for split, paths in lists.items():
        unknown = []
        for name in (name for path in paths for name in read_names(path)):
            if (number := index.find(name)) is None:
                unknown.append(name)
            elif images[number].split not in (None, split):
                raise UserError(f"{name} is in both {images[number].split} and {split}")
            else:
                images[number].split = split
        if unknown:
            logger.warning(
                f"{split}: {len(unknown):,} listed images have no caption: {_some(unknown)}"
            )


def _with_words(images: Sequence[CaptionedImage]) -> list[CaptionedImage]:
    if empty := sum(image.captions.count("") for image in images):
        logger.warning(f"{empty:,} captions are empty, and are left out")
    for image in images:
        image.captions = list(filter(None, image.captions))
    return [image for image in images if image.captions]


def _in_store(images: Sequence[CaptionedImage], store: FeatureStore) -> list[CaptionedImage]:
    names = list(store.entries)
    index = NameIndex((name, number) for number, name in enumerate(names))
    found: dict[int, CaptionedImage] = {}
    missing = []
    for image in images:
        # Only imported features go by id: a photo 7.jpg need not be the image with the id 7.
        keys = (image.name,) if store.settings.backbone else (image.name, image.id)
        numbers = [number for number in map(index.find, keys) if number is not None]
        if len(set(numbers)) > 1:
            raise UserError(
                f"{image.name} has the id {image.id}, so its features could be "
                f"{' or '.join(names[n] for n in numbers)}. Make ids and names agree."
            )
        if not numbers:
            missing.append(image)
            continue
        number = numbers[0]
        same = found.setdefault(number, CaptionedImage(image.id, names[number], [], image.split))
        same.split = same.split or image.split
        if image.split not in (None, same.split):
            raise UserError(f"{image.name} is in both {same.split} and {image.split}")
        same.captions += image.captions
    _report(missing, f"have no image in {store.path}, and are left out")
    if len({str(image.id) for image in found.values()}) < len(found):
        logger.info("some images share an id, so all go by their names")
        for image in found.values():
            image.id = image.name
    return list(found.values())


def _split_off(splits: Splits, split: str) -> None:
    if len(train := splits["train"]) < 2:
        raise UserError(f"there are too few images to split off {split}")
    size = min(max(round(HELD_OUT_SHARE * sum(map(len, splits.values()))), 1), MOST_HELD_OUT)
    chosen = set(random.Random(1).sample(range(len(train)), min(size, len(train) - 1)))
    splits[split] = [image for number, image in enumerate(train) if number in chosen]
    splits["train"] = [image for number, image in enumerate(train) if number not in chosen]
    logger.info(f"split off {len(chosen):,} images as {split}")


def _report(images: Sequence[CaptionedImage], fate: str) -> None:
    if images:
        count = sum(len(image.captions) for image in images)
        logger.warning(f"{count:,} captions {fate}: those of {_some([i.name for i in images])}")


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN:,} more" * (len(names) > NAMES_SHOWN)
    return ", ".join(names[:NAMES_SHOWN]) + more
