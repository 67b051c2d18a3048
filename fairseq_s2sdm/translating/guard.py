"""Reads a checkpoint from anyone without running code from it. Every load goes through here.

A checkpoint has three ways to run code, and each is closed whatever torch's or fairseq's defaults:

- Its pickle can call any function. Ours builds the types of `safe_types` alone.
- fairseq passes settings to `eval` (fconv's layers, `decoder_attention`, every cut-off, xformers'
  options and more), and omegaconf resolves `${...}` in them. Forks and plugins add their own, so
  we go by the value and not by the name: fairseq sees only words and lists of numbers.
- Settings name other files, which fairseq opens, imports or loads as checkpoints. They are emptied.
"""

import pickle
import re
import tarfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from numbers import Number
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

from fairseq.models import ARCH_MODEL_REGISTRY, MODEL_REGISTRY
from fairseq_s2sdm_compat.checkpoints import safe_types
from torch import serialization

from s2sdm.errors import UserError

# A word has no brackets to call with, and a list of numbers has no names to call. A reference
# such as ${common.seed} has no resolver, and leads to another setting, which is checked too.
WORD, REFERENCE = r"\w[\w.,:+-]*", r"\$\{[\w.]+\}"
NUMBERS = r"""([\d\s\[\](){},.:+-]|\*(?!\*)|True|False|None|"\w*"|'\w*')*"""
INERT = re.compile(f"{WORD}|{REFERENCE}|{NUMBERS}")
# The endings of settings' names. The first kind is of models that are built from another's file.
OTHER_CHECKPOINT = re.compile(r"(pretrained_\w*(checkpoint|from)|w2v_path|w2v_args|parent_model)$")
FILE = re.compile(
    r"(^|_)(data|(log)?dir|path|file(name)?|bpe_codes|(sentencepiece|from)_model|continue_once"
    r"|(lang|source|target)_dict|fixed_dictionary)$"
)


def read_checkpoint(file: Path) -> dict[str, Any]:
    """As it was saved, so it can be saved again. Its settings are not yet fit for fairseq."""
    try:
        state = _unpickled(file)
    except _CouldRunCode as error:
        raise UserError(f"{file} is not loaded: it holds {error}, which could run code") from None
    except (FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:  # a cut or foreign file fails anywhere in torch
        raise not_whole(file, error) from None
    if type(state) is not dict or "model" not in state or not {"cfg", "args"} & state.keys():
        raise UserError(f"{file} is not a fairseq checkpoint: it lacks a model or its settings")
    return state


def with_inert_settings(file: Path, state: dict[str, Any]) -> dict[str, Any]:
    """Empties each setting that is not inert, and refuses if the model cannot do without it."""
    emptied: set[str] = set()

    def inert(name: str, value: Any) -> Any:
        if isinstance(value, str) and INERT.fullmatch(value) and not (value and _is_file(name)):
            return value
        emptied.add(name.removeprefix("model_"))
        return ""

    state = _with_settings(state, inert)
    for name in sorted(emptied & _model_settings(state)):
        if not name.endswith("embed_path"):  # it only initialised what the weights now replace
            danger = "would open another file" if _is_file(name) else "could run code"
            raise UserError(f"{file} is not loaded: its setting {name} {danger}")
    return state


def without_paths(state: dict[str, Any]) -> dict[str, Any]:
    """fairseq saves every flag, and with them the user's folders. These must not be shared."""

    def pathless(name: str, value: Any) -> Any:
        if isinstance(value, str) and (_is_file(name) or re.search(r"[/\\]", value)):
            return "{}" if value.startswith("{") else ""  # fairseq parses some as JSON
        return value

    return _with_settings(state, pathless)


def not_whole(file: Path, error: Exception) -> UserError:
    cause = f"{type(error).__name__}: {error}".splitlines()[0].partition(". ")[0]
    return UserError(f"{file} is not a whole fairseq checkpoint ({cause:.150})")


class _CouldRunCode(pickle.UnpicklingError):
    pass


class _Unpickler(pickle._Unpickler):
    """Python's own, since the one in C has no way to check what a pickle modifies."""

    def find_class(self, module: str, name: str) -> Any:
        if (found := safe_types().get(f"{module}.{name}")) is None:
            raise _CouldRunCode(repr(f"{module}.{name}"[:100])[1:-1])
        return found

    def load_build(self: Any) -> None:
        # An attribute of the class Namespace would act as a setting, and be in no checked object.
        if callable(self.stack[-2]):
            raise _CouldRunCode("a change to a class")
        pickle._Unpickler.dispatch[pickle.BUILD[0]](self)

    dispatch: ClassVar = {**pickle._Unpickler.dispatch, pickle.BUILD[0]: load_build}


_PICKLE: Any = SimpleNamespace(
    Unpickler=_Unpickler,
    load=lambda file, **options: _Unpickler(file, **options).load(),
)


def _unpickled(file: Path) -> Any:
    """By the two readers behind `torch.load`, which itself cannot be made to use our unpickler.

    It runs TorchScript archives, obeys environment variables, and in 1.13.0 ignores the argument.
    """
    with file.open("rb") as stream:
        if serialization._is_zipfile(stream):
            with serialization._open_zipfile_reader(stream) as archive:
                # fairseq's trainer, which may read the file after us, would run it.
                if serialization._is_torchscript_zip(archive):
                    raise _CouldRunCode("TorchScript")
                return serialization._load(archive, "cpu", _PICKLE, encoding="utf-8")
        if tarfile.is_tarfile(file):  # torch would unpack it onto the disk
            raise tarfile.TarError("it is a tar archive, so unpack it first")
        return serialization._legacy_load(stream, "cpu", _PICKLE, encoding="utf-8")


def _with_settings(state: dict[str, Any], change: Callable[[str, Any], Any]) -> dict[str, Any]:
    """`change` gets the name and value of each setting that is no number and no container.

    The containers are built anew, so that they hold nothing but what `change` has seen.
    """

    def rebuilt(name: str, value: Any) -> Any:
        if value is None or isinstance(value, Number):
            return value
        if type(value) in (list, tuple):
            return type(value)(rebuilt(name, each) for each in value)
        if type(value) is Namespace and not OTHER_CHECKPOINT.search(name):
            return Namespace(**rebuilt(name, {**vars(value)}))
        if type(value) is dict and not OTHER_CHECKPOINT.search(name):
            keys = (key for key in value if re.fullmatch(WORD, str(key)))
            return {key: rebuilt(f"{name}_{key}" if name else key, value[key]) for key in keys}
        return change(name, value)

    return state | {key: rebuilt("", state[key]) for key in ("cfg", "args") if key in state}


def _is_file(name: str) -> bool:
    return bool(FILE.search(name) or OTHER_CHECKPOINT.search(name))


def _model_settings(state: dict[str, Any]) -> set[str]:
    """The names of the architecture's own flags. Before 0.10, all flags were in `args`."""
    config = state.get("args") or state["cfg"]["model"]
    config = config if isinstance(config, dict) else vars(config)
    name = config.get("_name") or config.get("arch")
    parser = ArgumentParser(conflict_handler="resolve")
    if model := ARCH_MODEL_REGISTRY.get(name) or MODEL_REGISTRY.get(name):
        model.add_args(parser)
    return {action.dest for action in parser._actions}
