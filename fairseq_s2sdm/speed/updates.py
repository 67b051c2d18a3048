"""Takes the waste out of an update. The model, its loss and its checkpoints stay fairseq's."""

import ctypes
import platform
from typing import Any

import numpy as np
import torch
from fairseq.data import LanguagePairDataset
from fairseq.modules import FairseqDropout
from torch import Tensor, nn

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h
BAND_RATIO = 1.12  # of the longest source in a band of lengths to the shortest


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, which must then clear them for each update."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)  # a threshold would not do: logits outgrow the highest allowed
        mallopt(M_TRIM_THRESHOLD, 2**30)


class CheapDropout(FairseqDropout):
    """Cuts each 64 random bits into four draws, where torch on a CPU spends them on one."""

    def forward(self, x: Tensor, inplace: bool = False) -> Tensor:
        if not (self.training and 0 < self.p < 1 and x.device.type == "cpu"):
            return super().forward(x, inplace)
        generator = np.random.SFC64(int(torch.randint(2**62, ())))
        bits = torch.from_numpy(generator.random_raw((x.numel() + 3) // 4).view(np.int16))
        kept = bits[: x.numel()].view(x.shape).float().ge_(round(self.p * 2**16) - 2**15)
        return x * kept.mul_(1 / (1 - self.p)).to(x.dtype)


def use_cheap_dropout(model: nn.Module) -> None:
    for module in model.modules():
        if type(module) is FairseqDropout:
            module.__class__ = CheapDropout


def tight_order(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Of pairs with these lengths. Sources fall into bands, up and down which the targets run.

    fairseq sorts by the source's exact length, so each of its batches has targets of all lengths.
    """
    bands = (np.log(sources.clip(1)) / np.log(BAND_RATIO)).astype(np.int64)
    return np.lexsort((np.where(bands % 2, -1, 1) * targets, bands))


class TightlyBatchedPairs(LanguagePairDataset):
    def ordered_indices(self) -> np.ndarray:
        shuffled = np.random.permutation(len(self))  # fairseq has seeded this
        return shuffled[tight_order(self.src_sizes[shuffled], self.tgt_sizes[shuffled])]


def batch_tightly(dataset: Any) -> None:
    if type(dataset) is LanguagePairDataset and dataset.buckets is None:
        dataset.__class__ = TightlyBatchedPairs
