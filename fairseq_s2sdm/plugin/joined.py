"""Trains on pairs joined end to end (Nguyen et al. 2021), for text longer than the training set's.

A model that has seen only short sentences stops early on long ones, whatever the length penalty.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairseq_s2sdm.speed.updates import TightlyBatchedPairs
from s2sdm.protocols import SIDES

Sample = dict[str, Any]


class JoinedPairs(TightlyBatchedPairs):
    """In a share of the batches, the rows join two by two. So a batch costs what it did."""

    share, longest, seed, epoch = 0.0, 0, 1, 1
    tag_length = 0  # at the start of each source
    # Otherwise fairseq keeps its worker processes, whose copies would never learn of a new epoch.
    can_reuse_epoch_itr_across_epochs = False

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def direction_of(self, index: int) -> int:
        """Only pairs of one direction are joined."""
        return 0

    def collater(self, samples: list[Sample], pad_to_length: Any = None) -> dict[str, Any]:
        return self.collate_rows(self.rows_of(samples), pad_to_length)

    def rows_of(self, samples: list[Sample]) -> list[list[Sample]]:
        """The one or two pairs of each row."""
        if self.share and len(samples) > 1:
            generator = np.random.default_rng([self.seed, self.epoch, samples[0]["id"], 2])
            fits = 2 * max(self.num_tokens(each["id"]) for each in samples) <= self.longest
            if fits and generator.random() < self.share:
                groups = defaultdict(list)
                for place in generator.permutation(len(samples)):
                    groups[self.direction_of(samples[place]["id"])].append(samples[place])
                return [own[n : n + 2] for own in groups.values() for n in range(0, len(own), 2)]
        return [[sample] for sample in samples]

    def collate_rows(self, rows: list[list[Sample]], pad_to_length: Any) -> dict[str, Any]:
        """A row has the id of its first pair."""
        tags = {"source": self.tag_length, "target": 0}
        samples = [
            row[0] | {side: joined([pair[side] for pair in row], tags[side]) for side in SIDES}
            for row in rows
        ]
        return super().collater(samples, pad_to_length)


def join_pairs(dataset: Any, share: float, longest: int, seed: int) -> None:
    """`longest` is the most tokens that the model takes on a side."""
    if type(dataset) is TightlyBatchedPairs:
        dataset.__class__ = JoinedPairs
    dataset.share, dataset.longest, dataset.seed = share, longest, seed


def joined(sentences: Sequence[Tensor], tag_length: int) -> Tensor:
    """Only the first keeps its tag, and only the last its end mark."""
    *earlier, last = sentences[0], *(sentence[tag_length:] for sentence in sentences[1:])
    return torch.cat([*(sentence[:-1] for sentence in earlier), last])
