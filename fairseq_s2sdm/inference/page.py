"""The job of `s2sdm analyse`: one page with BLEU by length and rarity, and a map of sentences."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.inference.groups import Group, bleu_by, mean_ranks, source_words
from fairseq_s2sdm.inference.translator import Translator
from fairseq_s2sdm.inference.vectors import principal_components, sentence_vectors
from fairseq_s2sdm.pages.charts import Line, chart, scatter
from fairseq_s2sdm.pages.templates import template
from fairseq_s2sdm.text.scoring import bleu_metric, corpus_score, sentence_statistics

FEWEST_SENTENCES, MOST_SENTENCES = 3, 500
MOST_SPELT_OUT, LABEL_WIDTH = 12, 45  # more labels would hide each other, and get numbers alone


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
    metric, translations = bleu_metric(data), translator.translate_split(split)
    statistics = sentence_statistics(metric, translations, references)
    groups = {name: bleu_by(values, statistics, metric) for name, values in measures.items()}
    bleu = corpus_score(metric, translations, references).score
    return Breakdown(bleu, str(metric.get_signature()), groups)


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
