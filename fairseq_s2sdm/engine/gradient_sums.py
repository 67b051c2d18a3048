"""Adds up the gradients of the output projection's parameters over the chunks of a grid."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode


class GradientSums(TorchFunctionMode):
    """In fp32. Within its context, a linear layer adds its weight's gradient to the sum itself.

    Autograd would allocate (vocabulary, width) for every chunk, which on a CPU can cost as much as
    the product that fills it. Half precision, and any other kind of layer, go through `add`.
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
