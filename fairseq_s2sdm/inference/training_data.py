"""Finding the folder that a checkpoint was trained on, since it holds no dictionaries itself."""

from pathlib import Path

from fairseq.utils import split_paths
from omegaconf import DictConfig

from fairseq_s2sdm.data.options import TextOptions
from fairseq_s2sdm.data.settings import SETTINGS_FILE
from fairseq_s2sdm.errors import UserError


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


def _working_folder(file: Path, save_dir: str) -> Path:
    """Where `fairseq-train` ran, if a relative --save-dir shows it."""
    folder, steps = file.resolve().parent, Path(save_dir).parts
    if Path(save_dir).is_absolute() or not steps or folder.parts[-len(steps) :] != steps:
        return Path()
    return folder.parents[len(steps) - 1]
