"""Going on from a model of ours or a pretrained parent: the flags that build it, and its rate."""

import argparse
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq.models import ARCH_MODEL_REGISTRY
from omegaconf import OmegaConf

from fairseq_s2sdm.models import pretrained
from fairseq_s2sdm.plugin.dictionaries import MODEL_FILE, stored_record
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.inheritance import Inheritance
from fairseq_s2sdm.text.parents import ADAPTER_SETTINGS
from fairseq_s2sdm.text.settings import SETTINGS_FILE
from fairseq_s2sdm.training.datasets.base import Dataset
from fairseq_s2sdm.training.flags import Flags, whole_number
from fairseq_s2sdm.translating.checkpoint_file import task_setting, weights_files
from fairseq_s2sdm.translating.checkpoints import Checkpoint
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.pt)")
# Adam's peak, for all weights and for adapters. T5's weights are far larger than the others'.
T5_RATES, OTHER_RATES = (0.0005, 0.001), (0.00005, 0.0005)


@dataclass(frozen=True)
class Start:
    flags: Flags
    updates: int  # that the checkpoint has had
    members: Sequence[Path] = ()  # of a model of ours. The flags name the first


def parent_name(path: Path) -> str | None:
    """How the library knows a Hugging Face folder or name. None for anything else."""
    is_ours = (path / MODEL_FILE).exists() or (path / SETTINGS_FILE).exists()
    if any((path / file).is_file() for file in ("config.json", ADAPTER_SETTINGS)) and not is_ours:
        return str(path.resolve())
    if re.fullmatch(r"\w+(-\w+)+", str(path)) and not path.exists():  # as older guides name them
        raise UserError(
            f"there is no checkpoint or model folder {path}. A Hugging Face name needs its owner, "
            "as in google-t5/t5-small."
        )
    # A slip in a local path must not be sent to the hub.
    is_name = HUB_NAME.fullmatch(path.as_posix()) and not path.parent.exists()
    return path.as_posix() if is_name else None


def inheritance_of(path: Path) -> Inheritance:
    """For `prepare --like`, which takes what `--from` does."""
    if name := parent_name(path):
        return Inheritance.of_parent(name)
    checkpoint = Checkpoint.open(path)
    if not stored_record(checkpoint.path, checkpoint.state):
        raise UserError(
            f"{path} has no record of its dictionaries, so they cannot grow. Binarise the new text "
            f"with those in {checkpoint.data.path}, by fairseq-preprocess --srcdict and --tgtdict."
        )
    return Inheritance.of_model(checkpoint.data, checkpoint.tags.languages)


def warn_of_forgotten_parent(dataset: Dataset) -> None:
    data = dataset.folder
    if isinstance(data, DataFolder) and data.source_pipeline.settings.subwords == "parent":
        logger.warning(f"{data.path} is made for a parent, but without --from the model is new")


def open_start(path: Path, dataset: Dataset, given: Flags) -> Start:
    name = parent_name(path)
    start = _open_parent(name, dataset, given) if name else _open_checkpoint(path, dataset)
    if given.get("--arch", arch := start.flags["--arch"]) != arch:
        raise UserError(f"--arch {given['--arch']} clashes with --from, whose model is a {arch}")
    if given.get("--lora-rank", rank := start.flags.get("--lora-rank", "0")) != rank:
        raise UserError(f"--lora-rank clashes with --from, whose model has a rank of {rank}")
    return start


def _open_parent(name: str, dataset: Dataset, given: Flags) -> Start:
    """Builds the model once, so that whatever is wrong with it is said before training."""
    if not isinstance(data := dataset.folder, DataFolder):
        raise UserError(f"--from {name}: a pretrained parent translates, and this data is captions")
    rank = whole_number(given, "--lora-rank") or 0
    task = dataset.build_task(pretrained.ARCH)
    task.cfg.source_lang, task.cfg.target_lang = data.source_lang, data.target_lang
    settings = argparse.Namespace(parent_model=name, lora_rank=rank)
    pretrained.base_architecture(settings)
    pretrained.PretrainedModel.build_model(settings, task)
    rates = T5_RATES if settings.parent_config["model_type"].endswith("t5") else OTHER_RATES
    flags = {"--arch": pretrained.ARCH, "--parent-model": name, "--lora-rank": rank}
    return Start({k: str(v) for k, v in (flags | {"--lr": rates[rank > 0]}).items()}, updates=0)


def _open_checkpoint(path: Path, dataset: Dataset) -> Start:
    file, state = dataset.starting_checkpoint(path)
    config = state["cfg"]
    flags = _model_flags(_flattened(config.model), path)
    if task_setting(config.task, "left_pad_source") in (False, "False"):
        flags["--left-pad-source"] = None  # a switch, which turns the default off
    if task_setting(config.task, "spare_positions"):
        flags["--spare-positions"] = None
    if config.optimizer and task_setting(config.optimizer, "_name") == "muon":
        flags["--optimizer"] = "muon"
    flags["--lr"] = str(dataset.fine_tuning_rate(float(config.optimization.lr[0])))
    flags["--finetune-from-model"] = str(file.resolve())
    members = [each.resolve() for each in weights_files(path)]
    return Start(flags, int(state["optimizer_history"][-1]["num_updates"]), members)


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
        flat[prefix + name] = value
        if isinstance(value, Mapping):
            flat |= _flattened(value, f"{prefix}{name}_")
    return flat
