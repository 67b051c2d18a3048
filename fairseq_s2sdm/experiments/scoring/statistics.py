"""Whether a gap in score is more than the choice of test sentences and of seeds would give."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import mpmath
import numpy as np

RESAMPLES = 1000
SEED = 12345  # sacreBLEU's, so that these are the resamples of its --paired-bs
TIE = 0.005  # scores are shown to two decimals

Score = Callable[[np.ndarray], float]  # from the statistics of some sentences


def resampled_scores(score: Score, statistics: np.ndarray) -> np.ndarray:
    """The score on each resample of the test set. Every system gets the same resamples."""
    generator, size = np.random.default_rng(SEED), len(statistics)
    return np.array([score(statistics[generator.choice(size, size)]) for _ in range(RESAMPLES)])


@dataclass(frozen=True)
class Gap:
    points: float  # the method's mean over seeds, less the baseline's
    interval: tuple[float, float]  # 95%, over resamples of the test sentences
    p_sentences: float
    p_seeds: float | None  # None unless both sides have two seeds or more


def gap_between(score: Score, method: Sequence[np.ndarray], baseline: Sequence[np.ndarray]) -> Gap:
    """Each side is the sentence statistics of its seeds.

    sacreBLEU's `PairedTest` takes one output a side, ignores the direction, and gives identical
    outputs p = 0.001. So we take the signed difference of the means, on its resamples.
    """
    ours, theirs = ([score(seed) for seed in side] for side in (method, baseline))
    observed = float(np.mean(ours) - np.mean(theirs))
    resampled = np.subtract(
        *(
            np.mean([resampled_scores(score, seed) for seed in side], 0)
            for side in (method, baseline)
        )
    )
    as_extreme = int(np.sum(np.abs(resampled - observed) >= abs(observed)))
    low, high = np.percentile(resampled, [2.5, 97.5]).tolist()
    p_sentences = 1.0 if abs(observed) < TIE else (as_extreme + 1) / (RESAMPLES + 1)
    return Gap(observed, (low, high), p_sentences, welch_p(ours, theirs))


def welch_p(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Two-sided p of Welch's t-test."""
    if min(len(first), len(second)) < 2:
        return None
    difference = float(np.mean(first) - np.mean(second))
    a, b = (float(np.var(side, ddof=1)) / len(side) for side in (first, second))
    if a + b == 0:
        return float(abs(difference) < TIE)
    freedom = (a + b) ** 2 / (a**2 / (len(first) - 1) + b**2 / (len(second) - 1))
    t_squared = difference**2 / (a + b)
    return float(mpmath.betainc(freedom / 2, 0.5, 0, freedom / (freedom + t_squared), True))


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrects for testing several methods at once, one of which may look ahead by luck."""
    adjusted, floor = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values)):
        floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = floor
    return adjusted
