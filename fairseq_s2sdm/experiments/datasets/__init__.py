"""What an experiment runs on: parallel text or captions, behind one interface."""

from pathlib import Path

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.experiments.datasets.base import Dataset
from fairseq_s2sdm.experiments.datasets.captions import CaptionDataset
from fairseq_s2sdm.experiments.datasets.text import TextDataset
from fairseq_s2sdm.metrics.translation import DEFAULT_METRIC
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.settings import TextOptions


def open_dataset(
    path: Path, options: TextOptions | None = None, metric: str | None = None
) -> Dataset:
    if not CaptionFolder.is_one(path):
        return TextDataset(DataFolder.open(path, options), metric or DEFAULT_METRIC)
    if options not in (None, TextOptions()):
        raise UserError(f"{path} holds captions, which take no flags of languages or subwords")
    if metric:
        raise UserError(f"{path} holds captions, which CIDEr judges: leave out --metric")
    return CaptionDataset(CaptionFolder(path))
