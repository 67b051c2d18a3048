"""Learns a swapper from as much of a corpus as a quick start allows."""

import random
from collections.abc import Callable

from fairseq.data import Dictionary
from torch import Tensor

from fairseq_s2sdm.augmenters.swaps.swapper import LONGEST_SENTENCE, PhraseSwapper, TokenPair
from fairseq_s2sdm.augmenters.swaps.words import WordFinder

MOST_PAIRS = 100_000
MOST_CELLS = 16_000_000  # source length times target length, summed over the pairs


def learn_swapper(
    pair_at: Callable[[int], TokenPair],
    size: int,
    dictionaries: tuple[Dictionary, Dictionary],
    token_counts: tuple[Tensor, Tensor],
    protected_prefix: int = 0,
) -> PhraseSwapper | None:
    """None if every pair is too long. `token_counts` are (languages, vocabulary)."""
    pairs, cells = [], 0
    for index in random.Random(1).sample(range(size), min(size, MOST_PAIRS)):
        source, target = pair_at(index)
        if max(len(source), len(target)) <= LONGEST_SENTENCE:
            pairs.append((source.long(), target.long()))
            if (cells := cells + len(source) * len(target)) > MOST_CELLS:
                break
    if not pairs:
        return None
    finders = (
        WordFinder(dictionaries[0], token_counts[0], 0),
        WordFinder(dictionaries[1], token_counts[1], protected_prefix),
    )
    return PhraseSwapper(finders, pairs, dictionaries[1].pad())
