"""The flags that rebuild a checkpoint's model, so that every method can start from it."""

import argparse
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairseq.models import ARCH_MODEL_REGISTRY
from omegaconf import OmegaConf

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.experiments.any_data import Data
from fairseq_s2sdm.experiments.flags import Flags
from fairseq_s2sdm.inference.captioner import CaptionCheckpoint
from fairseq_s2sdm.inference.checkpoint_file import task_setting
from fairseq_s2sdm.inference.checkpoints import Checkpoint

MAX_FINE_TUNING_LR = 0.001
# fairseq passes some flags to `eval`, so a checkpoint may give us only a word or plain numbers.
INERT = re.compile(r"[\w.,-]*|([\d \[\](),*+.]|True|False)*")


def fine_tuning_flags(path: Path, data: Data) -> Flags:
    """`path` is a checkpoint or a model folder."""
    checkpoint: Checkpoint | CaptionCheckpoint
    if isinstance(data, CaptionFolder):
        checkpoint = CaptionCheckpoint.open(path, data)
    else:
        checkpoint = Checkpoint.open(path, data)
    config = checkpoint.state["cfg"]
    flags = _model_flags(_flattened(config.model), path)
    if isinstance(checkpoint, Checkpoint):
        _check_dictionaries(checkpoint)
    if task_setting(config.task, "left_pad_source") in (False, "False"):
        flags["--left-pad-source"] = None  # a switch, which turns the default off
    rate = min(float(config.optimization.lr[0]) / 3, MAX_FINE_TUNING_LR)
    return flags | {"--lr": f"{rate:.2g}", "--finetune-from-model": str(checkpoint.path.resolve())}


def _check_dictionaries(checkpoint: Checkpoint) -> None:
    """Weights show only a dictionary's size. Its order is checked if the original is at hand."""
    data = checkpoint.data
    misfit = UserError(
        f"--from {checkpoint.path} was trained with other dictionaries than those of {data.path}"
    )
    try:
        checkpoint.model()
    except UserError:
        raise misfit from None
    try:
        original = Checkpoint.open(checkpoint.path).data
    except UserError:
        return
    for side in ("source_dictionary", "target_dictionary"):
        if getattr(original, side).symbols != getattr(data, side).symbols:
            raise misfit


def _model_flags(saved: dict[str, Any], path: Path) -> Flags:
    arch = saved.get("arch") or saved.get("_name")
    if arch not in ARCH_MODEL_REGISTRY:
        raise UserError(f"{path} has the unknown architecture {arch}: give its --user-dir after --")
    parser = argparse.ArgumentParser(conflict_handler="resolve")
    ARCH_MODEL_REGISTRY[arch].add_args(parser)
    # These belong to the task, but size the table of learnt positions.
    parser.add_argument("--max-source-positions")
    parser.add_argument("--max-target-positions")

    flags: Flags = {"--arch": arch}
    for action in parser._actions:
        value = saved.get(action.dest)
        # Embeddings come from the checkpoint, and the files that first gave them may be gone.
        if value is None or action.dest.endswith("_path") or str(value).startswith("${"):
            continue
        if not INERT.fullmatch(str(value)):
            raise UserError(f"{path} sets {action.dest} to {value!r}, which is not a plain value")
        if action.nargs != 0:
            flags[action.option_strings[0]] = str(value)
        elif value == action.const:
            flags[action.option_strings[0]] = None
    return flags


def _flattened(config: Any, prefix: str = "") -> dict[str, Any]:
    """`fairseq-train` saves flat flags, and `fairseq-hydra-train` groups such as `encoder`."""
    if OmegaConf.is_config(config):
        config = OmegaConf.to_container(config, resolve=False)
    flat: dict[str, Any] = {}
    for name, value in (config if isinstance(config, Mapping) else vars(config)).items():
        if isinstance(value, Mapping):
            flat |= _flattened(value, f"{prefix}{name}_")
        else:
            flat[prefix + name] = value
    return flat
