"""The phrases of a pair: short spans on both sides that no link leaves."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_s2sdm.augmenters.swaps.words import Words, joined_key

LONGEST = 3  # words, on each side


@dataclass(frozen=True)
class Phrases:
    rows: Tensor  # (phrases,)
    starts: Tensor  # (phrases, 2), in tokens of the source and of the target
    lengths: Tensor  # (phrases, 2)
    slots: Tensor  # (phrases,), a key that is the same for phrases that may replace each other

    def __getitem__(self, index: Tensor) -> "Phrases":
        return Phrases(self.rows[index], self.starts[index], self.lengths[index], self.slots[index])


def find_phrases(source: Words, target: Words, links: Tensor, direction: Tensor) -> Phrases:
    """links: (batch, source words, target words). A phrase starts and ends with a linked word.

    A slot is the target word before the phrase, and its tokens on each side. So a swap mostly
    reads on from its context, and no sentence changes its length.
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
    whole &= (last - first < LONGEST) & ~(covered & spoilt).any(dim=1)

    rows, words, extents = whole.nonzero(as_tuple=True)
    starts = torch.stack([source.starts[rows, first[whole]], target.starts[rows, words]], dim=1)
    ends = torch.stack([source.ends[rows, last[whole]], target.ends[rows, words + extents]], dim=1)
    slots = joined_key(direction[rows], F.pad(target.keys, (1, 0))[rows, words])
    for length in (ends - starts).unbind(1):
        slots = joined_key(slots, length)
    return Phrases(rows, starts, ends - starts, slots)


def _windows(values: Tensor) -> Tensor:
    """From (..., words) to (..., first word, extent)."""
    return F.pad(values, (0, LONGEST - 1)).unfold(-1, LONGEST, 1)
