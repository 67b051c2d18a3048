"""Gives every hypothesis of an n-best list the model's score beside its old one."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.inference.ensemble import Ensemble
from fairseq_s2sdm.inference.likelihood import log_probabilities
from fairseq_s2sdm.inference.nbest import Hypothesis, read_nbest
from fairseq_s2sdm.inference.spelling import subwords_and_text
from fairseq_s2sdm.text.references import read_references
from fairseq_s2sdm.text.text import read_lines

logger = logging.getLogger(__name__)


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
        unit, lenpen = (math.log(2), 1.0) if first.from_fairseq else (1.0, 0.0)
        lengths = np.array([len(target.split()) + 1 for target in targets])
        divisor = unit * lengths ** (lenpen if self.lenpen is None else self.lenpen)
        return ScoredList(first.sentence, hypotheses, texts, nats / divisor)


def _require_fit(subwords: str, limit: int, path: Path, line: int) -> None:
    if (length := len(subwords.split())) > limit:
        raise UserError(f"{path}, line {line}, has {length:,} subwords. The model takes {limit:,}.")
