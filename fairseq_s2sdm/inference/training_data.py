"""Finding the folder that a checkpoint was trained on, since it holds no dictionaries itself."""

from pathlib import Path
from typing import Any

from fairseq.utils import split_paths
from omegaconf import DictConfig

from fairseq_s2sdm.augmenters.storage import dictionary_hash, holds_augmenters
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.inference.checkpoint_file import MODEL_FILE
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.options import TextOptions
from fairseq_s2sdm.text.settings import SETTINGS_FILE

SIDES = ("source", "target")


def find_data(file: Path, recorded: str | None, config: DictConfig, options: TextOptions) -> Path:
    if (file.parent / SETTINGS_FILE).is_file():
        return file.parent
    # Dictionaries beside the weights do not show the direction, and a checkpoint may not either.
    candidates = [file.parent] if options.target_lang else []
    if recorded:
        first_shard = Path(split_paths(recorded)[0])
        candidates += [_working_folder(file, config.checkpoint.save_dir) / first_shard, first_shard]
    for folder in [*candidates, file.parent]:
        if any(folder.glob(f"dict.{options.target_lang or '*'}.txt")):
            return folder
    raise UserError(
        f"{file} was trained on {recorded}, and its dictionaries are not there now. "
        "Name their folder with --data DIR."
    )


def require_own_dictionaries(file: Path, state: dict[str, Any], data: DataFolder) -> None:
    """Another dictionary of the same size would load, and give nonsense.

    A model folder or our criterion's state shows it. A stock checkpoint records only the size.
    """
    hashes = {}
    if holds_augmenters(criterion := state.get("criterion", {})):
        hashes = {side: criterion[side]["dictionary"] for side in SIDES}
    elif file.name == MODEL_FILE and (file.parent / SETTINGS_FILE).is_file():
        own = DataFolder.open(file.parent)
        hashes = {side: dictionary_hash(getattr(own, f"{side}_dictionary")) for side in SIDES}
    for side, expected in hashes.items():
        if dictionary_hash(getattr(data, f"{side}_dictionary")) != expected:
            raise UserError(
                f"{file} was trained with another {side} dictionary than the one in {data.path}. "
                "Name the folder it was trained on with --data."
            )


def _working_folder(file: Path, save_dir: str) -> Path:
    """Where `fairseq-train` ran, if a relative --save-dir shows it."""
    folder, steps = file.resolve().parent, Path(save_dir).parts
    if Path(save_dir).is_absolute() or not steps or folder.parts[-len(steps) :] != steps:
        return Path()
    return folder.parents[len(steps) - 1]
