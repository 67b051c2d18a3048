"""Whether a gap is more than test sentences and seeds would give, said in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairseq_s2sdm.metrics.translation import TIE, Score, paired_bootstrap
from fairseq_s2sdm.training.datasets.base import Measure
from fairseq_s2sdm.training.methods import BASELINE

LEVEL = 0.05

Outcome = Literal[
    "ahead", "behind", "ahead on one seed", "behind on one seed", "not separated", "tied"
]


@dataclass(frozen=True)
class Gap:
    points: float  # the method's mean over seeds, less the baseline's
    interval: tuple[float, float]  # 95%, over resamples of the test sentences
    p_sentences: float
    p_seeds: float | None  # None unless both sides have two seeds or more


def gap_between(score: Score, method: Sequence[np.ndarray], baseline: Sequence[np.ndarray]) -> Gap:
    """Each side is the sentence statistics of its seeds."""
    sentences = paired_bootstrap(score, method, baseline)
    p_seeds = welch_p(*([score(seed) for seed in side] for side in (method, baseline)))
    return Gap(sentences.points, sentences.interval, sentences.p, p_seeds)


def welch_p(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Two-sided p of Welch's t-test."""
    from scipy import stats  # slow to import, and only a report needs it

    if min(len(first), len(second)) < 2:
        return None
    if np.ptp(first) == np.ptp(second) == 0:  # the test would divide by zero
        return float(abs(first[0] - second[0]) < TIE)
    summaries = [(np.mean(side), np.std(side, ddof=1), len(side)) for side in (first, second)]
    return float(stats.ttest_ind_from_stats(*summaries[0], *summaries[1], equal_var=False).pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrects for testing several methods at once, one of which may look ahead by luck."""
    adjusted, floor = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values)):
        floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = floor
    return adjusted


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    p: float  # the larger of the gap's two, corrected for the number of methods
    sentence: str


def judge(gaps: dict[str, Gap], measure: Measure) -> dict[str, Verdict]:
    """A method is separated from the baseline only if its gap passes both tests."""
    corrected = holm([max(gap.p_sentences, gap.p_seeds or 0) for gap in gaps.values()])
    return {
        name: _verdict(name, gap, p, measure)
        for (name, gap), p in zip(gaps.items(), corrected, strict=True)
    }


def _verdict(name: str, gap: Gap, p: float, measure: Measure) -> Verdict:
    if abs(gap.points) < TIE:
        return Verdict("tied", p, f"{name} and {BASELINE} have the same {measure.name}.")
    higher = gap.points > 0
    side = "above" if higher else "below"
    fact = f"{name} scores {abs(gap.points):.2f} {measure.name} {side} {BASELINE}"
    if p >= LEVEL:
        if gap.p_sentences >= LEVEL:
            reason = f"another choice of test {measure.items} could give such a gap"
        elif (gap.p_seeds or 0) >= LEVEL:
            reason = "another choice of seeds could give such a gap"
        else:
            reason = "among this many methods, luck could give one such a gap"
        sentence = f"{fact}, but the evidence does not separate them: {reason}."
        return Verdict("not separated", p, sentence)
    if gap.p_seeds is None:
        sentence = (
            f"{fact}, more than the choice of test {measure.items} explains."
            " One seed cannot show that this is due to the method."
        )
        return Verdict("ahead on one seed" if higher else "behind on one seed", p, sentence)
    sentence = f"{fact}, more than the choice of test {measure.items} and of seeds explains."
    return Verdict("ahead" if higher else "behind", p, sentence)


def headline(verdicts: dict[str, Verdict]) -> str:
    if not verdicts:
        return f"No verdict: that needs finished runs of {BASELINE} and of another method."
    names: dict[Outcome, list[str]] = {}
    for name, verdict in verdicts.items():
        names.setdefault(
            "not separated" if verdict.outcome == "tied" else verdict.outcome, []
        ).append(name)
    sentences = []
    claims: dict[Outcome, str] = {
        "ahead": f"ahead of {BASELINE}",
        "ahead on one seed": f"ahead of {BASELINE}, on one seed only",
        "behind": f"behind {BASELINE}",
        "behind on one seed": f"behind {BASELINE}, on one seed only",
    }
    for outcome, claim in claims.items():
        if group := names.get(outcome):
            sentences.append(f"{_listed(group, 'and')} {'are' if group[1:] else 'is'} {claim}.")
    if group := names.get("not separated"):
        sentences.append(f"The evidence does not separate {_listed(group, 'or')} from {BASELINE}.")
    return " ".join(sentences)


def _listed(names: Sequence[str], conjunction: str) -> str:
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if names[1:] else names[0]
