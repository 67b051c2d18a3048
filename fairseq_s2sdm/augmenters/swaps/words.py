"""Finds the words in rows of subwords. A word is known by a hash, so any number of them fit."""

from dataclasses import dataclass

import torch
from fairseq.data import Dictionary
from torch import Tensor

from fairseq_s2sdm.augmenters.vocabulary import (
    WordStarts,
    likeliest_language,
    ordinary_tokens,
)

ODD_CONSTANT = -7046029254386353131  # 2⁶⁴ over the golden ratio


@dataclass(frozen=True)
class Words:
    """All are (batch, words). Padding, and a word that must stay as it is, have the key 0."""

    keys: Tensor
    starts: Tensor  # in tokens
    ends: Tensor

    @property
    def usable(self) -> Tensor:
        return self.keys.ne(0)


def joined_key(first: Tensor, second: Tensor | int) -> Tensor:
    """A hash of the two, in this order. Overflow wraps around."""
    scrambled = (first + 1) * ODD_CONSTANT
    return (scrambled ^ (scrambled >> 29)) * ODD_CONSTANT + second


class WordFinder:
    def __init__(self, dictionary: Dictionary, token_counts: Tensor, protected_prefix: int) -> None:
        self.protected_prefix = protected_prefix
        self.token_counts = token_counts  # (languages, vocabulary); the rest are (vocabulary,)
        self.usable = ordinary_tokens(dictionary) & token_counts.any(dim=0)
        self.word_starts = WordStarts(dictionary)

    def languages(self, tokens: Tensor) -> Tensor:
        return likeliest_language(self.token_counts, tokens)

    def find(self, tokens: Tensor, direction: Tensor) -> Words:
        """tokens: (batch, time). Words of different directions, (batch,), get different keys."""
        positions = torch.arange(tokens.size(1), device=tokens.device).expand_as(tokens)
        first = self.word_starts(tokens)
        word = first.cumsum(dim=1) - 1

        def summed(values: Tensor) -> Tensor:
            return torch.zeros_like(tokens).scatter_add_(1, word, values.long())

        starts, lengths = summed(positions * first), summed(torch.ones_like(tokens))
        places = joined_key(direction.unsqueeze(1), positions - starts.gather(1, word))
        keys = summed(joined_key(joined_key(places, tokens), 0))
        fixed = summed(~self.usable[tokens] | (positions < self.protected_prefix))
        keys = keys.masked_fill(fixed > 0, 0)
        width = int(keys.ne(0).any(dim=0).cumsum(dim=0).argmax()) + 1  # up to the last in use
        return Words(keys[:, :width], starts[:, :width], (starts + lengths)[:, :width])
