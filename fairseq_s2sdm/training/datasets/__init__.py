"""What an experiment runs on: parallel text or captions, behind one interface."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fairseq.tasks import TASK_REGISTRY
from fairseq.tasks.translation import TranslationTask

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.metrics.translation import DEFAULT_METRIC
from fairseq_s2sdm.text.directions import parse_directions
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.settings import TextOptions
from fairseq_s2sdm.training.datasets.base import Dataset
from fairseq_s2sdm.training.datasets.captions import CaptionDataset
from fairseq_s2sdm.training.datasets.text import TASK, TextDataset
from fairseq_s2sdm.training.flags import Flags, refuse
from fairseq_s2sdm.translating.language_tags import MULTILINGUAL_TASKS, UNSUPPORTED
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)


def open_dataset(
    path: Path,
    options: TextOptions | None = None,
    metric: str | None = None,
    given: Flags | None = None,
) -> Dataset:
    """Unless `options` names a direction, it is the first of any --lang-pairs in `given`."""
    if not CaptionFolder.is_one(path):
        options, listed = (
            options or TextOptions(),
            parse_directions((given or {}).get("--lang-pairs")),
        )
        if listed and not (options.source_lang or options.target_lang):
            options = replace(options, source_lang=listed[0][0], target_lang=listed[0][1])
        return TextDataset(DataFolder.open(path, options), metric or DEFAULT_METRIC, listed)
    if options not in (None, TextOptions()):
        raise UserError(f"{path} holds captions, which take no flags of languages or subwords")
    if metric:
        raise UserError(f"{path} holds captions, which CIDEr judges: leave out --metric")
    return CaptionDataset(CaptionFolder(path))


def as_trained(dataset: Dataset, given: Flags) -> Dataset:
    """What a folder of text trains on depends on its extra text, and on the user's --task."""
    if not isinstance(dataset, TextDataset):
        return dataset
    data, task = dataset.folder, str(given.get("--task", TASK))
    listed = parse_directions(given.get("--lang-pairs"))
    if task in MULTILINGUAL_TASKS:
        reason = "s2sdm translate could not use the model. fairseq-train takes it"
        refuse(given, dict.fromkeys(UNSUPPORTED, reason), "after --")
        own = data.source_lang, data.target_lang
        listed = listed or [own, own[::-1]]
    elif not issubclass(TASK_REGISTRY.get(task, TranslationTask), TranslationTask):
        raise UserError(
            f"--task {task} needs fairseq-train itself. For several directions in one model, "
            f"leave it out or use --task {MULTILINGUAL_TASKS[0]}."
        )
    elif listed and task != TASK:
        raise UserError(f"--task {task} trains one direction: leave it out")
    trained = TextDataset(data, dataset.measure.key, listed, task, back_translates=task == TASK)
    _warn_of_unused_text(trained.folders, task)
    return trained


def _warn_of_unused_text(directions: Sequence[DataFolder], task: str) -> None:
    both_ways = {(data.target_lang, data.source_lang) for data in directions}
    warnings = []
    for data in directions:
        source, target = data.source_lang, data.target_lang
        if task == TASK and data.has_monolingual(source) and (source, target) not in both_ways:
            warnings.append(f"The text in {source} alone is not used: it is the source language")
        if task != TASK and any(map(data.has_monolingual, (source, target))):
            warnings.append(f"--task {task} reads the pairs, and no monolingual text")
        if task != TASK and data.has_synthetic:
            warnings.append(f"--task {task} reads no machine-made pairs")
        if not data.trains_on_word_list:
            warnings.append(
                f"{data.path} has its word list apart. Prepare it again to train on that"
            )
    for warning in dict.fromkeys(warnings):
        logger.warning(warning)
