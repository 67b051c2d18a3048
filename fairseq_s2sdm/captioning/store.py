"""The feature store: each image's regions, end to end in one memory-mapped file.

Whenever a writer is killed, what the index lists is whole.
"""

import dataclasses
import fcntl
import json
import logging
import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from fairseq_s2sdm.captioning.images import (
    ARRAY_SUFFIXES,
    PHOTO_SUFFIXES,
    Backbone,
    FeatureSettings,
    checked,
    open_photo,
    read_regions,
)
from fairseq_s2sdm.files import atomic_folder, link_from, read_versioned, require_vacant, write_json
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
SETTINGS_FILE, INDEX_FILE, FEATURES_FILE = "store.json", "index.jsonl", "features.f16"
DTYPE = np.dtype("<f2")
BATCH = 16
READERS = 4

Append = Callable[[Mapping[str, np.ndarray]], None]  # each name's (regions, width)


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


def create_store(path: Path, settings: FeatureSettings, origin: Path) -> None:
    record = {
        "format_version": FORMAT_VERSION,
        "features": dataclasses.asdict(settings),
        "origin": link_from(path, origin),
    }
    with atomic_folder(path) as folder:
        write_json(folder / SETTINGS_FILE, record)
        (folder / INDEX_FILE).touch()
        (folder / FEATURES_FILE).touch()


@contextmanager
def appending(path: Path) -> Iterator[tuple[FeatureStore, Append]]:
    """Yields the store as it stood, and the function that adds to it."""
    with (path / INDEX_FILE).open("ab") as index, (path / FEATURES_FILE).open("ab") as features:
        try:
            fcntl.flock(index, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another process is writing to {path}") from None
        store = FeatureStore(path)
        index.truncate(store.index_bytes)
        features.truncate(store.feature_bytes)

        def append(images: Mapping[str, np.ndarray]) -> None:
            lines = []
            for name, regions in images.items():
                features.write(content := regions.astype(DTYPE).tobytes())
                lines.append(json.dumps([name, len(regions), zlib.crc32(content)]) + "\n")
            features.flush()
            os.fsync(features.fileno())  # before the index promises them
            index.write("".join(lines).encode())
            index.flush()

        yield store, append


def image_files(folder: Path) -> list[Path]:
    """All photos below the folder, or else all NumPy files. Hidden files are a system's own."""
    if not folder.is_dir():
        raise UserError(f"there is no folder {folder}. Unpack an archive first.")
    files = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    for suffixes in (PHOTO_SUFFIXES, ARRAY_SUFFIXES):
        if found := sorted(file for file in files if file.suffix.lower() in suffixes):
            return found
    raise UserError(f"{folder} holds no photos, and no .npz or .npy files")


def check_out(out: Path) -> None:
    if (out / SETTINGS_FILE).is_file():
        FeatureStore(out)
    else:
        require_vacant(out)


def store_features(
    folder: Path, files: Sequence[Path], out: Path, backbone: Backbone | None
) -> None:
    """Without a backbone, the files are features already. What the store holds is not redone."""
    settings = backbone.settings if backbone else FeatureSettings(_first_width(files))
    if not (out / SETTINGS_FILE).is_file():
        create_store(out, settings, folder)
    with (
        appending(out) as (store, append),
        logging_redirect_tqdm([logging.getLogger("fairseq_s2sdm")]),
    ):
        if store.settings != settings:
            raise UserError(f"{out} holds {store.settings}, and not {settings}: change --out")
        names = {file: file.relative_to(folder).as_posix() for file in files}
        left = [file for file in files if names[file] not in store.entries]
        if done := len(files) - len(left):
            logger.info(f"{done:,} of {len(files):,} images are in the store already")
        with tqdm(total=len(files), initial=done, unit=" images", disable=None) as progress:
            for start in range(0, len(left), BATCH):
                found = regions_of(batch := left[start : start + BATCH], backbone, settings.width)
                append({names[file]: regions for file, regions in found.items()})
                done += len(found)
                progress.update(len(batch))
    if not done:
        raise UserError(f"none of the {len(files):,} files in {folder} could be read")
    skipped = f"; {len(files) - done:,} could not be read, as named above" * (done < len(files))
    logger.info(f"{out} holds {done:,} images of {folder}, at width {settings.width:,}{skipped}")


def regions_of(
    files: Sequence[Path], backbone: Backbone | None, width: int
) -> dict[Path, np.ndarray]:
    """Of each file that can be read. The log names the others."""
    if backbone is None:
        # NumPy parses a header with `ast`, which is not safe across threads in Python 3.11.
        return _readable(files, lambda file: read_regions(file, width), threads=1)
    pixels = _readable(files, lambda file: backbone.pixels(open_photo(file)))
    grids = backbone.regions(list(pixels.values())) if pixels else ()
    return {file: checked(grid, file) for file, grid in zip(pixels, grids, strict=True)}


def _readable(
    files: Sequence[Path], read: Callable[[Path], np.ndarray], threads: int = READERS
) -> dict[Path, np.ndarray]:
    with ThreadPoolExecutor(threads) as readers:
        attempts = {file: readers.submit(read, file) for file in files}
    found = {}
    for file, attempt in attempts.items():
        try:
            found[file] = attempt.result()
        except UserError as error:
            logger.warning(f"skipped: {error}")
    return found


def _first_width(files: Sequence[Path]) -> int:
    problems = []
    for file in files[:BATCH]:
        try:
            return read_regions(file).shape[1]
        except UserError as problem:
            problems.append(problem)
    raise problems[0]
