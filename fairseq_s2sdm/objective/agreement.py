"""How far passes over the same sentences disagree. Inputs are (..., vocabulary)."""

from typing import Any

import torch
from torch import Tensor


def divergence(log_p: Tensor, log_q: Tensor) -> Tensor:
    """KL(p ‖ q), summed over positions, with its gradient through both."""
    return (log_p.exp() * (log_p - log_q)).sum()


def mutual_divergence(log_probs: Tensor) -> Tensor:
    """The mean KL from each view to each other, summed over (positions, views, vocabulary)."""
    return MutualDivergence.apply(log_probs)


class MutualDivergence(torch.autograd.Function):
    """Autograd would take twice as many passes over the vocabulary."""

    @staticmethod
    def forward(ctx: Any, log_probs: Tensor) -> Tensor:
        probs, ctx.others = log_probs.exp(), log_probs.size(1) - 1
        terms = (log_probs - log_probs.mean(dim=1, keepdim=True)).mul_(probs)
        total = terms.sum() / ctx.others
        ctx.save_for_backward(terms.add_(probs).sub_(probs.mean(dim=1, keepdim=True)))
        return total

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        return ctx.saved_tensors[0] * (upstream / ctx.others)


def ramp(update: int, length: int) -> float:
    """Rises in a line from 0 to 1 over `length` updates."""
    return update / length if update < length else 1.0
