"""The job of `s2sdm analyse`: one page with BLEU by length and rarity, and a map of sentences."""

import math
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairseq_s2sdm.metrics.translation import Metric, metrics_for
from fairseq_s2sdm.models.sutskever_lstm import StateEncoder
from fairseq_s2sdm.pages.charts import Line, chart, scatter
from fairseq_s2sdm.pages.templates import template
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.languages import WRITTEN_WITHOUT_SPACES
from fairseq_s2sdm.translating.ensemble import Ensemble
from fairseq_s2sdm.translating.translator import Translator
from s2sdm.errors import UserError

FEWEST_SENTENCES, MOST_SENTENCES = 3, 500
MOST_SPELT_OUT, LABEL_WIDTH = 12, 45  # more labels would hide each other, and get numbers alone
GROUPS = 5
COUNTED_SENTENCES = 200_000  # spread evenly over a larger training set


@dataclass(frozen=True)
class Group:
    span: str  # its lowest and highest value
    sentences: int
    bleu: float


@dataclass(frozen=True)
class Breakdown:
    bleu: float
    signature: str
    groups: dict[str, list[Group]]  # by what they have in common


def break_down(translator: Translator, split: str) -> Breakdown:
    data = translator.data
    references, words = data.all_references(split), source_words(data, split)
    measures = {
        "Words in the source": [len(sentence) for sentence in words],
        "Mean frequency rank of the source's words": mean_ranks(words, data),
    }
    metric, translations = metrics_for(data)["bleu"], translator.translate_split(split)
    statistics = metric.statistics(translations, references)
    groups = {name: bleu_by(values, statistics, metric) for name, values in measures.items()}
    return Breakdown(metric.score(statistics), metric.signature(references), groups)


def map_sentences(translator: Translator, sentences: Sequence[str]) -> dict[str, Any]:
    if not FEWEST_SENTENCES <= len(sentences) <= MOST_SENTENCES:
        raise UserError(
            f"--sentences has {len(sentences):,}, and a plot takes from {FEWEST_SENTENCES} to "
            f"{MOST_SENTENCES}"
        )
    points, shares = principal_components(sentence_vectors(translator.ensemble, sentences))
    labels = [str(number) for number in range(1, len(sentences) + 1)]
    if len(sentences) <= MOST_SPELT_OUT:
        starts = (textwrap.wrap(s, LABEL_WIDTH, max_lines=1, placeholder="…") for s in sentences)
        labels = [f"{number}. {start[0]}" for number, start in zip(labels, starts, strict=True)]
    axes = [f"Component {n} ({share:.0%} of the variance)" for n, share in enumerate(shares, 1)]
    rows = list(zip(sentences, points.tolist(), strict=True))
    return {"chart": scatter(points.tolist(), labels, *axes), "rows": rows}


def render_page(
    name: str, split: str, breakdown: Breakdown | None, sentence_map: dict[str, Any] | None
) -> str:
    charts = {
        measure: chart(
            [Line(name, 1, [g.span for g in groups], [g.bleu for g in groups])], measure, "BLEU"
        )
        for measure, groups in (breakdown.groups if breakdown else {}).items()
    }
    return template(__package__, "analysis.html").render(
        name=name, split=split, breakdown=breakdown, charts=charts, sentence_map=sentence_map
    )


def bleu_by(values: Sequence[int], statistics: np.ndarray, metric: Metric) -> list[Group]:
    groups = groups_by(np.array(values)).items()
    return [Group(span, int(own.sum()), metric.score(statistics[own])) for span, own in groups]


def groups_by(values: np.ndarray) -> dict[str, np.ndarray]:
    """Masks of about equally many sentences, each under the span of its values."""
    limits = np.sort(values)[np.arange(1, GROUPS) * (len(values) - 1) // GROUPS]
    group_of, groups = np.searchsorted(limits, values), {}
    for group in np.unique(group_of):
        lowest, highest = (own := values[group_of == group]).min(), own.max()
        groups[f"{lowest}{f'–{highest}' if highest > lowest else ''}"] = group_of == group
    return groups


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


@torch.no_grad()
def sentence_vectors(ensemble: Ensemble, sentences: Sequence[str]) -> Tensor:
    """As (sentences, width), from an ensemble's first model: each has a space of its own."""
    vectors = []
    for sentence in sentences:
        subwords = ensemble.data.source_pipeline.encode(sentence)
        if len(subwords.split()) > ensemble.longest_source:
            raise UserError(f"{sentence[:40]!r}… is over {ensemble.longest_source:,} subwords")
        encoded = ensemble.encode(subwords)[0]
        if isinstance(ensemble.models[0].encoder, StateEncoder):
            vectors.append(torch.cat(encoded).flatten())  # all that the decoder is given
        else:
            vectors.append(_states(encoded).flatten(0, 1).mean(dim=0))
    return torch.stack(vectors).cpu()


def principal_components(vectors: Tensor) -> tuple[Tensor, list[float]]:
    """Coordinates as (sentences, 2), and each axis's share of the variance."""
    left, singular, _ = torch.linalg.svd((vectors - vectors.mean(dim=0)).double(), False)
    variances = singular.square()
    return (left * singular)[:, :2], (variances[:2] / variances.sum().clamp_min(1e-30)).tolist()


def _states(encoded: Any) -> Tensor:
    """Every encoder puts its states first: (time, 1, width), or (1, time, width)."""
    while not isinstance(encoded, Tensor):
        encoded = next(iter(encoded.values() if isinstance(encoded, Mapping) else encoded))
    return encoded
