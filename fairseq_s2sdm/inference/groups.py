"""BLEU on groups of sentences, by their length and by how rare their words are."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from sacrebleu.metrics import BLEU

from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.languages import WRITTEN_WITHOUT_SPACES
from fairseq_s2sdm.text.scoring import bleu_of, groups_by

COUNTED_SENTENCES = 200_000  # spread evenly over a larger training set


@dataclass(frozen=True)
class Group:
    span: str  # its lowest and highest value
    sentences: int
    bleu: float


def bleu_by(values: Sequence[int], statistics: np.ndarray, metric: BLEU) -> list[Group]:
    groups = groups_by(np.array(values)).items()
    return [Group(span, int(own.sum()), bleu_of(metric, statistics[own])) for span, own in groups]


def source_words(data: DataFolder, split: str, most: int | None = None) -> list[list[str]]:
    """As the model read them. Text that has neither spaces nor a segmenter counts in subwords."""
    ids, pipeline = data.source_ids(split), data.source_pipeline
    rows = range(0, len(ids), math.ceil(len(ids) / most) if most else 1)
    lines = (data.source_dictionary.string(ids[row]) for row in rows)
    if pipeline.language in WRITTEN_WITHOUT_SPACES and pipeline.settings.tokenizer is None:
        return [line.split() for line in lines]
    return [pipeline.segmenter.join(line).split() for line in lines]


def mean_ranks(sentences: Sequence[Sequence[str]], data: DataFolder) -> list[int]:
    """Rank 1 is the training sources' commonest word. A word that they lack comes last."""
    counts = Counter(word for row in source_words(data, "train", COUNTED_SENTENCES) for word in row)
    rank_of_count: dict[int, int] = {0: len(counts) + 1}
    for rank, count in enumerate(sorted(counts.values(), reverse=True), 1):
        rank_of_count.setdefault(count, rank)  # equally common words share a rank
    return [round(fmean([rank_of_count[counts[w]] for w in words] or [1])) for words in sentences]
