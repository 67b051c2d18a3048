"""Synonyms by way of the other language: words that are translated alike.

The idea is Bannard and Callison-Burch's (2005). Two words' likeness is the Bhattacharyya
coefficient of their distributions of translations, from 0 to 1.
"""

import logging

import torch
from torch import Tensor, nn

from s2sdm.augmenters.alignment import AlignedBatch, align_corpus
from s2sdm.corpus import Corpus
from s2sdm.protocols import Vocabulary
from s2sdm.vocabulary import WordStarts, following

logger = logging.getLogger(__name__)

FEWEST_LINKS = 3  # a rarer pair of words is mostly a fault of the alignment
MOST_PER_TRANSLATION = 32  # words that are compared, since their pairs grow as the square
LEAST_LIKENESS, LIKENESS_POWER = 0.6, 4.0
FREQUENCY_POWER = 0.5


class Synonyms(nn.Module):
    """For each word of one token, the words that may stand in for it."""

    tokens: Tensor  # (vocabulary, most synonyms), filled up with padding
    log_odds: Tensor  # the same shape: of the synonym against the word, whatever the context

    def __init__(self, dictionary: Vocabulary, tokens: Tensor, log_odds: Tensor) -> None:
        super().__init__()
        self.pad: int = dictionary.pad()
        self.register_buffer("tokens", tokens)
        self.register_buffer("log_odds", log_odds)
        self.word_starts = WordStarts(dictionary)

    def of(self, sentences: Tensor) -> tuple[Tensor, Tensor]:
        """Both tables' rows for (batch, time). A piece of a longer word gets only padding."""
        starts = self.word_starts(sentences)
        whole = (starts & following(starts)).unsqueeze(-1)
        return torch.where(whole, self.tokens[sentences], self.pad), self.log_odds[sentences]


def stored_synonyms(
    weights: dict[str, Tensor], dictionary: Vocabulary, device: torch.device
) -> Synonyms | None:
    """Those among an augmenter's weights."""
    if "synonyms.tokens" not in weights:
        return None
    tables = (weights[f"synonyms.{name}"].clone() for name in ("tokens", "log_odds"))
    return Synonyms(dictionary, *tables).to(device)


def synonyms_in(corpus: Corpus, side: str, most: int) -> Synonyms | None:
    if (alignment := corpus.once(align_corpus)) is None:
        return None
    translated = torch.cat([translated_tokens(batch, side) for batch in alignment.batches])
    found = learn_synonyms(translated, corpus.dictionaries[side], most)
    words = int(found.tokens[:, 0].ne(found.pad).sum()) if found else 0
    logger.info(f"found synonyms for {words:,} {side} words")
    return found


def translated_tokens(batch: AlignedBatch, side: str) -> Tensor:
    """Each one-token word that is linked to one word alone, and that word's key, as (links, 2)."""
    tokens, own, other, links = batch.tokens[0], batch.source, batch.target, batch.links
    if side == "target":
        tokens, own, other, links = batch.tokens[1], other, own, links.mT
    alone = links.sum(dim=1, keepdim=True).eq(1) & links.sum(dim=2, keepdim=True).eq(1)
    short = (own.ends - own.starts).eq(1).unsqueeze(2)
    rows, words, others = (links & alone & short).nonzero(as_tuple=True)
    return torch.stack([tokens[rows, own.starts[rows, words]], other.keys[rows, others]], dim=1)


def learn_synonyms(translated: Tensor, dictionary: Vocabulary, most: int) -> Synonyms | None:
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
