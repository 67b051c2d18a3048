"""The chance that a pair is a translation, by a mixture of those and of pairs made at random."""

from collections import defaultdict
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from s2sdm.augmenters.alignment import (
    LONGEST_SENTENCE,
    Lexicon,
    TokenPair,
    WordFinder,
    Words,
    batches_of,
    direction_of,
    joined_key,
    padded,
    sample_of,
)
from s2sdm.corpus import Corpus
from s2sdm.protocols import SIDES

FEWEST_PAIRS, MOST_CELLS, PAIRS_AT_ONCE = 500, 8_000_000, 1000
MOST_SUBWORDS = 3000  # on a side, by which each source is set against each target
EXPLAINED = 0.6  # the share of a translation's subwords that a lexicon is expected to account for
LEAST_SHARE = 0.02  # of mismatched pairs, below which they are not told from free translations
MOST_CONFUSION = 0.2  # the share of pairs made at random that may pass for translations


def judge_of(corpus: Corpus, most_mismatched: float) -> "Judge | None":
    """None where every pair is to be trusted. So it is in a dialogue, say, where the sides of a
    good pair tell little of each other."""
    pairs = sample_of(corpus.__getitem__, len(corpus), MOST_CELLS) if most_mismatched else []
    if len(pairs) < FEWEST_PAIRS:
        return None
    finders = [
        WordFinder(
            corpus.dictionaries[s], corpus.token_counts(s), corpus.protected_prefixes.get(s, 0)
        )
        for s in SIDES
    ]
    judge = Judge(finders, pairs, corpus.dictionaries["target"].pad())
    is_clear = judge.confusion <= MOST_CONFUSION
    return judge if is_clear and LEAST_SHARE <= judge.mismatched <= most_mismatched else None


