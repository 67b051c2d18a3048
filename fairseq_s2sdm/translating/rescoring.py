"""The job of `s2sdm rescore`: gives each hypothesis of an n-best list a model's score beside its
old one, chooses by the two, and measures the choice against references.
"""

import html
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from tqdm import tqdm

from fairseq_s2sdm.metrics.translation import Metric, metrics_for
from fairseq_s2sdm.text.folder import read_references
from fairseq_s2sdm.text.pipeline import TextPipeline, shows_moses
from fairseq_s2sdm.text.subwords import CONTINUED, WORD_START
from fairseq_s2sdm.text.text import read_lines
from fairseq_s2sdm.translating.ensemble import Ensemble, log_probabilities
from fairseq_s2sdm.translating.nbest import Hypothesis, read_nbest
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)
WEIGHTS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class ScoredList:
    """One sentence's hypotheses, in the order given."""

    sentence: int
    hypotheses: Sequence[Hypothesis]
    texts: Sequence[str]  # detokenised
    model_scores: np.ndarray

    def combined(self, weight: float | np.ndarray) -> np.ndarray:
        """`weight` is the model's share. A column of weights gives a row for each."""
        old = np.array([hypothesis.score for hypothesis in self.hypotheses])
        return (1 - weight) * old + weight * self.model_scores


class ScoredLists:
    """Reads and checks the files at once. Iterating scores them, a sentence at a time."""

    def __init__(
        self,
        ensemble: Ensemble,
        source: Path,
        nbest: Path,
        references: Sequence[Path] = (),
        lenpen: float | None = None,
    ) -> None:
        self.ensemble, self.source, self.nbest, self.lenpen = ensemble, source, nbest, lenpen
        self.sources = read_lines(source)
        # A pipe can be read only once, so its faults show when they are reached.
        if not nbest.exists() or nbest.is_file():
            last = max(each[0].sentence for each in read_nbest(nbest, len(self.sources)))
            while len(self.sources) > last + 1 and not self.sources[-1]:
                self.sources.pop()
        pipeline = ensemble.data.target_pipeline
        self.references = read_references(references, len(self.sources), str(source), pipeline)

    def __iter__(self) -> Iterator[ScoredList]:
        """Ends with an empty list for each sentence that had none."""
        missing = set(range(len(self.sources)))
        lists = read_nbest(self.nbest, len(self.sources))
        for each in tqdm(lists, self.nbest.name, len(missing), unit=" sentences", disable=None):
            missing.remove(each[0].sentence)
            yield self._score(each)
        if missing:
            logger.warning(
                f"{self.nbest} has no hypothesis for {len(missing):,} of {len(self.sources):,} "
                f"sentences, first for number {min(missing)}. Each gets an empty line."
            )
        yield from (ScoredList(sentence, [], [], np.zeros(0)) for sentence in sorted(missing))

    def _score(self, hypotheses: list[Hypothesis]) -> ScoredList:
        ensemble, first = self.ensemble, hypotheses[0]
        source = subwords_and_text(self.sources[first.sentence], ensemble.data.source_pipeline)[0]
        _require_fit(source, ensemble.longest_source, self.source, first.sentence + 1)
        spellings = (subwords_and_text(h.text, ensemble.data.target_pipeline) for h in hypotheses)
        targets, texts = zip(*spellings, strict=True)
        for target, hypothesis in zip(targets, hypotheses, strict=True):
            _require_fit(target, ensemble.longest_target, self.nbest, hypothesis.line)
        nats = np.array(log_probabilities(ensemble, source, targets))
        # The two scores are averaged, so ours takes the unit of theirs.
        unit, lenpen = (math.log(2), 1.0) if first.per_token else (1.0, 0.0)
        lengths = np.array([len(target.split()) + 1 for target in targets])
        divisor = unit * lengths ** (lenpen if self.lenpen is None else self.lenpen)
        return ScoredList(first.sentence, hypotheses, texts, nats / divisor)


def _require_fit(subwords: str, limit: int, path: Path, line: int) -> None:
    if (length := len(subwords.split())) > limit:
        raise UserError(f"{path}, line {line}, has {length:,} subwords. The model takes {limit:,}.")


@dataclass(frozen=True)
class Reranking:
    best: list[str]  # in the source's order
    bleu: dict[str, float]  # before, after and oracle; empty without references
    signature: str


def rerank(lists: ScoredLists, weight: float, out: IO[str] | None = None) -> Reranking:
    """`out` takes the whole reranked list."""
    metric = metrics_for(lists.ensemble.data)["bleu"]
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
    bleu = {n: metric.corpus_score(lines, lists.references) for n, lines in chosen.items()}
    return Reranking(chosen["after"], bleu, metric.signature(lists.references))


def tune_weight(lists: ScoredLists) -> tuple[float, float]:
    """The weight with the best BLEU, and that BLEU. Of equals, the one nearest to a half."""
    metric = metrics_for(lists.ensemble.data)["bleu"]
    totals = np.zeros((len(WEIGHTS), 1), int)  # it widens to the statistics
    for scored in lists:
        texts = scored.texts or [""]
        winners = scored.combined(WEIGHTS[:, None]).argmax(axis=1) if scored.texts else [0]
        distinct, which = np.unique(winners, return_inverse=True)
        references = [lists.references[scored.sentence]] * len(distinct)
        totals = totals + metric.statistics([texts[i] for i in distinct], references)[which]
    scores = [metric.score(row[None]) for row in totals]
    best = max(range(len(WEIGHTS)), key=lambda i: (scores[i], -abs(WEIGHTS[i] - 0.5)))
    return round(float(WEIGHTS[best]), 2), scores[best]


def _nearest(metric: Metric, scored: ScoredList, lists: ScoredLists) -> str:
    """By BLEU with one added to each count, which ranks texts that match no 4-gram too."""
    texts = list(dict.fromkeys(scored.texts))
    rows = metric.statistics(texts, [lists.references[scored.sentence]] * len(texts))
    rows[:, 2:] += 1
    return texts[int(np.argmax([metric.score(row[None]) for row in rows]))]


def _moses_line(scored: ScoredList, index: int, combined: float) -> str:
    hypothesis = scored.hypotheses[index]
    features = f"{hypothesis.features} s2sdm= {scored.model_scores[index]:.6f}".strip()
    text = hypothesis.text.replace("|||", "&#124;" * 3)
    return f"{scored.sentence} ||| {text} ||| {features} ||| {combined:.6f}\n"


def subwords_and_text(hypothesis: str, pipeline: TextPipeline) -> tuple[str, str]:
    """The model needs subwords, and BLEU raw text. A hypothesis may be either, or tokenised."""
    if _is_subwords(hypothesis, pipeline):
        return hypothesis, pipeline.decode(hypothesis)
    if pipeline.settings.tokenizer in ("moses", "jieba") and shows_moses([hypothesis]):
        hypothesis = html.unescape(hypothesis.replace(" @-@ ", "-"))  # ours writes neither
    text = pipeline.detokenize(hypothesis)
    return pipeline.encode(text), text


def _is_subwords(line: str, pipeline: TextPipeline) -> bool:
    if pipeline.settings.subwords in ("sentencepiece", "parent"):
        return WORD_START in line
    if pipeline.settings.subwords == "bpe" and f"{CONTINUED} " in f"{line} ":
        return True
    return all(word in pipeline.vocabulary or word == "<unk>" for word in line.split())
