"""Muon (Jordan et al. 2024): a matrix steps along its momentum with all singular values near one.

The rare directions of a gradient then count as much as the common ones, and a small transformer
learns in a fraction of Adam's updates. Steps are scaled to the size of Adam's (Liu et al. 2025),
so one learning rate serves the matrices and all other parameters, which Adam trains.

torch has a Muon from 2.9 on, but it always multiplies in bfloat16, which many CPUs only emulate.
This one multiplies as its caller does.
"""

import argparse
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from fairseq.optim import FairseqOptimizer, register_optimizer
from fairseq.optim.adam import Adam, FairseqAdam, FairseqAdamConfig
from torch import Tensor, nn

MOMENTUM = 0.95
STEP_SIZE = 0.2  # the root mean square of a step, in learning rates
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # of the polynomial in each singular value
ITERATIONS = 4
# `param_group` is the one mark that fairseq copies to a parameter's fp32 twin under --fp16.
# Its own composite optimiser reads this value as no mark at all.
LEFT_TO_ADAM = "default"


def leave_embeddings_to_adam(model: nn.Module) -> None:
    """Adam gives a rare token's row as large a step as a common one's, which learns faster."""
    tables = [module for module in model.modules() if isinstance(module, nn.Embedding)]
    for table in (*tables, getattr(model.decoder, "output_projection", None)):
        weight: Any = getattr(table, "weight", None)
        if weight is not None and not hasattr(weight, "param_group"):
            weight.param_group = LEFT_TO_ADAM


def orthogonalised(matrices: Tensor) -> Tensor:
    """matrices: (count, rows, columns). Keeps the singular vectors, and evens out the values."""
    if matrices.size(1) > matrices.size(2):
        return orthogonalised(matrices.mT).mT
    linear, cubic, quintic = NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        x = torch.baddbmm(x, factor, x, beta=linear)
    return x


class Muon(Adam):
    supports_flat_params = False
    param_groups: list[dict[str, Any]]

    @torch.no_grad()
    def step(self, closure: None = None) -> None:
        stepped = {}
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                marked = getattr(weight, "param_group", None) == LEFT_TO_ADAM
                if weight.dim() == 2 and weight.grad is not None and not marked:
                    by_shape[weight.shape].append(weight)
            for shape, weights in by_shape.items():
                steps = orthogonalised(torch.stack([self._direction(w) for w in weights]))
                steps = steps.to(torch.float32, memory_format=torch.contiguous_format)
                rate = group["lr"] * STEP_SIZE * math.sqrt(max(shape))
                for weight, step in zip(weights, steps, strict=True):
                    kept = 1 - group["lr"] * group["weight_decay"]
                    weight.copy_(weight.float().mul_(kept).sub_(step, alpha=rate))
                    stepped[weight], weight.grad = weight.grad, None
        self._step_by_adam()
        for weight, gradient in stepped.items():
            weight.grad = gradient

    def _step_by_adam(self) -> None:
        """For whatever still has a gradient. Left alone, Adam would decay gains and biases too."""
        groups = self.param_groups
        for group in groups:
            for weight in group["params"]:
                if weight.dim() > 1 and weight.grad is not None:
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
        self.param_groups = [group | {"weight_decay": 0} for group in groups]
        super().step()
        self.param_groups = groups

    def _direction(self, weight: Any) -> Tensor:
        """Nesterov's momentum, in fp32 under --memory-efficient-fp16 too."""
        state, gradient = self.state[weight], weight.grad.float()
        momentum = state["momentum"].to(gradient) if state else torch.zeros_like(gradient)
        state["momentum"] = momentum.lerp_(gradient, 1 - MOMENTUM)
        return gradient.lerp(momentum, MOMENTUM)


@dataclass
class MuonConfig(FairseqAdamConfig):
    """Adam's flags. Weight decay spares gains and biases."""


@register_optimizer("muon", dataclass=MuonConfig)
class FairseqMuon(FairseqAdam):
    def __init__(self, cfg: MuonConfig, params: Any) -> None:
        FairseqOptimizer.__init__(self, cfg)
        self._optimizer = Muon(params, **self.optimizer_config)

    @classmethod
    def add_args(cls, parser: argparse.ArgumentParser) -> None:
        super().add_args(parser)
        parser.set_defaults(fp16_no_flatten_grads=True)  # a flat copy has no matrices
