"""Starting every method from one checkpoint: the flags that rebuild its model, and its rate."""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq.models import ARCH_MODEL_REGISTRY
from omegaconf import OmegaConf

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.experiments.datasets.base import Dataset
from fairseq_s2sdm.experiments.flags import Flags
from fairseq_s2sdm.inference.checkpoint_file import task_setting


@dataclass(frozen=True)
class Start:
    flags: Flags
    updates: int  # that the checkpoint has had


def open_start(path: Path, dataset: Dataset, given: Flags) -> Start:
    """`path` is a checkpoint or a model folder."""
    file, state = dataset.starting_checkpoint(path)
    config = state["cfg"]
    flags = _model_flags(_flattened(config.model), path)
    if given.get("--arch", flags["--arch"]) != flags["--arch"]:
        raise UserError(
            f"--arch {given['--arch']} clashes with --from, whose model is a {flags['--arch']}"
        )
    if task_setting(config.task, "left_pad_source") in (False, "False"):
        flags["--left-pad-source"] = None  # a switch, which turns the default off
    if config.optimizer and task_setting(config.optimizer, "_name") == "muon":
        flags["--optimizer"] = "muon"
    flags["--lr"] = str(dataset.fine_tuning_rate(float(config.optimization.lr[0])))
    flags["--finetune-from-model"] = str(file.resolve())
    return Start(flags, int(state["optimizer_history"][-1]["num_updates"]))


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
