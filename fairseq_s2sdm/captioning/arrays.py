"""Features that a user already has, in a .npz or .npy file for each image."""

from pathlib import Path

import numpy as np

from fairseq_s2sdm.captioning.store import DTYPE
from fairseq_s2sdm.errors import UserError

ARRAY_SUFFIXES = (".npz", ".npy")
FEWEST_CHANNELS = 64  # no grid has this many rows
MOST_NUMBERS = 2**25  # a 14×14 grid of width 2,048 has 401,408


def read_regions(path: Path, width: int | None = None) -> np.ndarray:
    """A grid, boxes or one vector, with the channels last, as (regions, width)."""
    try:
        array = _load(path)
    except (UserError, PermissionError):
        raise
    except Exception as error:  # a cut or foreign file fails anywhere in zipfile or numpy
        raise UserError(f"{path} is not a whole NumPy file of numbers ({error})") from None
    if array.dtype.kind not in "fiu" or array.ndim == 0 or not 0 < array.size <= MOST_NUMBERS:
        raise UserError(
            f"{path} holds {array.dtype} of shape {array.shape}, and must hold from 1 to "
            f"{MOST_NUMBERS:,} numbers"
        )
    while array.ndim > 3 and len(array) == 1:
        array = array[0]
    if array.ndim > 3 or (array.ndim == 3 and len(array) >= max(FEWEST_CHANNELS, *array.shape)):
        raise UserError(f"{path} has shape {array.shape}: save one image, with the channels last")
    if width not in (None, array.shape[-1]):
        raise UserError(f"{path} has features of width {array.shape[-1]}, and not {width}")
    return checked(np.array(array).reshape(-1, array.shape[-1]), path)


def checked(regions: np.ndarray, path: Path) -> np.ndarray:
    if not np.abs(regions).max() <= np.finfo(DTYPE).max:
        raise UserError(f"{path} gives features that are not finite in half precision")
    return regions


def _load(path: Path) -> np.ndarray:
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return loaded
    with loaded:
        if "feat" not in loaded.files and len(loaded.files) != 1:
            raise UserError(f"{path} holds {', '.join(loaded.files)}, and no array named feat")
        if any(member.file_size > 9 * MOST_NUMBERS for member in loaded.zip.infolist()):
            raise UserError(f"{path} is over the limit of {MOST_NUMBERS:,} numbers")
        return loaded["feat" if "feat" in loaded.files else loaded.files[0]]
