"""The repairs themselves. They change objects in memory, never fairseq's files."""

import copy
import functools
import importlib
import importlib.util
import logging
import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from fairseq_s2sdm_compat import checkpoints, importing, resuming, saving, unknown_words

PLUGIN = "fairseq_s2sdm"


def with_repairs(execute: Callable[[ModuleType], None]) -> Callable[[ModuleType], None]:
    def execute_repaired(module: ModuleType) -> None:
        if module.__name__ == "fairseq_cli.hydra_train":
            # It imports hydra first, and hydra only imports inside our repair. The other commands
            # keep their order: fairseq-train must point logging at standard output before this.
            importlib.import_module("fairseq")
            # hydra's shortening of a traceback itself fails from Python 3.10 on.
            os.environ.setdefault("HYDRA_FULL_ERROR", "1")
            execute(module)
            return
        if module.__name__ == "fairseq_cli.train":
            execute(module)
            saving.score_empty_translations(module)
            return
        if module.__name__ != "fairseq":
            execute(module)
            unknown_words.repair_replace_unk(module)
            return
        hide_tensorboard_advice()
        importing.supply_find_module()
        importing.supply_typing_io()
        importing.supply_jit_script()
        with importing.hashable_config_classes():
            execute(module)
        checkpoints.allow_checkpoint_contents()
        checkpoints.upgrade_old_checkpoints()
        checkpoints.copy_checkpoints_whole()
        saving.keep_interval_checkpoints_at_epoch_ends()
        saving.find_best_checkpoints_by_chrf()
        resuming.broadcast_any_object()
        resuming.start_moving_average_from_model()
        copy_only_assigned_settings()
        read_plain_settings_directly()
        turn_off_encoder_fast_path()
        keep_bart_task_arguments()
        find_installed_plugin()

    return execute_repaired


def hide_tensorboard_advice() -> None:
    """Every import of fairseq asks the user to install tensorboardX, for speech synthesis."""
    logging.getLogger("fairseq.tasks.text_to_speech").addFilter(
        lambda record: "install tensorboardX" not in record.getMessage()
    )


def copy_only_assigned_settings() -> None:
    """To assign a node, omegaconf 2.0 copies its whole tree, and then drops all but the node.

    That takes about a second each time that fairseq reads a set of flags.
    """
    from omegaconf import __version__, basecontainer

    def copy_without_parent(node: Any) -> Any:
        parent = node._get_parent()
        return copy.deepcopy(node, {id(parent): parent})

    if __version__.startswith("2.0."):  # where that module copies nothing else
        vars(basecontainer)["copy"] = SimpleNamespace(deepcopy=copy_without_parent)


def read_plain_settings_directly() -> None:
    """omegaconf 2.0 takes 20 µs to read a setting, and an update reads over a hundred.

    Only a string can be missing or an interpolation, so nothing else needs its checks.
    """
    from omegaconf import DictConfig, ValueNode, __version__

    resolve = DictConfig.__getattr__

    def read(config: Any, key: str) -> Any:
        content = vars(config).get("_content")
        node = content.get(key) if isinstance(content, dict) else None
        if isinstance(node, ValueNode) and not isinstance(node._value(), str):
            return node._value()
        if isinstance(node, DictConfig) and isinstance(vars(node)["_content"], dict):
            return node
        return resolve(config, key)

    if __version__.startswith("2.0."):
        setattr(DictConfig, "__getattr__", read)  # noqa: B010


def turn_off_encoder_fast_path() -> None:
    """A freshly loaded transformer calls a private torch kernel whose arguments have changed."""
    from fairseq.modules.transformer_layer import TransformerEncoderLayerBase

    initialise = TransformerEncoderLayerBase.__init__

    @functools.wraps(initialise)
    def initialise_without_fast_path(layer: Any, *args: Any, **kwargs: Any) -> None:
        initialise(layer, *args, **kwargs)
        layer.can_use_fastpath = False

    TransformerEncoderLayerBase.__init__ = initialise_without_fast_path


def keep_bart_task_arguments() -> None:
    """`translation_from_pretrained_bart` reads `self.args`, which its parent no longer sets."""
    from fairseq.tasks.translation_from_pretrained_bart import TranslationFromPretrainedBARTTask

    initialise = TranslationFromPretrainedBARTTask.__init__

    @functools.wraps(initialise)
    def initialise_with_arguments(task: Any, args: Any, *others: Any, **kwargs: Any) -> None:
        task.args = args
        initialise(task, args, *others, **kwargs)

    TranslationFromPretrainedBARTTask.__init__ = initialise_with_arguments


def find_installed_plugin() -> None:
    """`--user-dir fairseq_s2sdm` looks only in the working folder and beside fairseq.

    That misses an editable install of either package, and clashes with an earlier import.
    """
    from fairseq import utils

    import_user_module = utils.import_user_module

    @functools.wraps(import_user_module)
    def import_plugin_by_name(args: Any) -> None:
        user_dir = getattr(args, "user_dir", None)
        if user_dir and Path(user_dir) == Path(PLUGIN) and importlib.util.find_spec(PLUGIN):
            importlib.import_module(PLUGIN)
        else:
            import_user_module(args)

    utils.import_user_module = import_plugin_by_name
