"""Which words of a pair translate each other, learnt by EM from the training pairs.

It is learnt on the CPU without chance, so every rank and a resumed run have the same. A word is
known by a hash of its subwords, so any number of them fit.
"""

import random
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from s2sdm.corpus import Corpus
from s2sdm.protocols import SIDES, Vocabulary
from s2sdm.vocabulary import (
    LONGEST_WORD,
    WordStarts,
    likeliest_language,
    ordinary_tokens,
    punctuation_tokens,
    spelling_traits,
    unspaced_letters,
)

LONGEST_SENTENCE = 256  # tokens; aligning costs the product of the two lengths
MOST_PAIRS = 100_000
MOST_CELLS = 16_000_000  # source length times target length, summed over the pairs
CELLS_AT_ONCE = 200_000
ROUNDS = 6
UNALIGNED, TENSION, PSEUDO_COUNT = 0.08, 3.0, 0.01
FORGOTTEN = 1e-8  # pairs of words less likely than this both ways are not kept
GROWING_STEPS = 2
SOURCE, TARGET = 1, 2  # dimensions of the lexicon's tables
ODD_CONSTANT = -7046029254386353131  # 2⁶⁴ over the golden ratio
TokenPair = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Words:
    """All are (batch, words). Padding, and a word that must stay as it is, have the key 0."""

    keys: Tensor
    starts: Tensor  # in tokens
    ends: Tensor
    marks: Tensor  # a key for the punctuation in the word, and 0 for none

    @property
    def usable(self) -> Tensor:
        return self.keys.ne(0)


@dataclass(frozen=True)
class AlignedBatch:
    tokens: TokenPair  # (batch, time) each
    source: Words
    target: Words
    direction: Tensor  # (batch,), a key for the pair's two languages
    links: Tensor  # (batch, source words, target words)
    shared: Tensor  # as `links`: those between names, numbers and rare words that are spelt alike


class Aligner(nn.Module):
    def __init__(self, finders: Sequence["WordFinder"], batches: list[TokenPair], pad: int) -> None:
        super().__init__()
        self.source_finder, self.target_finder = finders
        self.pad = pad
        self.lexicon = Lexicon([self.words(*batch)[:2] for batch in batches])

    def forward(self, source: Tensor, target: Tensor) -> AlignedBatch:
        words = self.words(source, target)
        rows = self.source_finder.spellings(source, words[0]).unsqueeze(TARGET)
        columns = self.target_finder.spellings(target, words[1]).unsqueeze(SOURCE)
        # These overrule the lexicon, which cannot tell one rare name from another.
        shared = rows.eq(columns) & rows.ne(0)
        taken = shared.any(dim=SOURCE, keepdim=True) | shared.any(dim=TARGET, keepdim=True)
        links = shared | (self.lexicon.align(*words[:2]) & ~taken)
        return AlignedBatch((source, target), *words, links, shared)

    def words(self, source: Tensor, target: Tensor) -> tuple[Words, Words, Tensor]:
        first, second = self.source_finder, self.target_finder
        direction = direction_of((first, second), source, target)
        return first.find(source, direction), second.find(target, direction), direction


@dataclass(frozen=True)
class Alignment:
    aligner: Aligner
    batches: list[AlignedBatch]  # the pairs that it was learnt from


def align_corpus(corpus: Corpus) -> Alignment | None:
    if not len(corpus):
        return None
    dictionaries = [corpus.dictionaries[side] for side in SIDES]
    counts = [corpus.token_counts(side) for side in SIDES]
    prefixes = [corpus.protected_prefixes.get(side, 0) for side in SIDES]
    pair_at, word_list = corpus.__getitem__, corpus.word_list
    return learn_alignment(pair_at, len(corpus), dictionaries, counts, prefixes, word_list)


