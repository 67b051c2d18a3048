"""The repairs themselves. They change objects in memory, never fairseq's files."""

import argparse
import dataclasses
import functools
import importlib
import importlib.util
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

PLUGIN = "fairseq_s2sdm"


def with_repairs(execute: Callable[[ModuleType], None]) -> Callable[[ModuleType], None]:
    def execute_repaired(module: ModuleType) -> None:
        if module.__name__ == "fairseq_cli.hydra_train":
            # It imports hydra first, and hydra only imports inside our repair. The other commands
            # keep their order: fairseq-train must point logging at standard output before this.
            importlib.import_module("fairseq")
            execute(module)
            return
        hide_tensorboard_advice()
        with hashable_config_classes():
            execute(module)
        allow_checkpoint_contents()
        turn_off_encoder_fast_path()
        supply_missing_criterion_state()
        find_installed_plugin()

    return execute_repaired


def hide_tensorboard_advice() -> None:
    """Every import of fairseq asks the user to install tensorboardX, for speech synthesis."""
    logging.getLogger("fairseq.tasks.text_to_speech").addFilter(
        lambda record: "install tensorboardX" not in record.getMessage()
    )


@contextmanager
def hashable_config_classes() -> Iterator[None]:
    """Python 3.11 refuses unhashable dataclass defaults, and fairseq and hydra nest configs so.

    A `default_factory` would not do: fairseq's `hydra_init` reads each field's `.default`.
    """
    process_class = dataclasses._process_class  # type: ignore[attr-defined]

    def process_hashable(cls: type, *args: Any, **kwargs: Any) -> type:
        result = process_class(cls, *args, **kwargs)
        if result.__hash__ is None and cls.__module__.split(".")[0] in ("fairseq", "hydra"):
            result.__hash__ = object.__hash__
        return result

    dataclasses._process_class = process_hashable  # type: ignore[attr-defined]
    try:
        yield
    finally:
        dataclasses._process_class = process_class  # type: ignore[attr-defined]


def allow_checkpoint_contents() -> None:
    """Since torch 2.6, `torch.load` builds listed types only. List the inert ones fairseq saves.

    Those are its flags, the arrays and scalars of `--eval-bleu`, and the placeholder with which
    a checkpoint is sent to other ranks.
    """
    import numpy
    import torch
    from fairseq.distributed.utils import _TensorPlaceholder

    if torch.__version__ < "2.6":
        return
    allowed: list[Any] = [argparse.Namespace, _TensorPlaceholder, numpy.ndarray, numpy.dtype]
    allowed += [type(numpy.dtype(name)) for name in ("int32", "int64", "float32", "float64")]
    for example in (numpy.zeros(0), numpy.float64(0)):
        rebuild: Any = example.__reduce__()[0]
        # numpy 2 renamed the module, and a checkpoint may come from either version.
        allowed += [
            (rebuild, f"numpy.{core}.multiarray.{rebuild.__name__}") for core in ("core", "_core")
        ]
    torch.serialization.add_safe_globals(allowed)


def turn_off_encoder_fast_path() -> None:
    """A freshly loaded transformer calls a private torch kernel whose arguments have changed."""
    from fairseq.modules.transformer_layer import TransformerEncoderLayerBase

    initialise = TransformerEncoderLayerBase.__init__

    @functools.wraps(initialise)
    def initialise_without_fast_path(layer: Any, *args: Any, **kwargs: Any) -> None:
        initialise(layer, *args, **kwargs)
        layer.can_use_fastpath = False

    TransformerEncoderLayerBase.__init__ = initialise_without_fast_path


def supply_missing_criterion_state() -> None:
    """Old checkpoints have no `criterion` key, which the trainer reads for our criterion."""
    from fairseq import checkpoint_utils

    upgrade = checkpoint_utils._upgrade_state_dict
    checkpoint_utils._upgrade_state_dict = lambda state: {"criterion": None, **upgrade(state)}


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
