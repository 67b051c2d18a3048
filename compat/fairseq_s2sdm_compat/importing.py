"""Repairs without which fairseq, or the old hydra that it needs, cannot be imported."""

import dataclasses
import sys
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import FileFinder
from typing import Any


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


def supply_find_module() -> None:
    """Python 3.12 removed the method by which hydra looks for its plugins."""

    def find_module(finder: FileFinder, name: str) -> Any:
        spec = finder.find_spec(name)
        return spec and spec.loader

    if not hasattr(FileFinder, "find_module"):
        setattr(FileFinder, find_module.__name__, find_module)


def supply_typing_io() -> None:
    """Python 3.13 removed `typing.io`, from which hydra's parser imports `TextIO`."""
    sys.modules.setdefault("typing.io", typing)


def supply_jit_script() -> None:
    """torch 2.16 removed this decorator. fairseq's functions run as well uncompiled."""
    import torch

    if not hasattr(torch.jit, "script"):
        vars(torch.jit)["script"] = lambda function: function
