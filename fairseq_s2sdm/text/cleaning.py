"""Which pairs are fit to train on."""

from fairseq_s2sdm.text.text import Pair

MAX_CHARACTERS = 5000
MAX_SUBWORDS = 250
MAX_LENGTH_RATIO = 9
EMPTY = "a side is empty"
TOO_LONG = f"a side is over {MAX_SUBWORDS} subwords or {MAX_CHARACTERS:,} characters"
UNEVEN = f"one side is over {MAX_LENGTH_RATIO} times as long as the other"


def fault_of_text(pair: Pair) -> str | None:
    if not all(pair):
        return EMPTY
    return TOO_LONG if max(map(len, pair)) > MAX_CHARACTERS else None


def fault_of_subwords(source: str, target: str) -> str | None:
    shorter, longer = sorted((len(source.split()), len(target.split())))
    if longer > MAX_SUBWORDS:
        return TOO_LONG
    if shorter == 0:
        return EMPTY
    return UNEVEN if longer > MAX_LENGTH_RATIO * shorter else None
