"""What may be wrong with a sentence's translation, and how far to trust it.

The confidence is a guess at the translation's chrF++, as a weighted sum of signs. Validation fits
the weights to its own model. Trouble then takes a share of it away.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

import numpy as np

from fairseq_s2sdm.text.literals import WORD, is_capitalised
from fairseq_s2sdm.translating.search import Candidate, Pool

WARNINGS = {
    "loop": "the model repeated itself, and the repeats were cut",
    "number": "the model lost or invented a number or an address, which was mended",
    "name": "the model lost a name, which was put back",
    "length": "the translation is far shorter or longer than usual",
    "untranslated": "the model left a word untranslated",
    "unknown": "letters that the model has never seen were left as they are",
    "unfamiliar": "the source is far from the training text",
}
# What each leaves of the confidence. The others are common, and the signs allow for them.
TRUST = {"loop": 0.3, "number": 0.6, "length": 0.8, "unknown": 0.8, "unfamiliar": 0.6}
USUAL_LENGTHS, JUDGED_LENGTH = (0.5, 2.0), 30  # against the pairs' ratio; in characters
FAR = 0.35  # of the way from the usual share of new words to all of them
JUDGED_WORDS, JUDGED_LETTERS = 3, 4

Signs = Mapping[str, float]
USUAL_GAUGE = {  # the mean of those fitted to Twi, Luganda and Multi30k
    "base": 0.18,
    "agreement": 0.48,
    "probability": 0.1,
    "carried": 0.44,
    "untranslated": -0.16,
    "novelty": -0.11,
    "source_pieces": 0.0,
    "target_pieces": -0.17,
    "length": 0.0,
    "odd_length": -0.06,
}
PULL = 0.1  # of the usual gauge on a fitted one, so that a few lines move it little
LEAST = 0.01
MOSTLY_RECALL = 9  # chrF's beta: what the samples hold and a translation lacks says most


def warnings_of(pool: Pool, row: int, candidate: Candidate | None) -> list[str]:
    sentence, habits = pool.sentences[row], pool.mender.habits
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
            "untranslated": bool(_untranslated(pool, row, candidate)),
            "unfamiliar": strange and sentence.ordinary_words >= JUDGED_WORDS,
        }
    return [name for name, is_so in found.items() if is_so]


def _untranslated(pool: Pool, row: int, candidate: Candidate) -> list[str]:
    """The source's words that the output has too, but for names and the target's own words."""
    sentence, mender = pool.sentences[row], pool.mender
    # Without the pairs' habits, any capitalised word may be a name.
    names_unknown = mender.habits.copies_names or not mender.habits.words
    words = (w for w in WORD.findall(sentence.shown) if not (names_unknown and is_capitalised(w)))
    copied = {*map(str.casefold, words)} & {*WORD.findall(candidate.draft.text.casefold())}
    long = (word for word in copied if len(word) >= JUDGED_LETTERS and word.isalpha())
    return [word for word in long if word not in mender.whole_words]


def trust_after(warnings: Iterable[str]) -> float:
    return math.prod(TRUST.get(name, 1) for name in warnings)


def confidence(pool: Pool, row: int, candidate: Candidate | None, gauge: Signs) -> float:
    if candidate is None:
        return float(not pool.sentences[row].unknown_letters)
    signs, weights = signs_of(pool, row, candidate), gauge or USUAL_GAUGE
    return min(max(sum(weights.get(name, 0) * sign for name, sign in signs.items()), LEAST), 1)


def signs_of(pool: Pool, row: int, candidate: Candidate) -> Signs:
    sentence, samples = pool.sentences[row], pool.samples[row]
    size, written = len(sentence.shown), 1 + len(candidate.draft.text)
    expected = pool.mender.habits.length_ratio * size or written
    lost = [*candidate.draft.lost_numbers, *candidate.draft.lost_names]
    carried = sum(
        len(each.text) for each in (*sentence.numbers, *sentence.names) if each not in lost
    )
    return {
        "base": 1,
        "agreement": pool.likeness(row, [candidate], MOSTLY_RECALL)[0] / 100,
        "probability": fmean(each.log_probability / (1 + each.characters) for each in samples),
        "carried": min(carried / size, 1),
        "untranslated": sum(map(len, _untranslated(pool, row, candidate))) / written,
        "novelty": sentence.novelty,
        "source_pieces": len(sentence.subwords) / size,  # a familiar word has few
        "target_pieces": candidate.subwords / (1 + candidate.characters),
        "length": math.log(size),
        "odd_length": abs(math.log(written / expected)),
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
