"""Takes the waste out of an update. The model, its loss and its checkpoints stay fairseq's."""

import ctypes
import platform
from typing import Any

import numpy as np
import torch
from fairseq.criterions.label_smoothed_cross_entropy import LabelSmoothedCrossEntropyCriterion
from fairseq.data import LanguagePairDataset
from fairseq.models.transformer import TransformerModel
from fairseq.modules import FairseqDropout
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from fairseq_s2sdm.models.att2in import Att2inModel
from fairseq_s2sdm.models.attention_gru import AttentionGRUModel
from fairseq_s2sdm.models.show_and_tell import ShowAndTellModel
from fairseq_s2sdm.models.sutskever_lstm import SutskeverLSTMModel

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h
BAND_RATIO = 1.12  # of the longest source in a band of lengths to the shortest
# Their log-probabilities are the log-softmax of their output. A subclass's may not be.
PLAIN_MODELS = (
    TransformerModel,
    AttentionGRUModel,
    SutskeverLSTMModel,
    Att2inModel,
    ShowAndTellModel,
)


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
        bits = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: x.numel()].view(x.shape).float()
        kept = draws.ge_(round(self.p * 2**16) - 2**15)
        return x * kept.div_(1 - self.p).to(x.dtype)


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


class SmoothedLoss(torch.autograd.Function):
    """fairseq's label-smoothed loss, with a gradient that needs no tensor but the softmax."""

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, labels: Tensor, pad: int, smoothing: float
    ) -> tuple[Tensor, Tensor]:
        """logits: (positions, vocabulary). labels: (positions, 1). Gives the loss and the NLL."""
        log_probs, counted = logits.log_softmax(dim=1), labels.ne(pad)
        ctx.each = smoothing / (logits.size(1) - 1)
        ctx.label = 1 - smoothing - ctx.each
        ctx.save_for_backward(log_probs, labels, counted)
        nll = -log_probs.gather(1, labels)[counted].sum()
        ctx.mark_non_differentiable(nll)
        return ctx.label * nll - ctx.each * log_probs.sum(dim=1, keepdim=True)[counted].sum(), nll

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        log_probs, labels, counted = ctx.saved_tensors
        weights = counted * upstream
        gradient = log_probs.exp_().sub_(ctx.each).mul_(weights)
        return gradient.scatter_add_(1, labels, -ctx.label * weights), None, None, None


def use_cheap_loss(criterion: Any) -> None:
    """The class stays, since fairseq resumes only a criterion of the same class."""
    stock = LabelSmoothedCrossEntropyCriterion.compute_loss
    if getattr(type(criterion), "compute_loss", None) != stock or criterion.ignore_prefix_size:
        return

    def compute_loss(model: Any, output: Any, sample: Any, reduce: bool = True) -> Any:
        logits, labels = output[0], sample["target"].reshape(-1, 1)
        plain = type(model) in PLAIN_MODELS and model.decoder.adaptive_softmax is None
        if not (plain and reduce and logits.dtype in (torch.float32, torch.bfloat16)):
            return stock(criterion, model, output, sample, reduce)
        return SmoothedLoss.apply(
            logits.flatten(0, 1).float(), labels, criterion.padding_idx, criterion.eps
        )

    criterion.compute_loss = compute_loss
