"""Swaps: a phrase and its translation give way to another such pair from the training data.

The result is no paraphrase, but its two sides still translate each other. It is all worked out on
the host, since on a GPU these small steps would take hundreds of kernel launches.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from s2sdm.augmenters.alignment import (
    LONGEST_SENTENCE,
    AlignedBatch,
    Alignment,
    TokenPair,
    align_corpus,
)
from s2sdm.augmenters.base import PairAugmenter, register_augmenter
from s2sdm.augmenters.copies import EDITED_PAIRS, PLAIN, Copies
from s2sdm.augmenters.phrases import Donors, Phrases, find_phrases, tokens_of
from s2sdm.augmenters.splicing import splice
from s2sdm.batch import Batch
from s2sdm.corpus import Corpus
from s2sdm.host import host_generator, to_device, to_host
from s2sdm.protocols import SIDES

logger = logging.getLogger(__name__)

MOST_BYTES = 2**28  # of remembered places: enough for some 400,000 pairs of sentences
BYTES_PER_PAIR = 200  # Python's own, for a key and an array
HASH_FACTORS = np.random.default_rng(1).integers(2**63, size=(2, LONGEST_SENTENCE))
# A place is a phrase that can be swapped. These are the columns of a table of places.
STARTS, LENGTHS = slice(0, 2), slice(2, 4)  # in tokens of the source and of the target
DONORS, WORDS = slice(4, 6), 6  # the range of its donors, and the words in its pair's target
KIND = 7  # as `Copies` tells it, or 0 if no made-up word can take its place


@register_augmenter("swaps")
class Swaps(PairAugmenter):
    """A row is swapped at --dm-swap-rate with the probability `batch.strength`. Whatever the
    strength, most rows get made-up words to copy, at --dm-copy-rate."""

    swapper: "PhraseSwapper | None" = None

    def fit(self, corpus: Corpus) -> None:
        if not ((self.settings.swap_rate or self.settings.copy_rate) and len(corpus)):
            return
        if (alignment := corpus.once(align_corpus)) is None:
            logger.warning(f"no phrases are swapped: every pair is over {LONGEST_SENTENCE} tokens")
            return
        dictionaries = [corpus.dictionaries[side] for side in SIDES]
        max_lengths = [corpus.max_lengths[side] for side in SIDES]
        copies = Copies(alignment, dictionaries) if self.settings.copy_rate else None
        if copies:
            logger.info(f"names and the like are {copies.copied_share:.1%} of the sources' words")
        copies = copies if copies and copies.copied_share else None
        self.swapper = PhraseSwapper(alignment, copies, max_lengths)
        logger.info(f"found {len(self.swapper.donors.slots):,} phrases to swap")

    def __call__(self, batch: Batch) -> Batch:
        if self.swapper is None or not (batch.strength or self.swapper.copies):
            return batch
        source, target = to_host(batch.source, batch.target)
        rates = self.settings.swap_rate, batch.strength, self.settings.copy_rate
        edited, swapped, made_up = self.swapper.edit(source, target, *rates)
        source, target = to_device(batch.target.device, *edited)
        return replace(batch, source=source, target=target, swapped=swapped, made_up=made_up)


class PhraseSwapper:
    """The lexicon is fixed, so a pair's places are found once, while there is room to keep them."""

    def __init__(
        self,
        alignment: Alignment,
        copies: Copies | None = None,
        max_lengths: Sequence[int] = (LONGEST_SENTENCE, LONGEST_SENTENCE),
    ) -> None:
        self.aligner, self.copies, self.max_lengths = alignment.aligner, copies, max_lengths
        phrases = list(map(_phrases_in, alignment.batches))
        self.donors = Donors(alignment.batches, phrases)
        self.remembered: dict[int, np.ndarray] = {}
        self.room = MOST_BYTES
        for batch, found in zip(alignment.batches, phrases, strict=True):
            self._learn_places(batch, found)

    def swap(self, source: Tensor, target: Tensor, rate: float, strength: float = 1) -> TokenPair:
        """Both are (batch, time) on the CPU.

        In a share `strength` of the rows, about `rate` phrases are drawn for each target word. The
        draws follow torch's seed.
        """
        return self.edit(source, target, rate, strength)[0]

    def edit(
        self, source: Tensor, target: Tensor, rate: float, strength: float, copy_rate: float = 0
    ) -> tuple[TokenPair, int, int]:
        """What `swap` gives, with made-up words too. Then the target tokens new from each."""
        generator, sides = host_generator(), [source.numpy().copy(), target.numpy().copy()]
        beyond = np.hstack([side[:, LONGEST_SENTENCE:] for side in sides])
        short = (beyond == self.aligner.pad).all(axis=1)
        swapping = generator.random(len(source)) < strength
        copying = generator.random(len(source)) < EDITED_PAIRS if self.copies else swapping & False
        if not len(edited := np.flatnonzero(short & (swapping | copying))):
            return (source, target), 0, 0
        tables = self._places([side[edited, :LONGEST_SENTENCE] for side in sides])
        rows, places = edited.repeat(list(map(len, tables))), np.concatenate(tables)

        for_donors = self._draw_swaps(rows, places, swapping[rows], rate, generator)
        for_copies = self._draw_copies(rows, places, copying[rows], copy_rate, generator)
        drawn = np.concatenate([for_donors, for_copies])
        free = np.split(_uncovered(rows[drawn], places[drawn], target.shape), [len(for_donors)])
        for_donors, for_copies = for_donors[free[0]], for_copies[free[1]]

        self._put_donors(sides, rows[for_donors], places[for_donors], generator)
        swapped, made_up = int((sides[1] != target.numpy()).sum()), 0
        if self.copies:
            words = self.copies.make(places[for_copies, KIND], generator)
            spans = rows[for_copies], places[for_copies, STARTS], places[for_copies, LENGTHS]
            sides, added = splice(sides, spans, words, self.aligner.pad, self.max_lengths)
            made_up = int(added.sum())
        return (torch.from_numpy(sides[0]), torch.from_numpy(sides[1])), swapped, made_up

    def _draw_swaps(
        self,
        rows: np.ndarray,
        places: np.ndarray,
        allowed: np.ndarray,
        rate: float,
        generator: np.random.Generator,
    ) -> np.ndarray:
        """The places for a donor. Of two that overlap, the later wins."""
        able = np.flatnonzero(allowed & _has_donors(places))
        chances = rate * _words_per_place(rows, places, able)
        return generator.permutation(able[generator.random(len(able)) < chances])

    def _draw_copies(
        self,
        rows: np.ndarray,
        places: np.ndarray,
        allowed: np.ndarray,
        rate: float,
        generator: np.random.Generator,
    ) -> np.ndarray:
        """The places for a made-up word. Real names and numbers come last, and so win."""
        able = np.flatnonzero(allowed * places[:, KIND])
        if self.copies is None:
            return able
        per_phrase = rate * _words_per_place(rows, places, able)
        chances = self.copies.chances(places[able, KIND], per_phrase)
        drawn = generator.permutation(able[generator.random(len(able)) < chances])
        return drawn[np.argsort(places[drawn, KIND] > PLAIN, kind="stable")]

    def _put_donors(
        self,
        sides: list[np.ndarray],
        rows: np.ndarray,
        places: np.ndarray,
        generator: np.random.Generator,
    ) -> None:
        starts, donors = places[:, STARTS], self.donors.draw(places[:, DONORS], generator)
        for side, tokens in enumerate(sides):
            which, offsets = tokens_of(places[:, LENGTHS][:, side])
            given = self.donors.tokens[donors[which, side] + offsets]
            tokens[rows[which], starts[which, side] + offsets] = given

    def _places(self, sides: list[np.ndarray]) -> list[np.ndarray]:
        """A table for each pair."""
        keys = self._keys(sides)
        found = {key: self.remembered[key] for key in keys if key in self.remembered}
        if new := [row for row, key in enumerate(keys) if key not in found]:
            batch = self.aligner(*(torch.from_numpy(side[new]) for side in sides))
            found |= self._learn_places(batch, _phrases_in(batch))
        return [found[key] for key in keys]

    def _keys(self, sides: list[np.ndarray]) -> list[int]:
        """A hash of each pair, to which padding adds nothing. Overflow wraps around."""
        source, target = (
            (side - self.aligner.pad) @ factors[: side.shape[1]]
            for side, factors in zip(sides, HASH_FACTORS, strict=True)
        )
        return (source + target).tolist()

    def _learn_places(self, batch: AlignedBatch, phrases: Phrases) -> dict[int, np.ndarray]:
        rows, ranges = phrases.rows.numpy(), self.donors.of(phrases.slots.numpy())
        words = batch.target.usable.sum(dim=1)[phrases.rows]
        kinds = self.copies.kinds(batch, phrases) if self.copies else 0 * rows
        places = np.column_stack([phrases.starts, phrases.lengths, ranges, words, kinds])
        kept = _has_donors(places) | (places[:, KIND] > 0)
        rows, places = rows[kept], places[kept].astype(np.int32)
        keys = self._keys([side.numpy() for side in batch.tokens])
        tables = np.split(places, rows.searchsorted(np.arange(1, len(keys))))
        found = dict(zip(keys, tables, strict=True))
        if (size := places.nbytes + BYTES_PER_PAIR * len(keys)) <= self.room:
            self.remembered |= found
            self.room -= size
        return found


def _phrases_in(batch: AlignedBatch) -> Phrases:
    return find_phrases(batch.source, batch.target, batch.links, batch.direction)


def _has_donors(places: np.ndarray) -> np.ndarray:
    """Beside the phrase itself."""
    low, high = places[:, DONORS].T
    return high - low > 1


def _words_per_place(rows: np.ndarray, places: np.ndarray, able: np.ndarray) -> np.ndarray:
    """For each of the `able` places, its target's words over the count of such places there."""
    return places[able, WORDS] / np.bincount(rows[able])[rows[able]]


def _uncovered(rows: np.ndarray, places: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A mask of the places that share no target token with a later one, and so no source token."""
    which, offsets = tokens_of(places[:, LENGTHS][:, 1])
    cells = rows[which] * shape[1] + places[:, STARTS][which, 1] + offsets
    latest = np.zeros(shape[0] * shape[1], dtype=which.dtype)
    np.maximum.at(latest, cells, which)
    return np.bincount(which[latest[cells] > which], minlength=len(rows)) == 0
