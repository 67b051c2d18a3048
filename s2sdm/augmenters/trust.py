"""A pair that is no translation teaches a model to invent, so it loses its source.

Each target has two candidate sources: its own, and an empty one that explains any sentence equally
badly. The first's importance weight is the chance that the pair is a translation. One of the two
is drawn by those weights, so no update costs more, and a corpus without such pairs is untouched.

Where rows have slipped, a doubted target's real source stands in another doubted pair. So those
sources are candidates too, and one that clearly outweighs the rest is taken.
"""

import logging
import math
import sys
from dataclasses import replace
from itertools import compress

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from s2sdm.augmenters.alignment import direction_of, padded, sample_of
from s2sdm.augmenters.base import PairAugmenter, register_augmenter
from s2sdm.augmenters.judge import PAIRS_AT_ONCE, Judge, judge_of
from s2sdm.batch import Batch
from s2sdm.corpus import Corpus
from s2sdm.host import to_device, to_host

logger = logging.getLogger(__name__)

DOUBTED = 0.5  # a weight below this
MOST_DOUBTED = 4000  # of a direction, since each is set against each
MOST_FALSE = 0.05  # of the sources that are found

Key = tuple[tuple[int, ...], ...]


@register_augmenter("trust")
class Trust(PairAugmenter):
    judge: Judge | None = None

    def fit(self, corpus: Corpus) -> None:
        self.judge = judge_of(corpus, self.settings.most_mismatched)
        if self.judge:
            found = lost_sources(self.judge, corpus)
            longest = corpus.max_lengths.get("source", math.inf)
            self.found = {key: source for key, source in found.items() if len(source) <= longest}
            logger.info(
                f"about {self.judge.mismatched:.0%} of the pairs seem to be no translations. "
                f"{len(self.found):,} targets get another pair's source, and the rest teach only "
                "their language. --dm-most-mismatched 0 trusts them all"
            )

    def __call__(self, batch: Batch) -> Batch:
        if self.judge is None:
            return batch
        source, target = to_host(batch.source, batch.target)
        doubted = torch.rand(len(source)) >= self.judge.weights(source, target)
        filled = source.ne(batch.pad).cumsum(dim=1)
        # Tags and the end mark stay, and so does the last token where there is no such mark.
        dropped = doubted[:, None] & self.judge.finders[0].free(source) & (filled < filled[:, -1:])
        rows, stays = [], source.ne(batch.pad) & ~dropped
        for own, its_target, kept in zip(source, target, stays, strict=True):
            key = key_of(own[own != batch.pad], its_target[its_target != batch.pad])
            rows.append(self.found.get(key, own[kept]))
        mended = pad_sequence(rows, batch_first=True, padding_value=batch.pad)
        return replace(batch, source=to_device(batch.source.device, mended)[0])


def key_of(*sentences: Tensor) -> Key:
    return tuple(tuple(each.tolist()) for each in sentences)


def lost_sources(judge: Judge, corpus: Corpus) -> dict[Key, Tensor]:
    """For a doubted pair, the source of another that its target translates, if one clearly does.

    The best of many sources may fit by chance. As many sources of trusted pairs, which are known
    to belong elsewhere, compete with them and show how often (Elias and Gygi 2007).
    """
    sample = sample_of(corpus.__getitem__, len(corpus), most_cells=sys.maxsize)
    pairs = list({key_of(*pair): pair for pair in sample}.values())
    is_trusted = judge.weights_of(pairs) >= DOUBTED
    if is_trusted.all() or not is_trusted.any():
        return {}
    lexicon = judge.lexicon_of(list(compress(pairs, is_trusted.tolist())))
    source, target = padded(pairs, judge.pad)
    blocks = zip(source.split(PAIRS_AT_ONCE), target.split(PAIRS_AT_ONCE), strict=True)
    directions, found = torch.cat([direction_of(judge.finders, *each) for each in blocks]), {}
    for direction in directions.unique():
        rows, decoys = (
            (directions.eq(direction) & kind).nonzero().squeeze(1)[:MOST_DOUBTED]
            for kind in (~is_trusted, is_trusted)
        )
        if not 0 < len(rows) <= len(decoys):
            continue
        candidates = source[torch.cat([rows, decoys[: len(rows)]])]
        winners = _mutual_best(judge.crossed(candidates, target[rows], lexicon))
        is_real = winners[:, 0] < len(rows)
        is_sure = 1 + (~is_real).cumsum(dim=0) <= MOST_FALSE * is_real.cumsum(dim=0)
        count = int(is_sure.nonzero().max()) + 1 if is_sure.any() else 0
        for its_source, its_target in rows[winners[:count][is_real[:count]]].tolist():
            found[key_of(*pairs[its_target])] = pairs[its_source][0]
    return found


def _mutual_best(table: Tensor) -> Tensor:
    """The cells that lead both their row and their column, as (cells, 2), the highest first."""
    leads = table.eq(table.amax(dim=0, keepdim=True)) & table.eq(table.amax(dim=1, keepdim=True))
    return leads.nonzero()[table[leads].argsort(descending=True, stable=True)]
