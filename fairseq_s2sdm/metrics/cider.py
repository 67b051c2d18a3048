"""CIDEr-D (Vedantam et al. 2015) on token ids, for a whole batch at once.

It has pycocoevalcap's scale, on which a good system earns about 1. Rows are padded on the right.
"""

import math
from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

ORDER, SIGMA, SCALE = 4, 6.0, 10.0
NO_NGRAM = 0
MULTIPLIER = 6364136223846793005  # large and odd: two n-grams share a key about once in 2**64


class CiderD:
    def __init__(self, corpus: Iterable[Tensor], pad: int) -> None:
        """`corpus` has blocks of (images, captions, time). An n-gram counts once for an image."""
        self.pad, images, found = pad, 0, []
        for block in corpus:
            keys = self.ngrams(block).flatten(1).sort(dim=1).values
            found.append(keys[keys.ne(F.pad(keys, (1, 0), value=NO_NGRAM)[:, :-1])])
            images += len(block)
        self.keys, counts = F.pad(torch.cat(found), (0, 1), value=NO_NGRAM).unique(
            return_counts=True
        )
        self.unseen = math.log(images)
        self.rarity = (self.unseen - counts.log()).masked_fill(self.keys.eq(NO_NGRAM), 0)

    def __call__(self, hypotheses: Tensor, references: Tensor) -> Tensor:
        """From (images, samples, time) and (images, captions, time) to (images, samples)."""
        ours, theirs = self.ngrams(hypotheses), self.ngrams(references)
        (own_counts, weights, own_norms), (_, _, their_norms) = map(self.weigh, (ours, theirs))
        # (images, samples, captions, order, time): how often the reference has each of our n-grams.
        counts = count_in(theirs.unsqueeze(1), ours.unsqueeze(2))
        # The sum runs over positions, and so meets an n-gram as often as the hypothesis has it.
        clipped = torch.minimum(counts, own_counts.unsqueeze(2)) * counts
        products = (clipped * (weights / own_counts).unsqueeze(2)).sum(dim=-1)
        norms = own_norms.unsqueeze(2) * their_norms.unsqueeze(1)
        cosines = (products / norms.clamp_min(1e-12)).mean(dim=-1)

        own_length, their_length = (x[..., 1, :].ne(NO_NGRAM).sum(dim=-1) for x in (ours, theirs))
        gaps = own_length.unsqueeze(2) - their_length.unsqueeze(1)
        captions = references[..., 0].ne(self.pad).sum(dim=1, keepdim=True).clamp_min(1)
        return SCALE * (cosines * (-gaps.square() / (2 * SIGMA**2)).exp()).sum(dim=2) / captions

    def ngrams(self, tokens: Tensor) -> Tensor:
        """A key for the n-gram that starts at each place of (..., time), as (..., order, time)."""
        ahead, time = F.pad(tokens, (0, ORDER), value=self.pad), tokens.size(-1)
        key, orders = torch.zeros_like(tokens), []
        for order in range(ORDER):
            last = ahead[..., order : order + time]
            key = key * MULTIPLIER + last + 1
            orders.append(key.masked_fill(last.eq(self.pad), NO_NGRAM))
        return torch.stack(orders, dim=-2)

    def weigh(self, keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each n-gram's count in its sentence and its squared rarity, and each order's norm."""
        self.keys, self.rarity = self.keys.to(keys.device), self.rarity.to(keys.device)
        places = torch.searchsorted(self.keys, keys).clamp_max(len(self.keys) - 1)
        weights = torch.where(self.keys[places].eq(keys), self.rarity[places], self.unseen).square()
        counts = count_in(keys, keys)
        return counts, weights, (counts * weights).sum(dim=-1).sqrt()


def count_in(sentences: Tensor, keys: Tensor) -> Tensor:
    """How often each of `keys`, (..., time), is in `sentences`, (..., other time)."""
    # Captions are short, and summing bytes is far quicker than summing longs.
    same = keys.unsqueeze(-1).eq(sentences.unsqueeze(-2))
    return same.sum(dim=-1, dtype=torch.int16).float()
