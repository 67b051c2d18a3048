"""A word list's entries, put into sentences in place of a content word and its translation.

So a model meets words that the corpus never had, and meets them in sentences. An entry has a length
of its own, so unlike a donor it changes that of its sentence.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from s2sdm.augmenters.alignment import AlignedBatch, Alignment, Words
from s2sdm.augmenters.phrases import Phrases
from s2sdm.augmenters.splicing import Insertions
from s2sdm.protocols import Vocabulary
from s2sdm.vocabulary import as_within_a_sentence, lettered_tokens

FUNCTION_SHARE = 0.4  # of the running text: the commonest words that make it up are no content
NEW_WORD_WEIGHT = 3.0  # of an entry with a word that the corpus lacks, against one without
# At a swap rate of 1, the most entries for each content word, and the most uses of each entry in an
# epoch, so that a short list does not flood the corpus.
MOST_PER_WORD, MOST_USES = 2, 10


class ContentWords:
    """Tells the phrases that an entry can replace: one content word on each side.

    A sentence's first word is none, since it may have a capital that the entry lacks.
    """

    def __init__(self, alignment: Alignment, dictionaries: Sequence[Vocabulary]) -> None:
        self.lettered = list(map(lettered_tokens, dictionaries))
        self.known, self.function_words = [], []
        for side in zip(*((b.source, b.target) for b in alignment.batches), strict=True):
            running = torch.cat([words.keys[words.usable] for words in side])
            keys, counts = running.unique(return_counts=True)
            counts, order = counts.sort(descending=True, stable=True)
            self.known.append(keys)
            self.function_words.append(
                keys[order[counts.cumsum(0) < FUNCTION_SHARE * len(running)]]
            )

    def among(self, batch: AlignedBatch, phrases: Phrases) -> Tensor:
        """A mask, as (phrases,)."""
        found = torch.ones_like(phrases.rows, dtype=torch.bool)
        for side, words in enumerate((batch.source, batch.target)):
            lengths = self._lengths(side, batch.tokens[side], words)
            found &= lengths[phrases.rows, phrases.starts[:, side]] == phrases.lengths[:, side]
        return found

    def _lengths(self, side: int, tokens: Tensor, words: Words) -> Tensor:
        """At the first token of each content word its length, and zero at the rest of `tokens`."""
        others = F.pad((~self.lettered[side][tokens]).cumsum(dim=1), (1, 0))
        spelt = words.usable & others.gather(1, words.starts).eq(others.gather(1, words.ends))
        content = spelt & (spelt.cumsum(dim=1) > 1)
        content &= ~torch.isin(words.keys, self.function_words[side])
        lengths = (words.ends - words.starts) * content
        return torch.zeros_like(tokens).scatter_add_(1, words.starts, lengths)


class Entries:
    new: np.ndarray  # (entries,), whether the corpus lacks one of its words

    def __init__(self, alignment: Alignment, dictionaries: Sequence[Vocabulary]) -> None:
        self.content_words = ContentWords(alignment, dictionaries)
        self.pad = alignment.aligner.pad
        spelt = [
            as_within_a_sentence([token for token in side if token != self.pad], dictionary)
            for sources, targets in alignment.entries
            for entry in zip(sources.tolist(), targets.tolist(), strict=True)
            for side, dictionary in zip(entry, dictionaries, strict=True)
        ]
        lengths = np.array(list(map(len, spelt)))
        starts = (lengths.cumsum() - lengths).reshape(-1, 2)
        self.spelt = Insertions(np.concatenate(spelt), starts, lengths.reshape(-1, 2))
        self.new = np.concatenate([self._are_new(alignment, *own) for own in alignment.entries])
        self.weights_so_far = np.where(self.new, NEW_WORD_WEIGHT, 1).cumsum()

    def _are_new(self, alignment: Alignment, source: Tensor, target: Tensor) -> Tensor:
        words = alignment.aligner.words(source, target)[:2]
        sides = zip(words, self.content_words.known, strict=True)
        known = [((w.ends - w.starts) * torch.isin(w.keys, keys)).sum(dim=1) for w, keys in sides]
        return sum(known) < torch.cat([source, target], dim=1).ne(self.pad).sum(dim=1)

    def chance(self, rate: float, content_words: int) -> float:
        """That a content word takes an entry, in a corpus that has so many of them."""
        return rate * min(MOST_USES * len(self.new) / max(content_words, 1), MOST_PER_WORD)

    def draw(self, lengths: np.ndarray, generator: np.random.Generator) -> Insertions:
        """An entry for each span of these lengths, (spans, 2)."""
        uniform = generator.uniform(0, self.weights_so_far[-1], len(lengths))
        return self.spelt[self.weights_so_far.searchsorted(uniform)].matched_to(lengths, generator)
