"""Puts a run's checkpoints in order after a kill."""

import shutil
import zipfile
from pathlib import Path

from fairseq_s2sdm.experiments.runs import BEST, LAST
from fairseq_s2sdm.inference.checkpoint_file import load_state


def repair_checkpoints(folder: Path) -> None:
    """fairseq saves one file atomically, then copies it to its other names, which a kill can cut.

    So the newest whole file is the one that was being copied.
    """
    checkpoints = sorted(folder.glob("checkpoint*.pt"), key=lambda path: path.stat().st_mtime_ns)
    whole = [path for path in checkpoints if zipfile.is_zipfile(path)]
    for path in checkpoints:
        if path in whole:
            continue
        if whole and path.name in (BEST, LAST):
            shutil.copyfile(whole[-1], path)
        else:
            path.unlink()


def updates_in(checkpoint: Path) -> int:
    if not checkpoint.exists():
        return 0
    return int(load_state(checkpoint)["optimizer_history"][-1]["num_updates"])


def remove_spare_checkpoints(folder: Path) -> None:
    for path in [*folder.glob("checkpoint_*_*.pt"), *folder.glob("*.pt.tmp")]:
        path.unlink()
