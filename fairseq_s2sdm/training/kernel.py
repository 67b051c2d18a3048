"""The loss kernel: it projects a grid onto the vocabulary a few sentences at a time.

Each chunk is differentiated as soon as its loss is known, so its logits are freed before the
next are made and nothing is computed twice.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fairseq_s2sdm.training.grid import Grid

# On a CPU a chunk should stay in the cache; a GPU wants few, large kernels.
CHUNK_LOGITS = {"cpu": 2**22, "cuda": 2**26}


@dataclass(frozen=True)
class Chunk:
    """Whole rows of a grid with all their views, and only the positions that are scored."""

    rows: slice
    first_position: int  # among the scored positions of the whole grid
    scored: Tensor  # (rows, time)
    labels: Tensor  # (positions,)
    log_probs: Tensor  # (positions, views, vocabulary), in fp32

    def read(self, whole: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """The labels' log-probabilities and the sums over the vocabulary, as (positions, views).

        The third result is all of `log_probs` at the positions where the mask `whole` is true.
        """
        places = self.labels[:0] if whole is None else whole.nonzero().squeeze(1)
        return ReadOut.apply(self.log_probs, self.labels, places)

    def by_sentence(self, values: Tensor) -> Tensor:
        """From (positions, ...) to (rows, time, ...), with zeros where nothing is scored."""
        blank = values.new_zeros(*self.scored.shape, *values.shape[1:])
        return blank.index_put((self.scored,), values)


def chunked_loss(grid: Grid, loss_of: Callable[[Chunk], Tensor]) -> Tensor:
    """The sum of `loss_of` over the grid's chunks, in order, ready for one ordinary backward.

    `loss_of` runs outside autocast, and only `log_probs` carries its gradient to the model.
    """
    features, training = grid.features, torch.is_grad_enabled()
    budget = CHUNK_LOGITS.get(features.device.type, CHUNK_LOGITS["cuda"])
    step = max(1, budget // (features.size(1) * features.size(2) * grid.vocabulary))
    total = features.new_zeros((), dtype=torch.float32)
    feature_gradient = torch.zeros_like(features)
    gradients: dict[Tensor, Tensor] = {}
    position = 0

    for first in range(0, len(features), step):
        rows = slice(first, first + step)
        scored = grid.scored[rows]
        packed = features[rows].detach()[scored].requires_grad_(training)
        logits = grid.project(packed)
        with torch.autocast(features.device.type, enabled=False):
            log_probs = logits.log_softmax(dim=-1, dtype=torch.float32)
            del logits
            loss = loss_of(Chunk(rows, position, scored, grid.targets[rows][scored], log_probs))
        position += len(packed)
        total += loss.detach()
        if training:
            of_packed, *found = torch.autograd.grad(
                loss * grid.loss_scale, [packed, *grid.parameters], allow_unused=True
            )
            feature_gradient[rows][scored] = of_packed
            for parameter, gradient in zip(grid.parameters, found, strict=True):
                if gradient is not None and parameter in gradients:
                    gradients[parameter] += gradient
                elif gradient is not None:
                    gradients[parameter] = gradient.to(torch.float32, copy=True)
    if not training:
        return total
    return KnownGradients.apply(
        total, grid.loss_scale, [feature_gradient, *gradients.values()], features, *gradients
    )


class ReadOut(torch.autograd.Function):
    """Three reads of the log-probabilities. Autograd would fill a whole gradient for each."""

    @staticmethod
    def forward(
        ctx: Any, log_probs: Tensor, labels: Tensor, places: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        labels = labels.view(-1, 1, 1).expand(-1, log_probs.size(1), 1)
        ctx.save_for_backward(labels, places)
        return log_probs.gather(2, labels).squeeze(2), log_probs.sum(dim=2), log_probs[places]

    @staticmethod
    def backward(ctx: Any, scores: Tensor, sums: Tensor, rows: Tensor) -> tuple[Tensor | None, ...]:
        labels, places = ctx.saved_tensors
        gradient = sums.unsqueeze(2).expand(-1, -1, rows.size(2)).clone()
        gradient.scatter_add_(2, labels, scores.unsqueeze(2))
        return gradient.index_add_(0, places, rows), None, None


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
