"""Scores of translations as sacreBLEU gives them, and the paired bootstrap between two systems.

metrics = translation_metrics("en")
metrics["chrf++"].corpus_score(hypotheses, references)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import fmean
from typing import Protocol

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.languages import CHINESE, WRITTEN_WITHOUT_SPACES, base_language
from fairseq_s2sdm.text.text import ZERO_WIDTH_SPACE

NAMES = {"chrf++": "chrF++", "bleu": "BLEU", "chrf": "chrF", "exact": "Exact match"}
DEFAULT_METRIC = "chrf++"
RESAMPLES = 1000
SEED = 12345  # sacreBLEU's, so that these are the resamples of its --paired-bs
TIE = 0.005  # scores are shown to two decimals

References = Sequence[Sequence[str]]  # one or more for each sentence
Score = Callable[[np.ndarray], float]  # from the statistics of some sentences


class Metric(Protocol):
    """From 0 to 100, and higher is better."""

    def statistics(self, hypotheses: Sequence[str], references: References) -> np.ndarray:
        """(sentences, counts). Rows can be chosen, repeated or summed before `score`."""

    def score(self, statistics: np.ndarray) -> float: ...

    def signature(self, references: References) -> str: ...

    def corpus_score(self, hypotheses: Sequence[str], references: References) -> float:
        return self.score(self.statistics(hypotheses, references))


@dataclass(frozen=True)
class SacreMetric(Metric):
    """sacreBLEU has no public way to a sentence's chrF counts, so this goes as its own tests do."""

    metric: BLEU | CHRF

    def statistics(self, hypotheses: Sequence[str], references: References) -> np.ndarray:
        if len(hypotheses) != len(references):
            raise ValueError(f"{len(hypotheses)} hypotheses for {len(references)} references")
        # sacreBLEU takes a list for each reference, with None where a sentence has fewer.
        streams = list(zip_longest(*(map(_visible, own) for own in references)))
        hypotheses = list(map(_visible, hypotheses))
        return np.array(self.metric._extract_corpus_statistics(hypotheses, streams))

    def score(self, statistics: np.ndarray) -> float:
        return self.metric._compute_score_from_stats(statistics.sum(axis=0).tolist()).score

    def signature(self, references: References) -> str:
        counts = set(map(len, references))
        self.metric.num_refs = counts.pop() if len(counts) == 1 else -1
        return str(self.metric.get_signature())


@dataclass(frozen=True)
class ExactMatch(Metric):
    """The share of lines that equal one of their references, apart from the width of spaces."""

    lowercase: bool = False

    def statistics(self, hypotheses: Sequence[str], references: References) -> np.ndarray:
        pairs = zip(hypotheses, references, strict=True)
        return np.array([[self._words(line) in map(self._words, own), 1] for line, own in pairs])

    def score(self, statistics: np.ndarray) -> float:
        right, lines = statistics.sum(axis=0).tolist()
        return 100 * right / lines

    def signature(self, references: References) -> str:
        return f"case:{'lc' if self.lowercase else 'mixed'}"

    def _words(self, line: str) -> list[str]:
        return _visible(line.lower() if self.lowercase else line).split()


def _visible(line: str) -> str:
    """Writers of Khmer may or may not mark the ends of words, and a reader sees no difference."""
    return line.replace(ZERO_WIDTH_SPACE, "")


def translation_metrics(
    target_lang: str, *, lowercase: bool = False, tokenised: bool = False
) -> dict[str, Metric]:
    """Under the keys of `NAMES`. With `tokenised`, BLEU takes the words as they stand."""
    tokenizer = "none" if tokenised else bleu_tokenizer(target_lang)
    return {
        "chrf++": SacreMetric(CHRF(word_order=2, lowercase=lowercase)),
        "bleu": SacreMetric(BLEU(tokenize=tokenizer, lowercase=lowercase, force=True)),
        "chrf": SacreMetric(CHRF(lowercase=lowercase)),
        "exact": ExactMatch(lowercase),
    }


def metrics_for(data: DataFolder) -> dict[str, Metric]:
    """For `data.all_references` and the output of `data.target_pipeline.decode`."""
    tokenised = data.target_pipeline.settings.tokenizer == "space"
    return translation_metrics(data.target_lang, lowercase=data.lowercased, tokenised=tokenised)


def bleu_tokenizer(target_lang: str) -> str:
    language = base_language(target_lang)
    if language in CHINESE:
        return "zh"
    if language == "ko":
        return "ko-mecab"
    # sacreBLEU's choice for Japanese needs MeCab and its dictionary.
    return "char" if language in WRITTEN_WITHOUT_SPACES else "13a"


@dataclass(frozen=True)
class Bootstrap:
    points: float  # the system's score less the baseline's
    interval: tuple[float, float]  # 95%, over resamples of the sentences
    p: float  # two-sided


def paired_bootstrap(
    score: Score, system: Sequence[np.ndarray], baseline: Sequence[np.ndarray]
) -> Bootstrap:
    """Each side is the statistics of one output, or of several whose scores are averaged.

    sacreBLEU's `PairedTest` takes one output a side, ignores the direction, and gives identical
    outputs p = 0.001. So we take the signed difference of the means, on its resamples.
    """
    observed = fmean(map(score, system)) - fmean(map(score, baseline))
    ours, theirs = ([resampled_scores(score, one) for one in side] for side in (system, baseline))
    resampled = np.mean(ours, axis=0) - np.mean(theirs, axis=0)
    as_extreme = int(np.sum(np.abs(resampled - observed) >= abs(observed)))
    low, high = np.percentile(resampled, [2.5, 97.5]).tolist()
    p = 1.0 if abs(observed) < TIE else (as_extreme + 1) / (RESAMPLES + 1)
    return Bootstrap(observed, (low, high), p)


def resampled_scores(score: Score, statistics: np.ndarray) -> np.ndarray:
    """The score on each resample of the sentences. Every system gets the same resamples."""
    generator, size = np.random.default_rng(SEED), len(statistics)
    return np.array([score(statistics[generator.choice(size, size)]) for _ in range(RESAMPLES)])
