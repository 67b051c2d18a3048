"""Made-up names and numbers, the same on both sides, from which a model learns to copy.

A small corpus has so few real ones that a model learns them by heart, and garbles any other. A
made-up word is put together from the subwords of several real ones of its kind. The corpus says
which kinds its translators copy and how often, so that a corpus with no such words gets none.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from s2sdm.augmenters.alignment import AlignedBatch, Alignment, Words
from s2sdm.augmenters.phrases import Phrases, tokens_of
from s2sdm.augmenters.splicing import Insertions
from s2sdm.protocols import Vocabulary
from s2sdm.vocabulary import lettered_tokens, ordinary_tokens, spelling_traits

# What a phrase is to copying. A word that both sides spell alike has one of the last four.
NOTHING, PLAIN, WORD, NAME, CAPITALS, NUMBER = range(6)
KINDS = (WORD, NAME, CAPITALS, NUMBER)

EDITED_PAIRS = 0.7  # to the end of a run, unlike swaps: without them the model unlearns copying
RENEWED = 0.8  # of the words that an edited pair already copies
USUAL_SHARE = 0.03  # of words copied, as in news. A corpus with fewer gets fewer made-up ones
OFTEN = 0.3  # of a kind's distinct words, for such a corpus to get that kind at all
LONGEST = 8  # subwords


class Copies:
    shares: np.ndarray  # (kinds,), of the corpus's distinct copied words

    def __init__(self, alignment: Alignment, dictionaries: Sequence[Vocabulary]) -> None:
        source, target = dictionaries
        self.in_target = np.array([target.index(symbol) for symbol in source.symbols])
        self.traits = spelling_traits(source)
        self.traits[:, 3] |= ~ordinary_tokens(target)[self.in_target]
        self.lettered = list(map(lettered_tokens, dictionaries))

        spellings: dict[int, set[tuple[int, ...]]] = {kind: set() for kind in KINDS}
        copied: dict[int, set[tuple[int, ...]]] = {kind: set() for kind in KINDS}
        copies, words = Counter[int](), 0
        for batch in alignment.batches:
            tokens, shared = batch.tokens[0].tolist(), batch.shared.any(dim=2)
            kinds = self._kinds_of_words(batch.tokens[0], batch.source)
            rows, places = kinds.nonzero(as_tuple=True)
            columns = kinds, batch.source.starts, batch.source.ends, shared
            for row, kind, start, end, is_shared in zip(
                rows.tolist(), *(each[rows, places].tolist() for each in columns), strict=True
            ):
                spellings[kind].add(spelling := tuple(tokens[row][start:end]))
                if is_shared:
                    copied[kind].add(spelling)
                    copies[kind] += 1
            words += int(batch.source.usable.sum())

        # From a few loanwords, or German's nouns, a model would learn to copy what it finds hard.
        like_news = copies.total() >= USUAL_SHARE * words
        taught = [k for k in KINDS if like_news or len(copied[k]) >= OFTEN * len(spellings[k])]
        self.makers = {
            kind: WordMaker(sorted(long))
            for kind in taught
            if (long := [word for word in spellings[kind] if 1 < len(word) <= LONGEST])
        }
        counts = np.array([len(copied[kind]) * (kind in self.makers) for kind in KINDS])
        self.shares = counts / max(counts.sum(), 1)
        self.copied_share = sum(copies[k] for k in taught) / max(words, 1) if counts.any() else 0.0

    def kinds(self, batch: AlignedBatch, phrases: Phrases) -> Tensor:
        """As (phrases,)."""
        plain = torch.ones_like(phrases.rows, dtype=torch.bool)
        for side, tokens in enumerate(batch.tokens):
            others = F.pad((~self.lettered[side][tokens]).cumsum(dim=1), (1, 0))
            start, length = phrases.starts[:, side], phrases.lengths[:, side]
            plain &= others[phrases.rows, start] == others[phrases.rows, start + length]
        tokens, words = batch.tokens[0], batch.source
        kinds = self._kinds_of_words(tokens, words) * batch.shared.any(dim=2)
        kinds *= torch.isin(kinds, torch.tensor(list(self.makers)))
        kind, length = (
            torch.zeros_like(tokens).scatter_add_(1, words.starts, each)[
                phrases.rows, phrases.starts[:, 0]
            ]
            for each in (kinds, (words.ends - words.starts) * kinds.bool())
        )
        return torch.where(phrases.lengths.eq(length.unsqueeze(1)).all(dim=1), kind, PLAIN * plain)

    def chances(self, kinds: np.ndarray, per_phrase: np.ndarray) -> np.ndarray:
        """That each phrase of an edited pair is replaced. per_phrase: a plain one's, in news."""
        plain = per_phrase * min(self.copied_share / USUAL_SHARE, 1)
        return np.select([kinds > PLAIN, kinds == PLAIN], [RENEWED, plain])

    def make(self, kinds: np.ndarray, generator: np.random.Generator) -> Insertions:
        """A word for each phrase. One that was copied already keeps its kind."""
        kinds = np.where(kinds > PLAIN, kinds, generator.choice(KINDS, len(kinds), p=self.shares))
        words = np.zeros((len(kinds), LONGEST), dtype=np.int64)
        lengths = np.zeros(len(kinds), dtype=np.int64)
        for kind, maker in self.makers.items():
            own = kinds == kind
            words[own], lengths[own] = maker.make(int(own.sum()), generator)
        starts = LONGEST * np.arange(len(kinds))
        return Insertions(
            np.concatenate([words.ravel(), self.in_target[words.ravel()]]),
            np.stack([starts, starts + words.size], axis=1),
            np.stack([lengths, lengths], axis=1),
        )

    def _kinds_of_words(self, tokens: Tensor, words: Words) -> Tensor:
        """Of a source, (batch, time), as (batch, words)."""
        sums = F.pad(self.traits[tokens].cumsum(dim=1), (0, 0, 1, 0))  # (batch, 1 + time, traits)
        rows = torch.arange(len(tokens)).unsqueeze(1)
        digit, big, small, odd, mark = (sums[rows, words.ends] > sums[rows, words.starts]).unbind(2)
        by_case = torch.where(big, torch.where(small, NAME, CAPITALS), WORD * small)
        return torch.where(digit, NUMBER, by_case * ~mark) * (words.usable & ~odd)


class WordMaker:
    """A word's first, middle and last subwords each come from that place in some real word, so the
    marks of either kind of subwords stay right."""

    def __init__(self, words: Sequence[tuple[int, ...]]) -> None:
        self.lengths = np.array(list(map(len, words)))
        self.firsts, self.lasts = (np.array([word[end] for word in words]) for end in (0, -1))
        self.middles = np.array([token for word in words for token in word[1:-1]], dtype=np.int64)

    def make(self, count: int, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """As (count, LONGEST), and their lengths."""
        lengths = generator.choice(self.lengths, count)
        words = np.zeros((count, LONGEST), dtype=np.int64)
        rows, offsets = tokens_of(lengths - 2)
        words[rows, offsets + 1] = generator.choice(self.middles, len(rows))
        words[:, 0] = generator.choice(self.firsts, count)
        words[np.arange(count), lengths - 1] = generator.choice(self.lasts, count)
        return words, lengths
