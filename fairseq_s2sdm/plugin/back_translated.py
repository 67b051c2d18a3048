"""Real targets with synthetic sources: a reverse model's, or those of `prepare --synthetic`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from fairseq.data import Dictionary
from torch import Tensor
from torch.utils.data import Dataset

from fairseq_s2sdm.files import file_lines
from fairseq_s2sdm.text.folder import MONOLINGUAL, DataFolder
from s2sdm.errors import UserError

CANDIDATES = 4

Candidates = Sequence[Sequence[int]]  # of one target, with no end marks


class SyntheticSources(Dataset[Tensor]):
    """Each gets the tag `<s>` before its end mark. Every dictionary has that symbol and no text
    gives it, and at the end it leaves the words in the positions that they have in a real source.
    """

    def __init__(
        self, sources: Iterable[Candidates], dictionary: Dictionary, opening: Sequence[int]
    ) -> None:
        ending, rows, lengths = [dictionary.bos(), dictionary.eos()], [], []
        for candidates in sources:
            own = ([[*opening, *ids, *ending] for ids in candidates] * CANDIDATES)[:CANDIDATES]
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


def read_proposals(path: Path, folders: Sequence[DataFolder]) -> Iterator[Candidates]:
    """A line for each monolingual target of each direction in turn, and on it the subwords of each
    candidate between tabs."""
    served = [data for data in folders if data.has_monolingual(data.target_lang)]
    targets = sum(len(data.target_ids(MONOLINGUAL)) for data in served)
    lines = sum(1 for _ in file_lines(path, any_size=True))
    if lines != targets:
        raise UserError(
            f"{path} has {lines:,} lines, but the data has {targets:,} monolingual sentences"
        )
    index = folders[0].source_dictionary.index
    return (
        [list(map(index, cell.split())) for cell in line.split("\t")]
        for line in file_lines(path, any_size=True)
    )
