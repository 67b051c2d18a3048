"""What an experiment runs on: parallel text or captions, behind one interface."""

import logging
from dataclasses import replace
from pathlib import Path

from fairseq.tasks import TASK_REGISTRY
from fairseq.tasks.translation import TranslationTask

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.metrics.translation import DEFAULT_METRIC
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.settings import TextOptions
from fairseq_s2sdm.training.datasets.back_translated import BackTranslatedDataset
from fairseq_s2sdm.training.datasets.base import Dataset
from fairseq_s2sdm.training.datasets.captions import CaptionDataset
from fairseq_s2sdm.training.datasets.multilingual import MultilingualDataset, directions_in
from fairseq_s2sdm.training.datasets.text import TASK, TextDataset
from fairseq_s2sdm.training.flags import Flags
from fairseq_s2sdm.translating.language_tags import MULTILINGUAL_TASKS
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
        options, listed = options or TextOptions(), directions_in(given or {})
        if listed and not (options.source_lang or options.target_lang):
            options = replace(options, source_lang=listed[0][0], target_lang=listed[0][1])
        return TextDataset(DataFolder.open(path, options), metric or DEFAULT_METRIC)
    if options not in (None, TextOptions()):
        raise UserError(f"{path} holds captions, which take no flags of languages or subwords")
    if metric:
        raise UserError(f"{path} holds captions, which CIDEr judges: leave out --metric")
    return CaptionDataset(CaptionFolder(path))


def as_trained(dataset: Dataset, given: Flags) -> Dataset:
    """What a folder of text trains on depends on its extra text, and on the user's --task."""
    if type(dataset) is not TextDataset:
        return dataset
    data, metric, task = dataset.folder, dataset.measure.key, given.get("--task", TASK)
    if task == TASK and data.has_monolingual(data.source_lang):
        logger.warning(
            f"The text in {data.source_lang} alone is not used: it is the source language"
        )
    elif task != TASK and any(map(data.has_monolingual, (data.source_lang, data.target_lang))):
        logger.warning(f"--task {task} reads the pairs, and no monolingual text")
    if not data.trains_on_word_list:
        logger.warning(f"{data.path} has its word list apart. Prepare it again to train on that")
    if task == TASK and data.has_monolingual(data.target_lang):
        return BackTranslatedDataset(data, metric)
    if task in MULTILINGUAL_TASKS:
        return MultilingualDataset(data, metric, given)
    if not issubclass(TASK_REGISTRY.get(task, TranslationTask), TranslationTask):
        raise UserError(
            f"--task {task} needs fairseq-train itself. For several directions in one model, "
            f"use --task {MULTILINGUAL_TASKS[0]}."
        )
    return dataset
