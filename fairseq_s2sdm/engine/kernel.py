"""The loss kernel: it projects a grid onto the vocabulary a few sentences at a time.

Each chunk is differentiated as soon as its loss is known, so its logits are freed before the
next are made and nothing is computed twice.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from fairseq_s2sdm.engine.gradient_sums import GradientSums
from fairseq_s2sdm.engine.grid import Grid
from fairseq_s2sdm.engine.reading import Reading, read_logits

# On a CPU a chunk should stay in the cache; a GPU wants few, large kernels.
CHUNK_LOGITS = {"cpu": 2**22, "cuda": 2**26}


@dataclass(frozen=True)
class Chunk:
    """Whole rows of a grid with all their views, and only the positions that are scored."""

    rows: slice
    first_position: int  # among the scored positions of the whole grid
    scored: Tensor  # (rows, time)
    labels: Tensor  # (positions,)
    logits: Tensor  # (positions, views, vocabulary)

    @cached_property
    def log_probs(self) -> Tensor:
        """In fp32. A loss that needs no more than `read` gives is faster through that."""
        return self.logits.log_softmax(dim=-1, dtype=torch.float32)

    def read(self, whole: Tensor | None = None, *, compare: bool = False) -> Reading:
        """`whole` is a mask of the positions at which every token's score is wanted."""
        places = self.labels[:0] if whole is None else whole.nonzero().squeeze(1)
        return read_logits(self.logits, self.labels, places, compare=compare)

    def by_sentence(self, values: Tensor) -> Tensor:
        """From (positions, ...) to (rows, time, ...), with zeros where nothing is scored."""
        blank = values.new_zeros(*self.scored.shape, *values.shape[1:])
        return blank.index_put((self.scored,), values)


def chunked_loss(grid: Grid, loss_of: Callable[[Chunk], Tensor]) -> Tensor:
    """The sum of `loss_of` over the grid's chunks, in order, ready for one ordinary backward.

    `loss_of` runs outside autocast, and only `logits` carry its gradient to the model.
    """
    features, training = grid.features, torch.is_grad_enabled()
    budget = CHUNK_LOGITS.get(features.device.type, CHUNK_LOGITS["cuda"])
    step = max(1, budget // (features.size(1) * features.size(2) * grid.vocabulary))
    total = features.new_zeros((), dtype=torch.float32)
    feature_gradient = torch.zeros_like(features)
    gradients = GradientSums(grid.parameters if training else [])
    position = 0

    for first in range(0, len(features), step):
        rows = slice(first, first + step)
        scored = grid.scored[rows]
        packed = features[rows].detach()[scored].requires_grad_(training)
        with gradients:
            logits = grid.project(packed)
        with torch.autocast(features.device.type, enabled=False):
            loss = loss_of(Chunk(rows, position, scored, grid.targets[rows][scored], logits))
        del logits
        position += len(packed)
        total += loss.detach()
        if training:
            with torch.autocast(features.device.type, enabled=False):
                of_packed, *found = torch.autograd.grad(
                    loss * grid.loss_scale, [packed, *grid.parameters], allow_unused=True
                )
            feature_gradient[rows][scored] = of_packed
            for parameter, gradient in zip(grid.parameters, found, strict=True):
                gradients.add(parameter, gradient)
    if not training:
        return total
    known = {features: feature_gradient, **gradients.sums}
    return KnownGradients.apply(total, grid.loss_scale, list(known.values()), *known)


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
