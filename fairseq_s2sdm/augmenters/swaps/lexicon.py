"""Which words translate each other, learnt by EM from the training pairs.

It is IBM Model 1 in each direction, with the preference for the diagonal and the sparse prior of
Dyer et al.'s fast_align. A grid is (batch, 1 + source words, 1 + target words): its first row and
column stand for "no word".
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_s2sdm.augmenters.swaps.words import Words, joined_key

ROUNDS = 6
UNALIGNED, TENSION, PSEUDO_COUNT = 0.08, 3.0, 0.01
FORGOTTEN = 1e-8  # pairs of words less likely than this both ways are not kept
GROWING_STEPS = 2
SOURCE, TARGET = 1, 2  # dimensions of a grid


class Lexicon:
    keys: Tensor  # (entries,), sorted
    probabilities: Tensor  # (entries, 2): of the target word given the source word, and back

    def __init__(self, batches: Sequence[tuple[Words, Words]]) -> None:
        keys = torch.cat([_cell_keys(*batch).unique() for batch in batches]).unique()
        cells = [torch.searchsorted(keys, _cell_keys(*batch)).int() for batch in batches]
        both = [_learn(batches, cells, len(keys), given) for given in (SOURCE, TARGET)]
        probabilities = torch.stack(both, dim=1)
        kept = probabilities.amax(dim=1) >= min(FORGOTTEN, float(probabilities.max()))
        self.keys, self.probabilities = keys[kept], probabilities[kept]

    def align(self, source: Words, target: Words) -> Tensor:
        """The links, as (batch, source words, target words).

        They are those that both directions choose, grown by neighbours that one of them chooses.
        """
        keys = _cell_keys(source, target)
        entries = torch.searchsorted(self.keys, keys).clamp_max(len(self.keys) - 1)
        probabilities = self.probabilities[entries] * self.keys[entries].eq(keys).unsqueeze(-1)
        choices = []
        for given, own in zip((SOURCE, TARGET), probabilities.unbind(-1), strict=True):
            best = (own * _prior(source, target, given)).argmax(dim=given, keepdim=True)
            chosen = torch.zeros_like(keys, dtype=torch.bool).scatter_(given, best, True)
            choices.append(chosen[:, 1:, 1:])
        links, either = choices[0] & choices[1], choices[0] | choices[1]
        for _ in range(GROWING_STEPS):
            lonely = ~links.any(dim=SOURCE, keepdim=True) | ~links.any(dim=TARGET, keepdim=True)
            links |= either & lonely & _beside(links)
        return links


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
    return F.pad(source.keys, (1, 0)).unsqueeze(TARGET), F.pad(target.keys, (1, 0)).unsqueeze(
        SOURCE
    )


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
    nearness = F.normalize((-TENSION * distance).exp() * usable, p=1, dim=given)
    prior = F.pad((1 - UNALIGNED) * nearness, (1, 0, 1, 0))
    prior.select(given, 0)[:, 1:] = UNALIGNED * (target if given == SOURCE else source).usable
    return prior


def _beside(links: Tensor) -> Tensor:
    """The cells that touch a link, by a corner too."""
    padded = F.pad(links, (1, 1, 1, 1))
    rows = padded[:, :-2] | padded[:, 1:-1] | padded[:, 2:]
    return rows[..., :-2] | rows[..., 1:-1] | rows[..., 2:]
