"""From the folders that `s2sdm train` is given to one dataset, with the directions to train."""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.files import require_vacant
from fairseq_s2sdm.text.directions import Direction, spelt
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.pooling import POOL_PREFIX, pool_folders
from fairseq_s2sdm.text.settings import FolderSettings, TextOptions
from fairseq_s2sdm.training.datasets.text import PARENT_HAS_ONE_DIRECTION, TASK
from fairseq_s2sdm.training.fine_tuning import inheritance_of, parent_name
from fairseq_s2sdm.training.flags import Flags, refuse
from fairseq_s2sdm.training.plan import runs_of
from fairseq_s2sdm.translating.checkpoint_file import load_state, weights_file
from fairseq_s2sdm.translating.language_tags import directions_of
from s2sdm.errors import UserError


@contextlib.contextmanager
def as_one_folder(
    paths: Sequence[Path],
    options: TextOptions,
    given: Flags,
    out: Path,
    start: Path | None,
    *,
    both_ways: bool,
) -> Iterator[tuple[Path, TextOptions, Flags]]:
    """Yields the folder to train on, and the options and flags that choose its directions.

    Several folders are pooled beside the run, for as long as there is one. So is a single folder
    that goes on from a model of several directions, whose subwords it must take.
    """
    is_pooled = len(paths) > 1 or _goes_on_with_tags(paths[0], given, start)
    if not (is_pooled or both_ways):
        yield paths[0], options, given
        return
    folders = _opened(paths, options)
    refuse(given, {"--lang-pairs": "the folders and --both-directions choose that"}, "after --")
    if start and parent_name(start):
        raise UserError(PARENT_HAS_ONE_DIRECTION)
    directions: list[Direction] = [(data.source_lang, data.target_lang) for data in folders]
    directions += [(target, source) for source, target in directions if both_ways]
    given = given | {"--lang-pairs": spelt(directions)}
    options = replace(options, source_lang=directions[0][0], target_lang=directions[0][1])
    if not is_pooled:
        yield paths[0], options, given
        return
    require_vacant(out)
    runs = runs_of(out)
    try:
        yield pool_folders(folders, inheritance_of(start) if start else None, runs), options, given
    finally:
        _clear_unless_needed(runs)


def _goes_on_with_tags(path: Path, given: Flags, start: Path | None) -> bool:
    if not start or parent_name(start) or given.get("--task", TASK) != TASK:
        return False
    is_prepared = FolderSettings.load(path) is not None
    return is_prepared and bool(directions_of(load_state(weights_file(start))["cfg"].task))


def _opened(paths: Sequence[Path], options: TextOptions) -> list[DataFolder]:
    for path in filter(CaptionFolder.is_one, paths):
        raise UserError(f"{path} holds captions, and only translations have several directions")
    if len(paths) > 1 and options.references:
        raise UserError("--references is for one folder. Give each its own sets in s2sdm prepare.")
    return [DataFolder.open(path, options) for path in paths]


def _clear_unless_needed(runs: Path) -> None:
    """A run that is left there needs its data to resume."""
    if runs.is_dir() and all(POOL_PREFIX in each.name for each in runs.iterdir()):
        shutil.rmtree(runs)