def learn_alignment(
    pair_at: Callable[[int], TokenPair],
    size: int,
    dictionaries: Sequence[Vocabulary],
    token_counts: Sequence[Tensor],
    protected_prefixes: Sequence[int] = (0, 0),
    word_list: Sequence[TokenPair] = (),
) -> Alignment | None:
    """From as many pairs as a quick start allows. None if every pair is too long.

    Each entry of the `word_list` counts as one more pair, so a rare word is linked as it says.
    """
    if not (pairs := sample_of(pair_at, size, MOST_CELLS)):
        return None
    finders = list(map(WordFinder, dictionaries, token_counts, protected_prefixes))
    pad = dictionaries[1].pad()
    short = [entry for entry in word_list if max(map(len, entry)) <= LONGEST_SENTENCE]
    batches, entries = batches_of(pairs, pad), batches_of(short, pad)
    aligner = Aligner(finders, batches + entries, pad)
    return Alignment(aligner, [aligner(*batch) for batch in batches])


def sample_of(pair_at: Callable[[int], TokenPair], size: int, most_cells: int) -> list[TokenPair]:
    """In a fixed but random order, and without those that are too long to align."""
    pairs, cells = [], 0
    for index in random.Random(1).sample(range(size), min(size, MOST_PAIRS)):
        source, target = pair_at(index)
        if max(len(source), len(target)) <= LONGEST_SENTENCE:
            pairs.append((source.long(), target.long()))
            if (cells := cells + len(source) * len(target)) > most_cells:
                break
    return pairs


def batches_of(pairs: Sequence[TokenPair], pad: int) -> list[TokenPair]:
    """Of like length, so that little is padding."""
    groups: list[list[TokenPair]] = [[]]
    for pair in sorted(pairs, key=lambda pair: max(map(len, pair))):
        if len(groups[-1]) * max(map(len, pair)) ** 2 > CELLS_AT_ONCE:
            groups.append([])
        groups[-1].append(pair)
    return [padded(own, pad) for own in groups if own]


def padded(pairs: Sequence[TokenPair], pad: int) -> TokenPair:
    source, target = (pad_sequence(list(side), True, pad) for side in zip(*pairs, strict=True))
    return source, target


def direction_of(finders: Sequence["WordFinder"], source: Tensor, target: Tensor) -> Tensor:
    """A key for each pair's two languages."""
    return joined_key(finders[0].languages(source), finders[1].languages(target))


def joined_key(first: Tensor, second: Tensor | int) -> Tensor:
    """A hash of the two, in this order. Overflow wraps around."""
    scrambled = (first + 1) * ODD_CONSTANT
    return (scrambled ^ (scrambled >> 29)) * ODD_CONSTANT + second


