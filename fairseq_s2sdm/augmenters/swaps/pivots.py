"""Synonyms by way of the other language: words that are translated alike.

The idea is Bannard and Callison-Burch's (2005). Two words' likeness is the Bhattacharyya
coefficient of their distributions of translations, from 0 to 1.
"""

import torch
from fairseq.data import Dictionary
from torch import Tensor

from fairseq_s2sdm.augmenters.swaps.words import Words
from fairseq_s2sdm.augmenters.synonyms import Synonyms

FEWEST_LINKS = 3  # a rarer pair of words is mostly a fault of the alignment
MOST_PER_TRANSLATION = 32  # words that are compared, since their pairs grow as the square
LEAST_LIKENESS, LIKENESS_POWER = 0.6, 4.0
FREQUENCY_POWER = 0.5


def translated_tokens(tokens: Tensor, own: Words, other: Words, links: Tensor) -> Tensor:
    """Each one-token word that is linked to one word alone, and that word's key, as (links, 2).

    tokens: (batch, time). links: (batch, own words, other words).
    """
    alone = links.sum(dim=1, keepdim=True).eq(1) & links.sum(dim=2, keepdim=True).eq(1)
    short = (own.ends - own.starts).eq(1).unsqueeze(2)
    rows, words, others = (links & alone & short).nonzero(as_tuple=True)
    return torch.stack([tokens[rows, own.starts[rows, words]], other.keys[rows, others]], dim=1)


def learn_synonyms(translated: Tensor, dictionary: Dictionary, most: int) -> Synonyms | None:
    """`translated` is `translated_tokens` for a whole corpus. None if no two words are alike."""
    size = len(dictionary)
    pivots = translated[:, 1].unique(return_inverse=True)[1]
    cells, counts = (pivots * size + translated[:, 0]).unique(return_counts=True)
    cells, counts = cells[counts >= FEWEST_LINKS], counts[counts >= FEWEST_LINKS].float()
    pivots, words = cells // size, cells % size
    totals = torch.zeros(size).index_add_(0, words, counts)
    roots = (counts / totals[words]).sqrt()

    first, second = _pairs_within(pivots, _ranks_within(pivots, counts) < MOST_PER_TRANSLATION)
    pairs, which = (words[first] * size + words[second]).unique(return_inverse=True)
    likeness = torch.zeros(len(pairs)).index_add_(0, which, roots[first] * roots[second])
    pairs, likeness = pairs[likeness >= LEAST_LIKENESS], likeness[likeness >= LEAST_LIKENESS]
    if not len(pairs):
        return None

    words, synonyms = pairs // size, pairs % size
    log_odds = LIKENESS_POWER * likeness.log()
    log_odds += FREQUENCY_POWER * (totals[synonyms] / totals[words]).log()
    ranks = _ranks_within(words, log_odds)
    kept = ranks < most
    places = words[kept], ranks[kept]
    tokens = torch.full((size, most), dictionary.pad()).index_put_(places, synonyms[kept])
    return Synonyms(dictionary, tokens, torch.zeros(size, most).index_put_(places, log_odds[kept]))


def _ranks_within(groups: Tensor, scores: Tensor) -> Tensor:
    """From 0 for the highest score of each group. `groups` is sorted."""
    order = scores.argsort(descending=True, stable=True)
    order = order[groups[order].argsort(stable=True)]
    return order.argsort() - torch.searchsorted(groups, groups)


def _pairs_within(groups: Tensor, used: Tensor) -> tuple[Tensor, Tensor]:
    """The places of every two used members of a group, both ways round. `groups` is sorted."""
    places = used.nonzero().squeeze(1)
    steps = [(places[:-step], places[step:]) for step in range(1, MOST_PER_TRANSLATION)]
    first, second = map(torch.cat, zip(*steps, strict=True))
    same = groups[first] == groups[second]
    return torch.cat([first[same], second[same]]), torch.cat([second[same], first[same]])
