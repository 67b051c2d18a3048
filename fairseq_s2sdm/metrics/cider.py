"""CIDEr-D (Vedantam et al. 2015) on token ids, for a whole batch at once.

It has pycocoevalcap's scale, on which a good system earns about 1. Rows are padded on the right.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from fairseq.data import Dictionary
from torch import Tensor

ORDER, SIGMA, SCALE = 4, 6.0, 10.0
NO_NGRAM = 0
MULTIPLIER = 6364136223846793005  # large and odd: two n-grams share a key about once in 2**64
COMPARISONS_AT_ONCE = 2**24  # of two n-grams, in CIDEr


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


class WordIds:
    """The captions of many images as token ids, in a few flat arrays.

    A word that the dictionary lacks gets an id beyond it, so that <unk> never matches one.
    """

    def __init__(self, images: Sequence[Sequence[str]], dictionary: Dictionary) -> None:
        self.pad, self.eos = dictionary.pad(), dictionary.eos()
        self.indices: dict[str, int] = dict(dictionary.indices)
        captions = [caption for image in images for caption in image]
        self.lengths = np.array([len(caption.split()) for caption in captions], np.int64)
        words = (word for caption in captions for word in caption.split())
        ids = (self.indices.setdefault(word, len(self.indices)) for word in words)
        self.ids = np.fromiter(ids, np.int64)
        self.first_word = np.cumsum([0, *self.lengths])
        self.first_caption = np.cumsum([0, *map(len, images)])

    def caption(self, number: int) -> Tensor:
        """With the end of sentence."""
        words = self.ids[self.first_word[number] : self.first_word[number + 1]]
        return torch.from_numpy(np.append(words, self.eos))

    def padded(self, images: np.ndarray, *, end: bool = True) -> Tensor:
        """As (images, captions, time). An image with fewer captions has rows of padding."""
        counts = np.diff(self.first_caption)[images, None]
        real = np.arange(counts.max()) < counts
        numbers = np.where(real, self.first_caption[images, None] + np.arange(counts.max()), 0)
        lengths = np.where(real, self.lengths[numbers], -1)[..., None]
        steps = np.arange(lengths.max() + 1)
        rows = np.where((steps == lengths) & end, self.eos, self.pad)
        rows[steps < lengths] = self.ids[(self.first_word[numbers, None] + steps)[steps < lengths]]
        return torch.from_numpy(rows)

    def spans(self) -> list[np.ndarray]:
        """The images' numbers, in parts that CIDEr can take at once."""
        counts = np.diff(self.first_caption)
        size = max(1, COMPARISONS_AT_ONCE // (counts.max() * (self.lengths.max() + 1) ** 2))
        return np.split(np.arange(len(counts)), np.arange(size, len(counts), size))

    def blocks(self, *, end: bool) -> Iterator[Tensor]:
        return (self.padded(span, end=end) for span in self.spans())
