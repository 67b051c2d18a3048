"""The captions of many images as token ids, in a few flat arrays."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from fairseq.data import Dictionary
from torch import Tensor

COMPARISONS_AT_ONCE = 2**24  # of two n-grams, in CIDEr


class WordIds:
    """A word that the dictionary lacks gets an id beyond it, so that <unk> never matches one."""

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
