"""The output layer's arithmetic, with its gradient written out for speed. It equals autograd's.

Autograd would make a tensor of the vocabulary's size for each term of a loss, and another for the
projection's weights in each chunk, and then add them up.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.overrides import TorchFunctionMode


class Reading(NamedTuple):
    """Of the log-probabilities, in fp32. A view is one pass of the model over the position."""

    scores: Tensor  # (positions, views), of the labels
    sums: Tensor  # (positions, views), over the vocabulary
    whole: Tensor  # (places, views, vocabulary)
    divergence: Tensor  # (), the mean KL from each view to each other, summed over the positions


def read_logits(logits: Tensor, labels: Tensor, places: Tensor, *, compare: bool) -> Reading:
    """logits: (positions, views, vocabulary). Without `compare` the divergence is left at zero."""
    return Reading(*ReadLogits.apply(logits, labels, places, compare and logits.size(1) > 1))


def label_smoothed(nll: Tensor, summed_nll: Tensor, epsilon: float, vocabulary: int) -> Tensor:
    """fairseq's label smoothing, from the label's loss and the sum of every token's loss."""
    share = epsilon / (vocabulary - 1)
    return (1 - epsilon - share) * nll + share * summed_nll


class ReadLogits(torch.autograd.Function):
    """It never normalises over the vocabulary: the normalisers go into small factors instead."""

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, labels: Tensor, places: Tensor, compare: bool
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        views, vocabulary = logits.shape[1:]
        shifted = logits.to(torch.float32, copy=True)
        shifted.sub_(shifted.amax(dim=2, keepdim=True))
        odds = shifted.mul(1 / math.log(2)).exp2_()  # `exp` calls MKL, which is slow on AMD
        masses = odds.sum(dim=2)
        log_masses, labels = masses.log(), labels.view(-1, 1, 1).expand(-1, views, 1)
        scores = shifted.gather(2, labels).squeeze(2) - log_masses
        sums = shifted.sum(dim=2) - vocabulary * log_masses
        whole = shifted[places] - log_masses[places].unsqueeze(2)
        leads, mean_leads, divergence = None, None, masses.new_zeros(())
        if compare:
            # A view's KL to the others is its expected lead over the views' mean. Summed over the
            # views, the normalisers cancel.
            leads = shifted.sub_(sum(shifted.split(1, dim=1)[1:], shifted[:, :1]), alpha=1 / views)
            mean_leads = leads.mul_(odds).sum(dim=2) / masses
            divergence = mean_leads.sum() / (views - 1)
        ctx.save_for_backward(labels, places, odds, masses, leads, mean_leads)
        return scores, sums, whole, divergence

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, scores: Tensor, sums: Tensor, whole: Tensor, divergence: Tensor
    ) -> tuple[Tensor | None, ...]:
        """The log-probabilities' gradient, less its total times the probabilities."""
        labels, places, odds, masses, leads, mean_leads = ctx.saved_tensors
        views, vocabulary = odds.shape[1:]
        totals = (scores + vocabulary * sums).index_add_(0, places, whole.sum(dim=2))
        if leads is None:
            gradient = odds.mul_((-totals / masses).unsqueeze(2))
        else:
            weight = divergence / (views - 1)
            # What each view's gradient takes of each view's probabilities.
            shares = (weight * (1 - mean_leads) - totals).diag_embed() - weight / views
            gradient = leads.mul_((weight / masses).unsqueeze(2))
            factors = (shares / masses.unsqueeze(1)).split(1, dim=2)
            for factor, view in zip(factors, odds.split(1, dim=1), strict=True):
                gradient.addcmul_(factor, view)
        gradient.add_(sums.unsqueeze(2)).scatter_add_(2, labels, scores.unsqueeze(2))
        return gradient.index_add_(0, places, whole), None, None, None


class GradientSums(TorchFunctionMode):
    """The gradients of the output projection, summed over the chunks of a grid in fp32.

    Within its context, a linear layer adds its weight's gradient to the sum itself.
    Half precision, and any other kind of layer, go through `add`.
    """

    def __init__(self, parameters: list[Tensor]) -> None:
        super().__init__()
        self.parameters = set(parameters)
        self.sums: dict[Tensor, Tensor] = {}

    def of(self, parameter: Tensor) -> Tensor:
        if parameter not in self.sums:
            self.sums[parameter] = torch.zeros_like(parameter, dtype=torch.float32)
        return self.sums[parameter]

    def add(self, parameter: Tensor, gradient: Tensor | None) -> None:
        if gradient is not None:
            self.of(parameter).add_(gradient)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is F.linear and not kwargs and self.takes(args[1]):
            features, weight, bias = args[0], args[1], args[2] if len(args) > 2 else None
            return SummingLinear.apply(features, weight.detach(), bias, self.of(weight))
        return func(*args, **kwargs or {})

    def takes(self, weight: Tensor) -> bool:
        """An empty product shows the precision that the weight, or autocast, calls for."""
        return weight in self.parameters and F.linear(weight[:0], weight[:0]).dtype == torch.float32


class SummingLinear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor | None, total: Tensor
    ) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.total, ctx.has_bias = total, bias is not None
        return F.linear(features, weight, bias)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        features, weight = ctx.saved_tensors
        rows = upstream.flatten(0, -2)  # (positions × views, vocabulary)
        ctx.total.addmm_(rows.t(), features.flatten(0, -2))
        return upstream @ weight, None, rows.sum(dim=0) if ctx.has_bias else None, None


class KnownGradients(torch.autograd.Function):
    """Ties a loss to inputs whose gradients have been worked out already, times `scale`."""

    @staticmethod
    def forward(
        ctx: Any, loss: Tensor, scale: float, gradients: list[Tensor], *inputs: Tensor
    ) -> Tensor:
        ctx.scale = scale
        ctx.save_for_backward(*gradients)
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        factor = upstream / ctx.scale
        return None, None, None, *(gradient * factor for gradient in ctx.saved_tensors)
