"""A training set of real pairs, and of real targets with several synthetic sources each."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq.data import Dictionary, LanguagePairDataset
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import ConcatDataset, Dataset

from fairseq_s2sdm.files import file_lines
from fairseq_s2sdm.plugin.joined import JoinedPairs, joined
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

CANDIDATES = 4


def copies_of_real_pairs(real_tokens: int, synthetic_tokens: int) -> int:
    """Halfway, on a log scale, between leaving them outnumbered and giving them half an epoch."""
    return max(1, round(math.sqrt(synthetic_tokens / real_tokens)))


class SyntheticSources(Dataset[Tensor]):
    """A file with a line for each target, and on it the subwords of each candidate between tabs.

    Each gets the tag `<s>` before its end mark. Every dictionary has that symbol and no text gives
    it, and at the end it leaves the words in the positions that they have in a real source.
    """

    def __init__(self, path: Path, dictionary: Dictionary) -> None:
        ending, rows, lengths = [dictionary.bos(), dictionary.eos()], [], []
        for line in file_lines(path, any_size=True):
            own = [[*map(dictionary.index, cell.split()), *ending] for cell in line.split("\t")]
            own = (own * CANDIDATES)[:CANDIDATES]
            rows.append(np.concatenate(own).astype(np.int32))
            lengths.append(list(map(len, own)))
        self._rows, self._lengths = rows, np.array(lengths).reshape(-1, CANDIDATES)
        self.sizes = self._lengths.max(axis=1)  # what a row takes up in a batch

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Tensor:
        return self.candidates(index)[0]

    def candidates(self, index: int) -> Sequence[Tensor]:
        return torch.from_numpy(self._rows[index]).long().split(self._lengths[index].tolist())


class BackTranslatedPairs(JoinedPairs):
    """An item is always the same pair, so whatever is counted or aligned in the corpus is too.

    A batch adds "candidates", as (batch, CANDIDATES, time) and padded on the right, in an order
    that changes with the epoch. The first is its source. A real pair's are all its own source.
    """

    def __init__(self, real: LanguagePairDataset, targets: Any, sources: Path, seed: int) -> None:
        self.synthetic = synthetic = SyntheticSources(sources, real.src_dict)
        if len(synthetic) != len(targets):
            raise UserError(
                f"{sources} has {len(synthetic):,} lines, but the data has {len(targets):,} "
                "monolingual sentences"
            )
        copies = copies_of_real_pairs(real.tgt_sizes.sum(), targets.sizes.sum())
        logger.info(
            f"an epoch has {copies} copies of {len(real):,} real pairs, and {len(targets):,} "
            "back-translated ones"
        )
        self.real_rows, self.seed = copies * len(real), seed
        super().__init__(
            ConcatDataset([*copies * [real.src], synthetic]),
            np.concatenate([*copies * [real.src_sizes], synthetic.sizes]),
            real.src_dict,
            ConcatDataset([*copies * [real.tgt], targets]),
            np.concatenate([*copies * [real.tgt_sizes], targets.sizes]),
            real.tgt_dict,
            left_pad_source=real.left_pad_source,
            left_pad_target=real.left_pad_target,
            pad_to_multiple=real.pad_to_multiple,
        )

    def collater(self, samples: list[dict[str, Any]], pad_to_length: Any = None) -> dict[str, Any]:
        if not samples:
            return {}
        generator = np.random.default_rng([self.seed, self.epoch, samples[0]["id"]])

        def shuffled(sample: dict[str, Any]) -> list[Tensor]:
            if sample["id"] < self.real_rows:
                return [sample["source"]] * CANDIDATES
            own = self.synthetic.candidates(sample["id"] - self.real_rows)
            return [own[place] for place in generator.permutation(CANDIDATES)]

        candidates = {int(sample["id"]): shuffled(sample) for sample in samples}
        firsts = [sample | {"source": candidates[sample["id"]][0]} for sample in samples]
        batch = self.collate_rows(rows := self.rows_of(firsts), pad_to_length)
        by_id = {int(row[0]["id"]): [candidates[pair["id"]] for pair in row] for row in rows}
        sources = [joined(own) for i in batch["id"].tolist() for own in zip(*by_id[i], strict=True)]
        padded = pad_sequence(sources, batch_first=True, padding_value=self.src_dict.pad())
        return batch | {"candidates": padded.unflatten(0, (-1, CANDIDATES))}