class WordFinder(nn.Module):
    token_counts: Tensor  # (languages, vocabulary)
    usable: Tensor  # (vocabulary,)
    punctuation: Tensor  # (vocabulary,)
    symbols: Tensor  # (vocabulary,), a key for the spelling that is the same in any dictionary
    unspaced: Tensor  # (vocabulary,), letters of a script without spaces
    notable: Tensor  # (vocabulary,), with a digit or a capital

    def __init__(self, dictionary: Vocabulary, token_counts: Tensor, protected_prefix: int) -> None:
        super().__init__()
        self.protected_prefix, self.word_starts = protected_prefix, WordStarts(dictionary)
        self.register_buffer("token_counts", token_counts)
        self.register_buffer("usable", ordinary_tokens(dictionary) & token_counts.any(dim=0))
        self.register_buffer("punctuation", punctuation_tokens(dictionary))
        self.register_buffer("unspaced", unspaced_letters(dictionary))
        spelt = [zlib.crc32(symbol.encode()) for symbol in dictionary.symbols]
        self.register_buffer("symbols", joined_key(torch.tensor(spelt), 0))
        self.register_buffer("notable", spelling_traits(dictionary)[:, :2].any(dim=1))

    def languages(self, tokens: Tensor) -> Tensor:
        return likeliest_language(self.token_counts, tokens)

    def free(self, tokens: Tensor) -> Tensor:
        """Which positions of (batch, time) may change."""
        positions = torch.arange(tokens.size(1), device=tokens.device)
        return self.usable[tokens] & (positions >= self.protected_prefix)

    def find(self, tokens: Tensor, direction: Tensor) -> Words:
        """tokens: (batch, time). Words of different directions, (batch,), get different keys."""
        positions = torch.arange(tokens.size(1), device=tokens.device).expand_as(tokens)
        first = self.word_starts(tokens)
        word = first.cumsum(dim=1) - 1

        def summed(values: Tensor) -> Tensor:
            return torch.zeros_like(tokens).scatter_add_(1, word, values.long())

        starts, lengths = summed(positions * first), summed(torch.ones_like(tokens))
        places = joined_key(direction.unsqueeze(1), positions - starts.gather(1, word))
        keys = summed(joined_key(joined_key(places, tokens), 0))
        fixed = summed(~self.free(tokens))
        keys = keys.masked_fill((fixed > 0) | (summed(self.unspaced[tokens]) > LONGEST_WORD), 0)
        width = int(keys.ne(0).any(dim=0).cumsum(dim=0).argmax()) + 1  # up to the last in use
        marks = summed(joined_key(tokens, 0) * self.punctuation[tokens])
        return Words(*(each[:, :width] for each in (keys, starts, starts + lengths, marks)))

    def spellings(self, tokens: Tensor, words: Words) -> Tensor:
        """As (batch, words), a key for a word's subwords and how often its row has had them.

        It is 0 for a common word in lower case, which two languages may share by chance.
        """
        sums = F.pad(self.symbols[tokens].cumsum(dim=1), (1, 0))
        keys = sums.gather(1, words.ends) - sums.gather(1, words.starts)
        earlier = keys.unsqueeze(2).eq(keys.unsqueeze(1)).tril().sum(dim=2)
        notable = (words.ends - words.starts > 1) | self.notable[tokens.gather(1, words.starts)]
        return joined_key(keys, earlier) * (notable & words.usable)


class Lexicon(nn.Module):
    """IBM Model 1 in each direction, with the diagonal and sparse priors of Dyer et al.'s
    fast_align. Its tables are (batch, 1 + source words, 1 + target words), where the first row
    and column stand for "no word"."""

    keys: Tensor  # (entries,), sorted
    probabilities: Tensor  # (entries, 2): of the target word given the source word, and back

    def __init__(self, batches: Sequence[tuple[Words, Words]]) -> None:
        super().__init__()
        keys = torch.cat([_cell_keys(*batch).unique() for batch in batches]).unique()
        cells = [torch.searchsorted(keys, _cell_keys(*batch)).int() for batch in batches]
        both = [_learn(batches, cells, len(keys), given) for given in (SOURCE, TARGET)]
        probabilities = torch.stack(both, dim=1)
        kept = probabilities.amax(dim=1) >= min(FORGOTTEN, float(probabilities.max()))
        self.register_buffer("keys", keys[kept])
        self.register_buffer("probabilities", probabilities[kept])

    def align(self, source: Words, target: Words) -> Tensor:
        """The links, as (batch, source words, target words).

        They are those that both directions choose, grown by neighbours that one of them chooses.
        """
        choices = []
        for given, table in self._tables(source, target).items():
            best = table.argmax(dim=given, keepdim=True)
            chosen = torch.zeros_like(table, dtype=torch.bool).scatter_(given, best, True)
            choices.append(chosen[:, 1:, 1:])
        links, either = choices[0] & choices[1], choices[0] | choices[1]
        for _ in range(GROWING_STEPS):
            lonely = ~links.any(dim=SOURCE, keepdim=True) | ~links.any(dim=TARGET, keepdim=True)
            links |= either & lonely & _beside(links)
        return links

    def likelihoods(self, source: Words, target: Words) -> tuple[Tensor, Tensor]:
        """Of each word of the source, and of the target, given the other side: (batch, words)."""
        tables = self._tables(source, target)
        return tables[TARGET].sum(dim=TARGET)[:, 1:], tables[SOURCE].sum(dim=SOURCE)[:, 1:]

    def look_up(self, source: Words, target: Words) -> tuple[Tensor, ...]:
        """Two tables, with no regard to places: of targets given sources, and back."""
        keys = _cell_keys(source, target)
        entries = torch.searchsorted(self.keys, keys).clamp_max(len(self.keys) - 1)
        return (self.probabilities[entries] * self.keys[entries].eq(keys).unsqueeze(-1)).unbind(-1)

    def _tables(self, source: Words, target: Words) -> dict[int, Tensor]:
        """For each side that is given, the chance that each of its words yields each other one."""
        by_side = zip((SOURCE, TARGET), self.look_up(source, target), strict=True)
        return {given: own * _prior(source, target, given) for given, own in by_side}


