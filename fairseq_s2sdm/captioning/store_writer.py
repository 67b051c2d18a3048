"""Adds images to a feature store. Whenever it is killed, what the index lists is whole."""

import fcntl
import json
import os
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fairseq_s2sdm.captioning.store import (
    DTYPE,
    FEATURES_FILE,
    INDEX_FILE,
    SETTINGS_FILE,
    FeatureSettings,
    FeatureStore,
    settings_record,
)
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.files import atomic_folder
from fairseq_s2sdm.text.versions import link_from

Append = Callable[[Mapping[str, np.ndarray]], None]  # each name's (regions, width)


def create_store(path: Path, settings: FeatureSettings, origin: Path) -> None:
    record = settings_record(settings, link_from(path, origin))
    with atomic_folder(path) as folder:
        (folder / SETTINGS_FILE).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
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
