"""Repairs to the way fairseq loads and saves checkpoints."""

import argparse
import codecs
import functools
from collections import Counter, OrderedDict
from pathlib import Path
from typing import Any


@functools.cache
def safe_types() -> dict[str, Any]:
    """All that a checkpoint may build, under the names that its pickle gives them.

    Beside tensors and containers, those are fairseq's flags, the arrays and scalars of
    `--eval-bleu`, and the meters that releases before 0.10 saved.
    """
    import numpy
    import torch
    from fairseq.logging import meters

    plain: list[Any] = [argparse.Namespace, OrderedDict, Counter, codecs.encode, set, torch.Size]
    plain += [numpy.ndarray, numpy.dtype, torch.device]
    plain += [torch._utils._rebuild_tensor_v2, torch._utils._rebuild_parameter]
    plain += [type(numpy.dtype(name)) for name in ("int32", "int64", "float32", "float64")]
    types = {f"{each.__module__}.{each.__name__}": each for each in plain}
    types["__builtin__.set"] = set  # torch writes pickles that Python 2 could read
    for example in (numpy.zeros(0), numpy.float64(0)):
        rebuild: Any = example.__reduce__()[0]
        # numpy 2 renamed the module, and a checkpoint may come from either version.
        for core in ("core", "_core"):
            types[f"numpy.{core}.multiarray.{rebuild.__name__}"] = rebuild
    for meter in (meters.AverageMeter, meters.TimeMeter, meters.StopwatchMeter):
        types[f"fairseq.meters.{meter.__name__}"] = meter
    return types


def allow_checkpoint_contents() -> None:
    """Since torch 2.6, `torch.load` builds listed types only."""
    import torch

    if torch.__version__ >= "2.6":
        torch.serialization.add_safe_globals([(each, name) for name, each in safe_types().items()])


def upgrade_old_checkpoints() -> None:
    """They may have no `criterion` key, which the trainer reads for our criterion. Those of our
    0.1.0 hold a flag that is gone, and fairseq builds no criterion from flags that it lacks."""
    from fairseq import checkpoint_utils
    from omegaconf import DictConfig, open_dict

    upgrade = checkpoint_utils._upgrade_state_dict

    @functools.wraps(upgrade)
    def upgrade_further(state: dict[str, Any]) -> dict[str, Any]:
        state = {"criterion": None, **upgrade(state)}
        flags = (state.get("cfg") or {}).get("criterion")
        if isinstance(flags, DictConfig):
            with open_dict(flags):
                flags.pop("dm_swap_fade", None)
        return state

    checkpoint_utils._upgrade_state_dict = upgrade_further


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
