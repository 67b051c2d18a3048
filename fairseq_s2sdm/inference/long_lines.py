"""Cutting a line that is too long for a model into parts that are translated one by one."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from fairseq_s2sdm.text.subwords import CONTINUED, WORD_START

SENTENCE_ENDS = tuple(".!?。！？।؟።")


def cut_to_fit(subwords: Sequence[str], limit: int) -> list[slice]:
    """Cuts an over-long line after each sentence, and an over-long sentence between words."""
    if len(subwords) <= limit:
        return [slice(0, len(subwords))] if subwords else []
    ends = [i for i, subword in enumerate(subwords[:-1], 1) if subword.endswith(SENTENCE_ENDS)]
    return [
        part
        for start, stop in pairwise([0, *ends, len(subwords)])
        for part in _between_words(subwords, start, stop, limit)
    ]


def _between_words(subwords: Sequence[str], start: int, stop: int, limit: int) -> Iterator[slice]:
    while stop - start > limit:
        places = range(start + limit, start, -1)
        word_starts = [i for i in places if subwords[i].startswith(WORD_START)] or [
            i for i in places if not subwords[i - 1].endswith(CONTINUED)
        ]
        cut = word_starts[0] if word_starts else start + limit
        yield slice(start, cut)
        start = cut
    yield slice(start, stop)
