"""A captioning folder of `s2sdm prepare`, opened for reading."""

import hashlib
from functools import cached_property
from pathlib import Path

from fairseq_s2sdm.captioning.image import CaptionedImage
from fairseq_s2sdm.captioning.json_files import read_json_captions
from fairseq_s2sdm.captioning.store import FeatureSettings, FeatureStore
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.binarized import load_dictionary
from fairseq_s2sdm.text.folder import SPLITS
from fairseq_s2sdm.text.versions import read_versioned

FORMAT_VERSION = 1
SETTINGS_FILE, DICTIONARY_FILE = "s2sdm-captions.json", "dict.captions.txt"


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
