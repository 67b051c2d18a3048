"""The feature store: each image's regions, end to end in one memory-mapped file."""

import dataclasses
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.versions import read_versioned

FORMAT_VERSION = 1
SETTINGS_FILE, INDEX_FILE, FEATURES_FILE = "store.json", "index.jsonl", "features.f16"
DTYPE = np.dtype("<f2")


@dataclass(frozen=True)
class FeatureSettings:
    """What a new photo must go through to give the same kind of features."""

    width: int
    backbone: str | None = None  # imported features have none
    image_size: int | None = None
    grid: int | None = None

    def __str__(self) -> str:
        if self.backbone is None:
            return f"imported features of width {self.width}"
        return f"--backbone {self.backbone} --image-size {self.image_size} --grid {self.grid}"


@dataclass(frozen=True)
class Entry:
    start: int  # in regions
    regions: int
    checksum: int


class FeatureStore:
    def __init__(self, path: Path) -> None:
        if not (path / SETTINGS_FILE).is_file():
            raise UserError(f"{path} is not a feature store. Make one with s2sdm features.")
        self.path = path
        self.settings, self.origin = read_versioned(
            path / SETTINGS_FILE,
            FORMAT_VERSION,
            lambda record: (FeatureSettings(**record["features"]), path / record["origin"]),
        )
        self.entries: dict[str, Entry] = {}
        self.regions = self.index_bytes = 0
        self._read_index()

    def _read_index(self) -> None:
        """A last line without its line feed is from a write that was cut off, and is ignored."""
        *lines, _ = (self.path / INDEX_FILE).read_bytes().split(b"\n")
        for line in lines:
            try:
                name, regions, checksum = json.loads(line)
                self.entries[name] = Entry(self.regions, regions, checksum)
                self.regions += regions
            except (ValueError, TypeError):
                raise UserError(f"{self.path / INDEX_FILE} is damaged") from None
            self.index_bytes += len(line) + 1
        if (self.path / FEATURES_FILE).stat().st_size < self.feature_bytes:
            raise UserError(f"{self.path / FEATURES_FILE} is shorter than its index: copy it again")

    @property
    def feature_bytes(self) -> int:
        return self.regions * self.settings.width * DTYPE.itemsize

    @cached_property
    def _mapped(self) -> np.ndarray:
        shape = (self.regions, self.settings.width)
        return np.memmap(self.path / FEATURES_FILE, DTYPE, "r", shape=shape)

    def __getitem__(self, name: str) -> np.ndarray:
        """As (regions, width)."""
        entry = self.entries[name]
        return np.array(self._mapped[entry.start : entry.start + entry.regions])

    def __getstate__(self) -> dict[str, Any]:
        """Pickled for a data loader's worker, the map would be read whole."""
        return {name: value for name, value in vars(self).items() if name != "_mapped"}


def settings_record(settings: FeatureSettings, origin: str) -> dict[str, Any]:
    features = dataclasses.asdict(settings)
    return {"format_version": FORMAT_VERSION, "features": features, "origin": origin}
