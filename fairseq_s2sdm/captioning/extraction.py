"""The job of `s2sdm features`: a folder of photos, or of NumPy files, becomes a feature store."""

import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from fairseq_s2sdm.captioning.arrays import ARRAY_SUFFIXES, checked, read_regions
from fairseq_s2sdm.captioning.backbone import Backbone
from fairseq_s2sdm.captioning.photos import PHOTO_SUFFIXES, open_photo
from fairseq_s2sdm.captioning.store import SETTINGS_FILE, FeatureSettings, FeatureStore
from fairseq_s2sdm.captioning.store_writer import appending, create_store
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.files import require_vacant

logger = logging.getLogger(__name__)

BATCH = 16
READERS = 4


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
        with tqdm(total=len(files), initial=done, unit=" images", mininterval=1) as progress:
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
        return _readable(files, lambda file: read_regions(file, width))
    pixels = _readable(files, lambda file: backbone.pixels(open_photo(file)))
    grids = backbone.regions(list(pixels.values())) if pixels else ()
    return {file: checked(grid, file) for file, grid in zip(pixels, grids, strict=True)}


def _readable(files: Sequence[Path], read: Callable[[Path], np.ndarray]) -> dict[Path, np.ndarray]:
    with ThreadPoolExecutor(READERS) as readers:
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
