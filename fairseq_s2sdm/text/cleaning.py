"""Which pairs are fit to train on."""

import statistics
from collections import Counter
from collections.abc import Sequence

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.text import Pair

MAX_CHARACTERS = 5000
MAX_SUBWORDS = 250
MAX_LENGTH_RATIO = 9
EMPTY = "a side is empty"
TOO_LONG = f"a side is over {MAX_SUBWORDS} subwords or {MAX_CHARACTERS:,} characters"
UNEVEN = f"one side is over {MAX_LENGTH_RATIO} times as long as is usual beside the other"


def fault_of_text(pair: Pair) -> str | None:
    if not all(pair):
        return EMPTY
    return TOO_LONG if max(map(len, pair)) > MAX_CHARACTERS else None


def fault_of_subwords(source: str, target: str) -> str | None:
    shorter, longer = sorted((len(source.split()), len(target.split())))
    return TOO_LONG if longer > MAX_SUBWORDS else None if shorter else EMPTY


def sound_pairs(given: Sequence[Pair], faults: Counter[str]) -> list[Pair]:
    """Counts the rest in `faults`. A summary is short beside its text, so the ratio is learnt."""
    faults.update(filter(None, map(fault_of_text, given)))
    pairs = [pair for pair in given if not fault_of_text(pair)]
    require_some(pairs, faults)
    usual = statistics.median_low(len(source) / len(target) for source, target in pairs)
    low, high = usual / MAX_LENGTH_RATIO, usual * MAX_LENGTH_RATIO
    even = [pair for pair in pairs if low <= len(pair[0]) / len(pair[1]) <= high]
    faults += Counter({UNEVEN: len(pairs) - len(even)})
    return even


def require_some(pairs: Sequence[Pair], faults: Counter[str]) -> None:
    if not pairs:
        causes = "".join(f"; in {count:,}, {fault}" for fault, count in faults.items())
        raise UserError(f"no training pair is left{causes}")
