"""The folder that `s2sdm prepare --features` writes, and `s2sdm_captioning` trains on."""

import dataclasses
import hashlib
import json
import logging
from collections import Counter
from functools import cached_property
from pathlib import Path

from fairseq.data import Dictionary

from fairseq_s2sdm.captioning.caption_files import (
    CaptionedImage,
    coco_annotations,
    read_json_captions,
)
from fairseq_s2sdm.captioning.images import FeatureSettings
from fairseq_s2sdm.captioning.splits import Splits
from fairseq_s2sdm.captioning.store import FeatureStore
from fairseq_s2sdm.files import atomic_folder, link_from, read_versioned, write_lines
from fairseq_s2sdm.text.binarized import load_dictionary
from fairseq_s2sdm.text.folder import SPLITS
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
SETTINGS_FILE, DICTIONARY_FILE = "s2sdm-captions.json", "dict.captions.txt"
USUAL_MIN_COUNT, MOST_UNKNOWN = 6, 0.05


class CaptionFolder:
    def __init__(self, path: Path) -> None:
        if not self.is_one(path):
            raise UserError(f"{path} holds no captions. Make it with s2sdm prepare --features.")
        self.path = path
        self.features, self._store_path, self.origin = read_versioned(
            path / SETTINGS_FILE,
            FORMAT_VERSION,
            lambda saved: (
                FeatureSettings(**saved["features"]),
                path / saved["store"],
                saved["origin"],
            ),
        )
        self.target_dictionary = load_dictionary(path, "captions")
        self._images: dict[str, list[CaptionedImage]] = {}

    @staticmethod
    def is_one(path: Path) -> bool:
        return (path / SETTINGS_FILE).is_file()

    @cached_property
    def store(self) -> FeatureStore:
        if not self._store_path.is_dir():
            raise UserError(
                f"the feature store of {self.path} is not at {self._store_path.resolve()}. Move it "
                f"back, or correct `store` in {SETTINGS_FILE}."
            )
        if (store := FeatureStore(self._store_path)).settings != self.features:
            raise UserError(f"{self.path} was prepared for {self.features}, not {store.settings}")
        return store

    @property
    def splits(self) -> list[str]:
        return [split for split in SPLITS if (self.path / f"{split}.json").is_file()]

    def images(self, split: str) -> list[CaptionedImage]:
        if split not in self.splits:
            raise UserError(f"{self.path} has no {split} split")
        if split not in self._images:
            self._images[split] = read_json_captions(self.path / f"{split}.json")
        return self._images[split]

    def stored_images(self, split: str) -> list[CaptionedImage]:
        """The same, once it is sure that each has features."""
        for image in self.images(split):
            if image.name not in self.store.entries:
                raise UserError(f"{self.store.path} lacks {image.name}, which {self.path} needs")
        return self.images(split)

    def size(self, split: str) -> int:
        return len(self.images(split))

    def all_references(self, split: str) -> list[list[str]]:
        return [image.captions for image in self.images(split)]

    def fingerprint(self) -> str:
        """A hash of all that training and scoring read. Moving the folder does not change it."""
        digest = hashlib.sha256((self.path / DICTIONARY_FILE).read_bytes())
        for split in self.splits:
            digest.update((self.path / f"{split}.json").read_bytes())
            checksums = [self.store.entries[i.name].checksum for i in self.stored_images(split)]
            digest.update(repr(checksums).encode())
        return digest.hexdigest()


def prepare_captions(splits: Splits, store: FeatureStore, out: Path, min_count: int | None) -> None:
    """The same call twice changes nothing."""
    dictionary = _dictionary(splits, min_count)
    texts = {
        f"{split}.json": json.dumps(coco_annotations(images), ensure_ascii=False)
        for split, images in splits.items()
    }
    record = {
        "format_version": FORMAT_VERSION,
        "store": link_from(out, store.path),
        "features": dataclasses.asdict(store.settings),
    }
    origin = hashlib.sha256(repr((texts, record, dictionary.symbols)).encode()).hexdigest()
    if CaptionFolder.is_one(out) and CaptionFolder(out).origin == origin:
        logger.info(f"{out} already holds this data, prepared with these settings")
        return
    texts[SETTINGS_FILE] = json.dumps(record | {"origin": origin}, indent=2)
    with atomic_folder(out) as folder:
        dictionary.save(str(folder / DICTIONARY_FILE))
        for name, text in texts.items():
            write_lines(folder / name, [text])
    for split, images in splits.items():
        captions = sum(len(image.captions) for image in images)
        logger.info(f"{split}: {len(images):,} images, {captions:,} captions")
    logger.info(f"wrote {out}")


def _dictionary(splits: Splits, min_count: int | None) -> Dictionary:
    captions = (caption for image in splits["train"] for caption in image.captions)
    counts = Counter(word for caption in captions for word in caption.split())

    def unknown_share(least: int) -> float:
        return sum(count for count in counts.values() if count < least) / counts.total()

    if min_count is None:
        min_count = next(
            n for n in range(USUAL_MIN_COUNT, 0, -1) if unknown_share(n) <= MOST_UNKNOWN
        )
    if (share := unknown_share(min_count)) == 1:
        raise UserError(f"no word is in the training captions {min_count} times: lower --min-count")
    dictionary = Dictionary()
    for word, count in sorted(counts.items()):
        dictionary.add_symbol(word, count)
    dictionary.finalize(threshold=min_count, padding_factor=1)
    logger.info(
        f"dictionary: {len(dictionary) - dictionary.nspecial:,} words seen {min_count} times or "
        f"more, which leaves {share:.1%} of the training text unknown"
    )
    return dictionary
