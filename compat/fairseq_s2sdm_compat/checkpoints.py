"""Repairs to the way fairseq loads and saves checkpoints."""

import argparse
import functools
from pathlib import Path
from typing import Any


def allow_checkpoint_contents() -> None:
    """Since torch 2.6, `torch.load` builds listed types only. List the inert ones fairseq saves.

    Those are its flags, the arrays and scalars of `--eval-bleu`, and the meters that releases
    before 0.10 saved.
    """
    import numpy
    import torch
    from fairseq.logging import meters

    if torch.__version__ < "2.6":
        return
    allowed: list[Any] = [argparse.Namespace, numpy.ndarray, numpy.dtype]
    allowed += [type(numpy.dtype(name)) for name in ("int32", "int64", "float32", "float64")]
    for example in (numpy.zeros(0), numpy.float64(0)):
        rebuild: Any = example.__reduce__()[0]
        # numpy 2 renamed the module, and a checkpoint may come from either version.
        allowed += [
            (rebuild, f"numpy.{core}.multiarray.{rebuild.__name__}") for core in ("core", "_core")
        ]
    for meter in (meters.AverageMeter, meters.TimeMeter, meters.StopwatchMeter):
        allowed.append((meter, f"fairseq.meters.{meter.__name__}"))
    torch.serialization.add_safe_globals(allowed)


def supply_missing_criterion_state() -> None:
    """Old checkpoints have no `criterion` key, which the trainer reads for our criterion."""
    from fairseq import checkpoint_utils

    upgrade = checkpoint_utils._upgrade_state_dict
    checkpoint_utils._upgrade_state_dict = lambda state: {"criterion": None, **upgrade(state)}


def copy_checkpoints_whole() -> None:
    """fairseq saves one file, then copies it over checkpoint_best.pt and checkpoint_last.pt.

    A kill or a full disk during that copy would destroy the checkpoint that a run resumes from.
    """
    from fairseq.file_io import PathManager

    copy = PathManager.copy

    @functools.wraps(copy)
    def copy_then_rename(src_path: str, dst_path: str, overwrite: bool = False) -> bool:
        if not overwrite or not PathManager.supports_rename(dst_path):
            return copy(src_path, dst_path, overwrite)
        partial = Path(f"{dst_path}.tmp")  # fairseq's own name, which its next save reuses
        try:
            return bool(copy(src_path, str(partial), overwrite) and partial.replace(dst_path))
        finally:
            partial.unlink(missing_ok=True)

    PathManager.copy = staticmethod(copy_then_rename)
