"""Keeps a model with the dictionaries that it was trained on.

Two corpora prepared apart often get dictionaries of the same size. fairseq then loads one's
embeddings for the other's words without complaint, because a checkpoint holds the sizes alone.
Ours also hold a hash of each dictionary, as strings in the task's state, which any fairseq loads.
"""

import functools
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fairseq import checkpoint_utils, utils
from fairseq.data import Dictionary
from fairseq.trainer import Trainer

from fairseq_s2sdm.models.embeddings import grown_to_fit
from fairseq_s2sdm.text.binarized import load_dictionary
from fairseq_s2sdm.text.settings import FolderSettings
from s2sdm.errors import UserError, refuse_newer_format
from s2sdm.protocols import SIDES
from s2sdm.vocabulary import dictionary_hash

RECORD, FORMAT_VERSION = "s2sdm_dictionaries", 1
MODEL_FILE = "model.pt"


def record_of(data: Any) -> dict[str, Any]:
    """`data` is a task or a data folder. Images have no dictionary."""
    sides = {side: getattr(data, f"{side}_dictionary", None) for side in SIDES}
    hashes = {side: dictionary_hash(each) for side, each in sides.items() if each is not None}
    return {"format_version": FORMAT_VERSION, **hashes}


def stored_record(file: Path, state: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint's record, or what stands in for it in one of release 0.1.0. Else empty."""
    task_state, criterion = state.get("task_state") or {}, state.get("criterion") or {}
    if RECORD in task_state:
        return task_state[RECORD]
    if "words" in task_state:  # a captioner
        dictionary = Dictionary()
        for word in task_state["words"]:
            dictionary.add_symbol(word)
        return {"target": dictionary_hash(dictionary)}
    if criterion.get("s2sdm_format_version") in (1, 2):  # augmenters
        return {side: criterion[side]["dictionary"] for side in SIDES}
    if file.name == MODEL_FILE and (settings := FolderSettings.load(file.parent)):
        languages = {side: getattr(settings, side).language for side in SIDES}
        return {s: dictionary_hash(load_dictionary(file.parent, languages[s])) for s in SIDES}
    return {}


def require_same_dictionaries(
    checkpoint: Path | str, stored: dict[str, Any], own: dict[str, Any], data: Path | str
) -> None:
    """`stored` is the record of `checkpoint`, and `own` that of the folder `data`."""
    refuse_newer_format(checkpoint, stored.get("format_version", 0), FORMAT_VERSION)
    for side in SIDES:
        if side in stored and side in own and stored[side] != own[side]:
            raise UserError(
                f"{checkpoint} was trained with another {side} dictionary than the one in {data}, "
                "so it would take each word for another. Use data that is binarised with the "
                "model's own dictionaries, as s2sdm prepare --like makes it."
            )


def has_grown(stored: dict[str, Any], data: Any) -> bool:
    """Whether the dictionaries of `data` are those of the record, with symbols added at the end."""
    own = record_of(data)
    return (
        stored.get("format_version", 0) <= FORMAT_VERSION
        and all(side in stored and side in own for side in SIDES)
        and any(stored[side] != own[side] for side in SIDES)
        and all(stored[s] in _hashes_of_beginnings(getattr(data, f"{s}_dictionary")) for s in SIDES)
    )


def _hashes_of_beginnings(dictionary: Dictionary) -> Iterator[str]:
    digest = hashlib.sha256()
    for symbol in dictionary.symbols:
        digest.update(symbol.encode())
        yield digest.hexdigest()
        digest.update(b"\n")


def keep_dictionaries(task: Any) -> None:
    """From now on the task's checkpoints record its dictionaries, and others' are refused."""
    if hasattr(task, "require_own_dictionaries"):
        return
    config = task.args if task.cfg is None else task.cfg
    shards = [Path(shard) for shard in utils.split_paths(config.data or "")]
    _require_shards_alike(config, shards)
    own, state_dict, load_state_dict = record_of(task), task.state_dict, task.load_state_dict

    def require_own_dictionaries(checkpoint: Path | str, stored: dict[str, Any]) -> None:
        require_same_dictionaries(checkpoint, stored, own, shards[0])

    def load_checked(state: dict[str, Any]) -> None:
        """fairseq's decoding commands call this. Its trainer does not."""
        require_own_dictionaries("the checkpoint", state.get(RECORD, {}))
        load_state_dict(state)

    task.require_own_dictionaries = require_own_dictionaries
    task.state_dict = lambda: {**state_dict(), RECORD: own}
    task.load_state_dict = load_checked
    _check_what_trainers_load()


def _require_shards_alike(config: Any, shards: list[Path]) -> None:
    """fairseq reads the ids of every shard by the first one's dictionaries."""
    languages = [getattr(config, f"{side}_lang", None) or "*" for side in SIDES]
    files = {file for language in languages for file in shards[0].glob(f"dict.{language}.txt")}
    for first in sorted(files):
        for other in filter(Path.is_file, (shard / first.name for shard in shards[1:])):
            if Dictionary.load(str(other)).symbols != Dictionary.load(str(first)).symbols:
                raise UserError(
                    f"the shards' dictionaries differ: {first} and {other}. Binarise every shard "
                    "with the first one's, by fairseq-preprocess --srcdict and --tgtdict."
                )


@functools.cache
def _check_what_trainers_load() -> None:
    """Resuming, --restore-file and --finetune-from-model all go through this one method."""
    load_checkpoint = Trainer.load_checkpoint

    @functools.wraps(load_checkpoint)
    def load_checked(
        trainer: Any, filename: str, reset_optimizer: bool = False, *args: Any, **kwargs: Any
    ) -> Any:
        read = checkpoint_utils.load_checkpoint_to_cpu

        def read_checked(path: str, *args: Any, **kwargs: Any) -> Any:
            state = read(path, *args, **kwargs)
            stored = stored_record(Path(path), state)
            if reset_optimizer and has_grown(stored, trainer.task):  # fine-tuning, not resuming
                state["model"] = grown_to_fit(state["model"], trainer.get_model())
            else:
                trainer.task.require_own_dictionaries(path, stored)
            return state

        if hasattr(trainer.task, "require_own_dictionaries"):
            checkpoint_utils.load_checkpoint_to_cpu = read_checked
        try:
            return load_checkpoint(trainer, filename, reset_optimizer, *args, **kwargs)
        finally:
            checkpoint_utils.load_checkpoint_to_cpu = read

    Trainer.load_checkpoint = load_checked
