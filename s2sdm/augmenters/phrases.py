"""The phrases of aligned pairs, and which of them may replace each other.

A phrase that is put in is a donor. It has the slot of the one that it replaces: see `find_phrases`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from s2sdm.augmenters.alignment import AlignedBatch, TokenPair, Words, joined_key

LONGEST_PHRASE = 3  # words, on each side
FREQUENCY_POWER = 0.5  # below 1, so that rare phrases come up more often than in the data


@dataclass(frozen=True)
class Phrases:
    """Short spans on both sides of a pair that no link leaves."""

    rows: Tensor  # (phrases,)
    starts: Tensor  # (phrases, 2), in tokens of the source and of the target
    lengths: Tensor  # (phrases, 2)
    slots: Tensor  # (phrases,), a key that is the same for phrases that may replace each other


def find_phrases(source: Words, target: Words, links: Tensor, direction: Tensor) -> Phrases:
    """links: (batch, source words, target words). A phrase starts and ends with a linked word.

    A slot is the target word before the phrase, the target's punctuation, and the count of tokens
    on each side. So a swap mostly reads on from its context, and no sentence changes its length.
    """
    # Whether each source word is linked into each span, as (batch, source, first word, extent).
    reached = _windows(links).cumsum(dim=-1)
    inside = reached > 0
    places = torch.arange(links.size(1), device=links.device).view(-1, 1, 1)
    first = torch.where(inside, places, links.size(1) - 1).amin(dim=1)
    last = torch.where(inside, places, 0).amax(dim=1)
    covered = (places >= first.unsqueeze(1)) & (places <= last.unsqueeze(1))
    spoilt = (reached < links.sum(dim=2)[..., None, None]) | ~source.usable[..., None, None]

    linked = _windows(links.any(dim=1))
    whole = linked & linked[..., :1] & (_windows(~target.usable).cumsum(dim=-1) == 0)
    whole &= (last - first < LONGEST_PHRASE) & ~(covered & spoilt).any(dim=1)

    rows, words, extents = whole.nonzero(as_tuple=True)
    starts = torch.stack([source.starts[rows, first[whole]], target.starts[rows, words]], dim=1)
    ends = torch.stack([source.ends[rows, last[whole]], target.ends[rows, words + extents]], dim=1)
    slots = joined_key(direction[rows], F.pad(target.keys, (1, 0))[rows, words])
    marks = _windows(target.marks)
    for trait in (*(ends - starts).unbind(1), marks.cumsum(dim=-1)[whole], marks[whole]):
        slots = joined_key(slots, trait)
    return Phrases(rows, starts, ends - starts, slots)


def _windows(values: Tensor) -> Tensor:
    """From (..., words) to (..., first word, extent)."""
    return F.pad(values, (0, LONGEST_PHRASE - 1)).unfold(-1, LONGEST_PHRASE, 1)


class Donors:
    """One for each spelling in each slot, weighted by how often it was seen there."""

    tokens: np.ndarray  # (tokens,), all their sentences end to end
    slots: np.ndarray  # (donors,), sorted
    starts: np.ndarray  # (donors, 2), in `tokens`
    weights_before: np.ndarray  # (donors + 1,), the running sum of their weights

    def __init__(self, batches: Sequence[AlignedBatch], phrases: Sequence[Phrases]) -> None:
        starts, spellings, offset = [], [], 0
        for batch, found in zip(batches, phrases, strict=True):
            widths = torch.tensor([side.size(1) for side in batch.tokens])
            offsets = torch.tensor([offset, offset + batch.tokens[0].numel()])
            starts.append(offsets + found.rows.unsqueeze(1) * widths + found.starts)
            spellings.append(_spellings(batch.tokens, found))
            offset += sum(side.numel() for side in batch.tokens)
        _, distinct, counts = np.unique(np.concatenate(spellings), True, return_counts=True)
        slots = np.concatenate([found.slots for found in phrases])[distinct]
        order = slots.argsort(kind="stable")
        self.tokens = np.concatenate([side.flatten() for batch in batches for side in batch.tokens])
        self.slots, self.starts = slots[order], np.concatenate(starts)[distinct[order]]
        self.weights_before = np.pad(np.cumsum(counts[order] ** FREQUENCY_POWER), (1, 0))

    def of(self, slots: np.ndarray) -> np.ndarray:
        """The range of each slot's donors, as (slots, 2)."""
        first = self.slots.searchsorted(slots)
        return np.stack([first, self.slots.searchsorted(slots, "right")], axis=1)

    def draw(self, ranges: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """The `starts` of one donor from each range, in proportion to their weights."""
        low, high = ranges.T
        uniform = generator.uniform(self.weights_before[low], self.weights_before[high])
        donors = self.weights_before.searchsorted(uniform, "right") - 1
        return self.starts[donors.clip(low, high - 1)]


def tokens_of(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each token of some spans, which span it is in and how far into it."""
    which = np.arange(len(lengths)).repeat(lengths)
    return which, np.arange(len(which)) - (lengths.cumsum() - lengths)[which]


def _spellings(batch: TokenPair, phrases: Phrases) -> Tensor:
    """A key for each phrase's slot and tokens."""
    keys = phrases.slots
    for side, tokens in enumerate(batch):
        offsets = torch.arange(tokens.size(1)) - phrases.starts[:, side, None]
        inside = (offsets >= 0) & (offsets < phrases.lengths[:, side, None])
        each = joined_key(joined_key(offsets, tokens[phrases.rows]), 0)
        keys = joined_key(keys, (each * inside).sum(dim=1))
    return keys