class Judge:
    """Tells translations from pairs made at random, by their subwords and their lengths.

    A lexicon explains any pair that it was learnt from, so each half of the pairs judges the other.
    """

    def __init__(self, finders: Sequence[WordFinder], pairs: Sequence[TokenPair], pad: int) -> None:
        self.finders, self.pad = finders, pad
        self.base_rates = [F.normalize(each.token_counts, p=1, dim=1) for each in finders]
        halves: tuple[list[TokenPair], list[TokenPair]] = [], []
        at_random = []
        for (half, _), own in self._by_half_and_direction(pairs).items():
            halves[half].extend(own)
            at_random += [(own[row - len(own) // 2][0], pair[1]) for row, pair in enumerate(own)]
        self.lexicons = [self.lexicon_of(other or pairs) for other in reversed(halves)]
        real, made = (
            torch.cat([self._measures(*batch) for batch in batches_of(own, pad)])
            for own in (pairs, at_random)
        )
        self.usual_ratio = real[:, 2].median()
        self.coefficients, self.log_odds = fit_mixture(self._traits(real), self._traits(made))
        self.mismatched = float(self.log_odds.sigmoid())
        self.confusion = float((self._traits(made) @ self.coefficients).sigmoid().mean())

    def weights(self, source: Tensor, target: Tensor) -> Tensor:
        """The chance that each row of (batch, time) is a translation, or 1 if it is too long."""
        measures = self._measures(source[:, :LONGEST_SENTENCE], target[:, :LONGEST_SENTENCE])
        chances = (self._traits(measures) @ self.coefficients - self.log_odds).sigmoid().float()
        beyond = torch.cat([source[:, LONGEST_SENTENCE:], target[:, LONGEST_SENTENCE:]], dim=1)
        return chances.masked_fill(beyond.ne(self.pad).any(dim=1), 1)

    def weights_of(self, pairs: Sequence[TokenPair]) -> Tensor:
        blocks = (pairs[start : start + 64] for start in range(0, len(pairs), 64))
        return torch.cat([self.weights(*padded(block, self.pad)) for block in blocks])

    def lexicon_of(self, pairs: Sequence[TokenPair]) -> Lexicon:
        pairs = sample_of(pairs.__getitem__, len(pairs), MOST_CELLS)
        return Lexicon([self._subwords(*batch) for batch in batches_of(pairs, self.pad)])

    def crossed(self, source: Tensor, target: Tensor, lexicon: Lexicon) -> Tensor:
        """How much likelier each source and each target are as a translation than at random, as
        logs in (sources, targets). They are of one direction. Word order does not count."""
        sides, direction = (source, target), direction_of(self.finders, source[:1], target[:1])
        bags, words, rates = [], [], []
        for finder, tokens, base in zip(self.finders, sides, self.base_rates, strict=True):
            totals = tokens[free := finder.free(tokens)].bincount(minlength=len(finder.usable))
            kept = totals.topk(min(MOST_SUBWORDS, int(totals.count_nonzero()))).indices
            columns = torch.full_like(totals, len(kept)).scatter_(0, kept, torch.arange(len(kept)))
            counts = torch.zeros(len(tokens), len(kept) + 1)  # the last is for all the rest
            bags.append(counts.scatter_add_(1, columns[tokens], free.float())[:, :-1])
            words.append(Words(joined_key(direction, kept[None]), *[tokens[:1, :0]] * 3))
            rates.append(base[finder.languages(tokens)[0], kept].clamp_min(1e-9))
        there, back = (table[0, 1:, 1:] for table in lexicon.look_up(*words))
        evidence = _evidence(F.normalize(bags[0], p=1) @ there / rates[1]) @ bags[1].T
        evidence += bags[0] @ _evidence(F.normalize(bags[1], p=1) @ back.T / rates[0]).T
        ours, theirs = (bag.sum(dim=1) + 1 for bag in bags)
        rows = (
            torch.stack([own, length + theirs, (length / theirs).log()], dim=1)
            for own, length in zip(evidence, ours, strict=True)
        )
        return torch.stack([(self._traits(row) @ self.coefficients).float() for row in rows])

    def _half(self, target: Tensor) -> Tensor:
        """By its tokens, so that a pair is known in any batch."""
        return (target * self.finders[1].free(target)).sum(dim=1) % 2

    def _by_half_and_direction(
        self, pairs: Sequence[TokenPair]
    ) -> dict[tuple[int, int], list[TokenPair]]:
        groups = defaultdict(list)
        for start in range(0, len(pairs), PAIRS_AT_ONCE):
            source, target = padded(block := pairs[start : start + PAIRS_AT_ONCE], self.pad)
            keys = self._half(target).tolist(), direction_of(self.finders, source, target).tolist()
            for pair, half, direction in zip(block, *keys, strict=True):
                groups[half, direction].append(pair)
        return groups

    def _subwords(self, *sides: Tensor) -> tuple[Words, Words]:
        """Each as a word. A small corpus has most whole words too seldom to judge by."""
        direction = direction_of(self.finders, *sides).unsqueeze(1)
        source, target = (
            Words(joined_key(direction, tokens) * finder.free(tokens), *[tokens[:, :0]] * 3)
            for finder, tokens in zip(self.finders, sides, strict=True)
        )
        return source, target

    def _measures(self, source: Tensor, target: Tensor) -> Tensor:
        """As (batch, 3): the log of how much likelier each side makes the other's subwords, the
        count of those, and the log of the two lengths' ratio."""
        found, half = torch.zeros(len(source), 3), self._half(target)
        for own in half.unique().tolist():
            rows = half.eq(own)
            sides = source[rows], target[rows]
            subwords = self._subwords(*sides)
            likelihoods = self.lexicons[own].likelihoods(*subwords)
            for side, tokens in enumerate(sides):
                languages = self.finders[side].languages(tokens).unsqueeze(1)
                gain = likelihoods[side] / self.base_rates[side][languages, tokens].clamp_min(1e-9)
                usable = subwords[side].usable
                evidence = (_evidence(gain) * usable).sum(dim=1)
                length = usable.sum(dim=1) + 1.0
                found[rows] += torch.stack([evidence, length, (1 - 2 * side) * length.log()], dim=1)
        return found

    def _traits(self, measures: Tensor) -> Tensor:
        evidence, length, ratio = measures.double().unbind(dim=1)
        root, oddness = length.sqrt(), (ratio - self.usual_ratio).abs()
        return torch.stack([evidence / root, root, oddness, oddness * root, root**0], dim=1)


def _evidence(gain: Tensor) -> Tensor:
    return (EXPLAINED * gain + 1 - EXPLAINED).log()


def fit_mixture(real: Tensor, made: Tensor) -> tuple[Tensor, Tensor]:
    """Takes the `real` rows for translations mixed with rows like those `made` at random.

    The ratio of their densities is then π + (1 − π) exp(traits · coefficients), which is fitted by
    telling the two apart. Both are (rows, traits). Returns the coefficients, and π's log-odds.
    """
    coefficients = real.new_zeros(real.size(1)).requires_grad_()
    log_odds = real.new_full((), -2).requires_grad_()
    optimiser = torch.optim.LBFGS(
        [coefficients, log_odds], max_iter=200, line_search_fn="strong_wolfe"
    )

    def log_ratio(traits: Tensor) -> Tensor:
        return F.logsigmoid(log_odds).logaddexp(F.logsigmoid(-log_odds) + traits @ coefficients)

    def loss() -> Tensor:
        optimiser.zero_grad()
        (
            value := F.softplus(-log_ratio(real)).mean() + F.softplus(log_ratio(made)).mean()
        ).backward()
        return value

    optimiser.step(loss)
    return coefficients.detach(), log_odds.detach()
