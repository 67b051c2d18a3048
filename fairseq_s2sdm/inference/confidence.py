"""What may be wrong with a sentence's translation, and how far to trust it.

The confidence is a guess at the translation's chrF++, as a weighted sum of signs. Validation fits
the weights to its own model. Trouble then takes a share of it away.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

import numpy as np

from fairseq_s2sdm.inference.reading import Sentence
from fairseq_s2sdm.inference.search import Candidate, Pool
from fairseq_s2sdm.text.habits import Habits

WARNINGS = {
    "loop": "the model repeated itself, and the repeats were cut",
    "number": "the model lost or invented a number or an address, which was mended",
    "name": "the model lost a name, which was put back",
    "length": "the translation is far shorter or longer than usual",
    "unknown": "letters that the model has never seen were left as they are",
    "unfamiliar": "the source is far from the training text",
}
# What each leaves of the confidence.
TRUST = {"loop": 0.3, "number": 0.5, "name": 1.0, "length": 0.7, "unknown": 0.8, "unfamiliar": 0.6}
USUAL_LENGTHS, JUDGED_LENGTH = (0.5, 2.0), 30  # against the pairs' ratio; in characters
FAR = 0.35  # of the way from the usual share of new words to all of them
JUDGED_WORDS = 3

Signs = Mapping[str, float]
USUAL_GAUGE = {
    "base": 0.0,
    "agreement": 0.5,
    "carried": 0.3,
    "probability": 0.1,
    "length": 0.0,
    "novelty": 0.0,
}
PULL = 0.3  # of the usual gauge on a fitted one, so that a few lines move it little


def warnings_of(sentence: Sentence, candidate: Candidate | None, habits: Habits) -> list[str]:
    found = {"unknown": sentence.unknown_letters > 0}
    if candidate is not None:
        draft, expected = candidate.draft, habits.length_ratio * len(sentence.shown)
        shortest, longest = (share * expected for share in USUAL_LENGTHS)
        strange = sentence.novelty > habits.novelty + FAR * (1 - habits.novelty)
        found |= {
            "loop": draft.looped,
            "number": bool(draft.lost_numbers or draft.invented),
            "name": bool(draft.lost_names),
            "length": expected >= JUDGED_LENGTH and not shortest <= len(draft.text) <= longest,
            "unfamiliar": strange and sentence.ordinary_words >= JUDGED_WORDS,
        }
    return [name for name, is_so in found.items() if is_so]


def trust_after(warnings: Iterable[str]) -> float:
    return math.prod(TRUST[name] for name in warnings)


def confidence(pool: Pool, row: int, candidate: Candidate | None, gauge: Signs) -> float:
    if candidate is None:
        return float(not pool.sentences[row].unknown_letters)
    signs, weights = signs_of(pool, row, candidate), gauge or USUAL_GAUGE
    return min(max(sum(weights.get(name, 0) * sign for name, sign in signs.items()), 0.01), 1)


def signs_of(pool: Pool, row: int, candidate: Candidate) -> Signs:
    sentence, samples = pool.sentences[row], pool.samples[row]
    carried = sum(len(each.shown) for each in (*sentence.numbers, *sentence.names))
    return {
        "base": 1,
        "agreement": pool.likeness(row, [candidate], 1)[0] / 100,
        "carried": carried / len(sentence.shown),
        "probability": fmean(each.log_probability / (1 + each.characters) for each in samples),
        "length": math.log(len(sentence.shown)),
        "novelty": sentence.novelty,
    }


def mean_signs(sentences: Sequence[Signs], sizes: Sequence[int]) -> Signs:
    names = USUAL_GAUGE if sentences else ()
    return {n: float(np.average([own[n] for own in sentences], weights=sizes)) for n in names}


def fitted_gauge(lines: Sequence[Signs], scores: Sequence[float]) -> dict[str, float]:
    """By ridge regression. scores: each line's chrF++, from 0 to 1."""
    usual = np.array(list(USUAL_GAUGE.values()))
    signs = np.array([[own[name] for name in USUAL_GAUGE] for own in lines]).reshape(-1, len(usual))
    normal = signs.T @ signs + PULL * np.eye(len(usual))
    fitted = usual + np.linalg.solve(normal, signs.T @ (scores - signs @ usual))
    return dict(zip(USUAL_GAUGE, fitted.round(4).tolist(), strict=True))
