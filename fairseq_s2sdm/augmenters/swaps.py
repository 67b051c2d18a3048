"""Swaps: a phrase and its translation give way to another such pair from the training data.

The result is no paraphrase, but its two sides still translate each other. It is all worked out on
the host, since on a GPU these small steps would take hundreds of kernel launches.
"""

import logging
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fairseq_s2sdm.augmenters.alignment import (
    LONGEST_SENTENCE,
    AlignedBatch,
    Alignment,
    TokenPair,
    align_corpus,
)
from fairseq_s2sdm.augmenters.base import PairAugmenter, register_augmenter
from fairseq_s2sdm.augmenters.entries import Entries
from fairseq_s2sdm.augmenters.phrases import Donors, Phrases, find_phrases, tokens_of
from fairseq_s2sdm.engine.batch import Batch
from fairseq_s2sdm.engine.corpus import Corpus
from fairseq_s2sdm.engine.dictionaries import SIDES
from fairseq_s2sdm.engine.host import host_generator, to_device, to_host

logger = logging.getLogger(__name__)

MOST_BYTES = 2**28  # of remembered places: enough for some 400,000 pairs of sentences
BYTES_PER_PAIR = 200  # Python's own, for a key and an array
HASH_FACTORS = np.random.default_rng(1).integers(2**63, size=(2, LONGEST_SENTENCE))
# A place is a phrase that can be swapped. These are the columns of a table of places.
STARTS, LENGTHS = slice(0, 2), slice(2, 4)  # in tokens of the source and of the target
DONORS, WORDS = slice(4, 6), 6  # the range of its donors, and the words in its pair's target
CONTENT = 7  # 1 if an entry of the word list can take its place


@register_augmenter("swaps")
class Swaps(PairAugmenter):
    """A row is swapped at --dm-swap-rate with the probability `batch.strength`, or stays real."""

    swapper: "PhraseSwapper | None" = None

    def fit(self, corpus: Corpus) -> None:
        if not (self.cfg.dm_swap_rate and len(corpus)):
            return
        if (alignment := corpus.once(align_corpus)) is None:
            logger.warning(f"no phrases are swapped: every pair is over {LONGEST_SENTENCE} tokens")
            return
        dictionaries = [corpus.dictionaries[side] for side in SIDES]
        max_lengths = [corpus.max_lengths[side] for side in SIDES]
        entries = Entries(alignment, dictionaries, max_lengths) if alignment.entries else None
        self.swapper = PhraseSwapper(alignment, entries)
        logger.info(f"found {len(self.swapper.donors.slots):,} phrases to swap")
        if entries and self.swapper.content_count:
            logger.info(
                f"swaps also put in the word list's {len(entries.new):,} entries, of which "
                f"{entries.new.sum():,} have a word that the pairs lack"
            )
        elif entries:
            logger.warning(
                "the pairs have no content word that the word list's entries can replace"
            )

    def __call__(self, batch: Batch) -> Batch:
        if self.swapper is None or not batch.strength:
            return batch
        source, target = to_host(batch.source, batch.target)
        swapped, changed = self.swapper.edit(source, target, self.cfg.dm_swap_rate, batch.strength)
        source, target = to_device(batch.target.device, *swapped)
        return replace(batch, source=source, target=target, swapped=changed)


class PhraseSwapper:
    """The lexicon is fixed, so a pair's places are found once, while there is room to keep them."""

    def __init__(self, alignment: Alignment, entries: Entries | None = None) -> None:
        self.aligner, self.entries = alignment.aligner, entries
        phrases = list(map(_phrases_in, alignment.batches))
        self.donors = Donors(alignment.batches, phrases)
        self.remembered: dict[int, np.ndarray] = {}
        self.room, self.content_count = MOST_BYTES, 0
        for batch, found in zip(alignment.batches, phrases, strict=True):
            places = np.concatenate(list(self._learn_places(batch, found).values()))
            self.content_count += int(places[:, CONTENT].sum())

    def swap(self, source: Tensor, target: Tensor, rate: float, strength: float = 1) -> TokenPair:
        """Both are (batch, time) on the CPU. Only `entries` change their lengths.

        In a share `strength` of the rows, about `rate` phrases are drawn for each target word. The
        draws follow torch's seed.
        """
        return self.edit(source, target, rate, strength)[0]

    def edit(
        self, source: Tensor, target: Tensor, rate: float, strength: float
    ) -> tuple[TokenPair, int]:
        """What `swap` gives, and how many target tokens are new."""
        generator, sides = host_generator(), [source.numpy().copy(), target.numpy().copy()]
        beyond = np.hstack([side[:, LONGEST_SENTENCE:] for side in sides])
        short = (beyond == self.aligner.pad).all(axis=1)
        edited = np.flatnonzero(short & (generator.random(len(source)) < strength))
        if not len(edited):
            return (source, target), 0
        tables = self._places([side[edited, :LONGEST_SENTENCE] for side in sides])
        rows, places = edited.repeat(list(map(len, tables))), np.concatenate(tables)

        for_donors, for_entries = self._choose(rows, places, rate, target.shape, generator)
        self._put_donors(sides, rows[for_donors], places[for_donors], generator)
        changed = int((sides[1] != target.numpy()).sum())
        if self.entries:
            spans = rows[for_entries], places[for_entries, STARTS], places[for_entries, LENGTHS]
            sides, added = self.entries.put_into(sides, *spans, generator)
            changed += added
        return (torch.from_numpy(sides[0]), torch.from_numpy(sides[1])), changed

    def _choose(
        self,
        rows: np.ndarray,
        places: np.ndarray,
        rate: float,
        shape: tuple[int, ...],
        generator: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The places that take a donor, and those that take an entry. No two of them overlap."""
        able = np.flatnonzero(_has_donors(places))
        chances = rate * places[able, WORDS] / np.bincount(rows[able])[rows[able]]
        drawn = generator.permutation(able[generator.random(len(able)) < chances])
        words = np.flatnonzero(places[:, CONTENT])
        if self.entries:
            chance = self.entries.chance(rate, self.content_count)
            words = words[generator.random(len(words)) < chance]
        both = np.concatenate([drawn, words])
        return drawn[_uncovered(rows[both], places[both], shape)[: len(drawn)]], words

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
        content = self.entries.content_words.among(batch, phrases) if self.entries else 0 * rows
        places = np.column_stack([phrases.starts, phrases.lengths, ranges, words, content])
        kept = _has_donors(places) | (places[:, CONTENT] > 0)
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


def _uncovered(rows: np.ndarray, places: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A mask of the places that share no target token with a later one, and so no source token."""
    which, offsets = tokens_of(places[:, LENGTHS][:, 1])
    cells = rows[which] * shape[1] + places[:, STARTS][which, 1] + offsets
    latest = np.zeros(shape[0] * shape[1], dtype=which.dtype)
    np.maximum.at(latest, cells, which)
    return np.bincount(which[latest[cells] > which], minlength=len(rows)) == 0
