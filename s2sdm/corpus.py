"""The training data, as augmenters see it before the first update."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.utils.data import ConcatDataset

from s2sdm.protocols import Reward, Vocabulary

COUNTED_PAIRS = 200_000  # spread evenly over a larger corpus, to keep the start quick
Result = TypeVar("Result")


class Direction(NamedTuple):
    """The pairs of two languages. Each has its tokens under "source" and "target", on the CPU."""

    source: str
    target: str
    pairs: Any  # a dataset or a list


@dataclass
class Corpus:
    """Every rank and a resumed run must find the same in it. Each mapping is by side.

    For text, `corpus[index]` is a source and its target.
    """

    directions: Sequence[Direction]
    dictionaries: Mapping[str, Vocabulary]
    max_lengths: Mapping[str, int]
    device: torch.device
    updates_per_epoch: int
    epochs_per_pass: int = 1  # where the host calls a part of the data an epoch
    protected_prefixes: Mapping[str, int] = field(default_factory=dict)  # tokens never edited
    tags: Collection[str] = ()  # of languages, where their look does not tell
    word_list: Sequence[tuple[Tensor, Tensor]] = ()  # a bilingual dictionary, with no end marks
    reward: Callable[[], Reward] | None = None  # builds it, where a source has several references
    _known: dict[tuple[Any, ...], Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return sum(len(each.pairs) for each in self.directions)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        pair = self._pairs[index]
        return pair["source"], pair["target"]

    @cached_property
    def _pairs(self) -> ConcatDataset[Mapping[str, Tensor]]:
        return ConcatDataset([each.pairs for each in self.directions])

    def once(self, compute: Callable[..., Result], *arguments: Any) -> Result:
        """`compute(self, *arguments)`, worked out for the first augmenter that asks and shared."""
        if (key := (compute, *arguments)) not in self._known:
            self._known[key] = compute(self, *arguments)
        return self._known[key]

    def token_counts(self, side: str) -> Tensor:
        """How often each token is in the "source" or the "target", as (languages, vocabulary)."""
        return self.once(Corpus._count_tokens, side)

    def _count_tokens(self, side: str) -> Tensor:
        dictionary = self.dictionaries[side]
        counts: dict[str, Tensor] = defaultdict(lambda: torch.zeros(len(dictionary)))
        for direction in self.directions:
            own, pairs = counts[getattr(direction, side)], direction.pairs
            indices = torch.arange(0, len(pairs), math.ceil(len(pairs) / COUNTED_PAIRS))
            for block in indices.split(1000):
                tokens = torch.cat([pairs[index][side] for index in block.tolist()])
                own += tokens.bincount(minlength=len(own))
        stacked = torch.stack(list(counts.values()))
        stacked[:, [token for token, s in enumerate(dictionary.symbols) if s in self.tags]] = 0
        return stacked