def _learn(
    batches: Sequence[tuple[Words, Words]], cells: Sequence[Tensor], entries: int, given: int
) -> Tensor:
    """For each entry, the probability of one of its words when the other is given."""
    given_keys = torch.zeros(entries, dtype=torch.long)
    for batch, own in zip(batches, cells, strict=True):
        given_keys[own.long()] = _word_keys(*batch)[given - 1].expand_as(own)
    given_words = given_keys.unique(return_inverse=True)[1]
    priors = [_prior(*batch, given) for batch in batches]
    probabilities = torch.ones(entries)
    for _ in range(ROUNDS):
        counts = torch.full((entries,), PSEUDO_COUNT)
        for own, prior in zip(cells, priors, strict=True):
            own = own.long()
            posterior = F.normalize(probabilities[own] * prior, p=1, dim=given, eps=1e-30)
            counts.index_add_(0, own.flatten(), posterior.flatten())
        totals = torch.bincount(given_words, counts)
        # Variational Bayes, so that a rare word does not take on all that stands near it.
        probabilities = (counts.digamma() - totals.digamma()[given_words]).exp() + 1e-12
    return probabilities


def _word_keys(source: Words, target: Words) -> tuple[Tensor, Tensor]:
    rows, columns = F.pad(source.keys, (1, 0)), F.pad(target.keys, (1, 0))
    return rows.unsqueeze(TARGET), columns.unsqueeze(SOURCE)


def _cell_keys(source: Words, target: Words) -> Tensor:
    return joined_key(*_word_keys(source, target))


def _prior(source: Words, target: Words, given: int) -> Tensor:
    """Where each word of one side comes from. It sums to one over the `given` dimension."""
    places = [
        (side.usable.cumsum(dim=1) - 0.5) / side.usable.sum(dim=1, keepdim=True).clamp_min(1)
        for side in (source, target)
    ]
    distance = (places[0].unsqueeze(TARGET) - places[1].unsqueeze(SOURCE)).abs()
    usable = source.usable.unsqueeze(TARGET) & target.usable.unsqueeze(SOURCE)
    nearness = (-TENSION * distance).exp() * usable
    # This sum is exact in double precision, so a pair's links do not depend on its batch's width.
    nearness /= nearness.sum(dim=given, keepdim=True, dtype=torch.float64).float().clamp_min(1e-12)
    prior = F.pad((1 - UNALIGNED) * nearness, (1, 0, 1, 0))
    prior.select(given, 0)[:, 1:] = UNALIGNED * (target if given == SOURCE else source).usable
    return prior


def _beside(links: Tensor) -> Tensor:
    """The cells that touch a link, by a corner too."""
    padded = F.pad(links, (1, 1, 1, 1))
    rows = padded[:, :-2] | padded[:, 1:-1] | padded[:, 2:]
    return rows[..., :-2] | rows[..., 1:-1] | rows[..., 2:]
