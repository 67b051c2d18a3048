"""A split that mixes directions, or real pairs with synthetic ones, and repeats the scarcer."""

import logging
import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from fairseq.data import LanguagePairDataset, PrependTokenDataset
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import ConcatDataset, Dataset

from fairseq_s2sdm.plugin.back_translated import CANDIDATES, Candidates, SyntheticSources
from fairseq_s2sdm.plugin.joined import JoinedPairs, Sample, joined
from fairseq_s2sdm.text.binarized import lengths_of
from fairseq_s2sdm.text.directions import Direction, tag_for
from fairseq_s2sdm.text.folder import MONOLINGUAL, SYNTHETIC, DataFolder
from s2sdm import corpus

logger = logging.getLogger(__name__)


def copies_in_an_epoch(tokens: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """From each direction's real and synthetic target tokens to the copies of each kind.

    Real pairs are evened against the synthetic, and then each direction against the largest.
    """
    of_real = [_copies(real, synthetic) for real, synthetic in tokens]
    sizes = [n * real + synthetic for n, (real, synthetic) in zip(of_real, tokens, strict=True)]
    of_all = [_copies(size, max(sizes)) for size in sizes]
    return [(real * whole, whole) for real, whole in zip(of_real, of_all, strict=True)]


def _copies(own: int, other: int) -> int:
    """Halfway, on a log scale, between leaving them outnumbered and making them as many. That is
    sampling at a temperature of 2, in whole copies."""
    return max(1, round(math.sqrt(other / own)))


@dataclass(frozen=True)
class Pairs(Dataset[Sample]):
    sources: Any  # each has `sizes`
    targets: Any

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> Sample:
        return {"source": self.sources[index], "target": self.targets[index]}


class Part:
    """One direction's pairs."""

    def __init__(self, direction: Direction, loaded: LanguagePairDataset, *, tagged: bool) -> None:
        self.direction, self.loaded = direction, loaded
        self.opening = [loaded.src_dict.index(tag_for(direction[1]))] if tagged else []
        self.real = Pairs(PrependTokenDataset(loaded.src, *self.opening), loaded.tgt)
        self.synthetic: list[Pairs] = []

    def add_synthetic(self, data: DataFolder, proposals: Iterator[Candidates] | None) -> None:
        """Takes from `proposals` those of its own monolingual text."""
        if proposals and data.has_monolingual(data.target_lang):
            targets = data.target_ids(MONOLINGUAL)
            self._add(islice(proposals, len(targets)), targets)
        if data.has_synthetic:
            given = data.source_ids(SYNTHETIC)
            sources = ([given[row][:-1].tolist()] for row in range(len(given)))
            self._add(sources, data.target_ids(SYNTHETIC))

    def _add(self, sources: Iterable[Candidates], targets: Any) -> None:
        own = SyntheticSources(sources, self.loaded.src_dict, self.opening)
        self.synthetic.append(Pairs(own, targets))

    @property
    def tokens(self) -> tuple[int, int]:
        real, *synthetic = (int(lengths_of(p.targets).sum()) for p in (self.real, *self.synthetic))
        return real, sum(synthetic)


class Mixture(JoinedPairs):
    """An item is always the same pair, so whatever is counted or aligned in the corpus is too.

    With synthetic pairs, a batch adds "candidates", as (batch, CANDIDATES, time) and padded on the
    right, in an order that changes with the epoch. The first is its source. A real pair's are all
    its own source.
    """

    def __init__(self, parts: Sequence[Part], seed: int, *, is_training: bool) -> None:
        self.parts, self.seed, self.tag_length = parts, seed, len(parts[0].opening)
        self.has_synthetic = any(part.synthetic for part in parts)
        copies = [(1, 1)] * len(parts)
        if is_training:
            copies = copies_in_an_epoch([part.tokens for part in parts])
        blocks, self._directions = list[Pairs](), list[int]()
        for number, (part, (real, synthetic)) in enumerate(zip(parts, copies, strict=True)):
            blocks += (own := real * [part.real] + synthetic * part.synthetic)
            self._directions += [number] * len(own)
            if is_training:
                logger.info(
                    f"an epoch of {'-'.join(part.direction)} has {real} copies of "
                    f"{len(part.real):,} real pairs, and "
                    f"{synthetic * sum(map(len, part.synthetic)):,} back-translated ones"
                )
        sources, targets = [each.sources for each in blocks], [each.targets for each in blocks]
        like = parts[0].loaded
        super().__init__(
            ConcatDataset(sources),
            np.concatenate(list(map(lengths_of, sources))),
            like.src_dict,
            ConcatDataset(targets),
            np.concatenate(list(map(lengths_of, targets))),
            like.tgt_dict,
            left_pad_source=like.left_pad_source,
            left_pad_target=like.left_pad_target,
            pad_to_multiple=like.pad_to_multiple,
        )

    def by_direction(self) -> list[corpus.Direction]:
        """Each pair once, for augmenters that must keep the languages apart."""
        return [
            corpus.Direction(*part.direction, ConcatDataset([part.real, *part.synthetic]))
            for part in self.parts
        ]

    def direction_of(self, index: int) -> int:
        return self._directions[self._block_of(index)]

    def collater(self, samples: list[Sample], pad_to_length: Any = None) -> dict[str, Any]:
        if not (samples and self.has_synthetic):
            return super().collater(samples, pad_to_length)
        generator = np.random.default_rng([self.seed, self.epoch, samples[0]["id"]])

        def shuffled(sample: Sample) -> list[Tensor]:
            sources = self.src.datasets[block := self._block_of(sample["id"])]
            if not isinstance(sources, SyntheticSources):
                return [sample["source"]] * CANDIDATES
            own = sources.candidates(sample["id"] - self.src.cumulative_sizes[block - 1])
            return [own[place] for place in generator.permutation(CANDIDATES)]

        candidates = {int(sample["id"]): shuffled(sample) for sample in samples}
        firsts = [sample | {"source": candidates[sample["id"]][0]} for sample in samples]
        batch = self.collate_rows(rows := self.rows_of(firsts), pad_to_length)
        by_id = {int(row[0]["id"]): [candidates[pair["id"]] for pair in row] for row in rows}
        columns = (own for i in batch["id"].tolist() for own in zip(*by_id[i], strict=True))
        sources = [joined(own, self.tag_length) for own in columns]
        padded = pad_sequence(sources, batch_first=True, padding_value=self.src_dict.pad())
        return batch | {"candidates": padded.unflatten(0, (-1, CANDIDATES))}

    def _block_of(self, index: int) -> int:
        return bisect_right(self.src.cumulative_sizes, index)
