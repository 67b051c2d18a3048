"""Chooses from scored lists, and measures the choice against references."""

from dataclasses import dataclass
from typing import IO

import numpy as np
from sacrebleu.metrics import BLEU

from fairseq_s2sdm.inference.scored_lists import ScoredList, ScoredLists
from fairseq_s2sdm.text.scoring import bleu_metric, bleu_of, corpus_score, sentence_statistics

WEIGHTS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Reranking:
    best: list[str]  # in the source's order
    bleu: dict[str, float]  # before, after and oracle; empty without references
    signature: str


def rerank(lists: ScoredLists, weight: float, out: IO[str] | None = None) -> Reranking:
    """`out` takes the whole reranked list."""
    metric = bleu_metric(lists.ensemble.data)
    chosen = {name: [""] * len(lists.sources) for name in ("before", "after", "oracle")}
    for scored in lists:
        if not scored.texts:
            continue
        combined = scored.combined(weight)
        order = np.argsort(-combined, kind="stable")
        chosen["before"][scored.sentence] = scored.texts[0]
        chosen["after"][scored.sentence] = scored.texts[order[0]]
        if lists.references:
            chosen["oracle"][scored.sentence] = _nearest(metric, scored, lists)
        if out:
            out.writelines(_moses_line(scored, index, combined[index]) for index in order)
    if not lists.references:
        return Reranking(chosen["after"], {}, "")
    bleu = {n: corpus_score(metric, lines, lists.references).score for n, lines in chosen.items()}
    return Reranking(chosen["after"], bleu, str(metric.get_signature()))


def tune_weight(lists: ScoredLists) -> tuple[float, float]:
    """The weight with the best BLEU, and that BLEU. Of equals, the one nearest to a half."""
    metric = bleu_metric(lists.ensemble.data)
    totals = np.zeros((len(WEIGHTS), 2 + 2 * metric.max_ngram_order), int)
    for scored in lists:
        texts = scored.texts or [""]
        winners = scored.combined(WEIGHTS[:, None]).argmax(axis=1) if scored.texts else [0]
        distinct, which = np.unique(winners, return_inverse=True)
        references = [lists.references[scored.sentence]] * len(distinct)
        totals += sentence_statistics(metric, [texts[i] for i in distinct], references)[which]
    scores = [bleu_of(metric, row[None]) for row in totals]
    best = max(range(len(WEIGHTS)), key=lambda i: (scores[i], -abs(WEIGHTS[i] - 0.5)))
    return round(float(WEIGHTS[best]), 2), scores[best]


def _nearest(metric: BLEU, scored: ScoredList, lists: ScoredLists) -> str:
    """By BLEU with one added to each count, which ranks texts that match no 4-gram too."""
    texts = list(dict.fromkeys(scored.texts))
    rows = sentence_statistics(metric, texts, [lists.references[scored.sentence]] * len(texts))
    rows[:, 2:] += 1
    return texts[int(np.argmax([bleu_of(metric, row[None]) for row in rows]))]


def _moses_line(scored: ScoredList, index: int, combined: float) -> str:
    hypothesis = scored.hypotheses[index]
    features = f"{hypothesis.features} s2sdm= {scored.model_scores[index]:.6f}".strip()
    text = hypothesis.text.replace("|||", "&#124;" * 3)
    return f"{scored.sentence} ||| {text} ||| {features} ||| {combined:.6f}\n"
