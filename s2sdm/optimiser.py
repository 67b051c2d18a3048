"""Steps an augmenter, and notices when it has collapsed or run away.

It has an optimiser of its own, since a host has one learning rate and one clipping norm for all
its parameters: an augmenter's noisy gradient would shrink the model's step.
"""

import logging
import math
from typing import Any

import torch
from torch import Tensor, nn

from s2sdm.augmenters.base import Augmenter
from s2sdm.distributed import sum_over_ranks
from s2sdm.estimator import Draw

logger = logging.getLogger(__name__)

CLIP_NORM = 1.0
WINDOW = 100  # of the augmenter's updates in matching, which are judged together
FEWEST_EDITS = 200  # a window that should hold fewer says nothing, and is extended
RATE_TOLERANCE = 2.0
LARGEST_SHARE = 0.8  # of one token among all that the paraphrases bring in


class AugmenterOptimiser(torch.optim.Adam):
    def __init__(self, augmenter: nn.Module) -> None:
        self.weights = list(augmenter.parameters())
        # Unfused, a step over a large vocabulary's embeddings costs as much as the model's own.
        super().__init__(self.weights, betas=(0.9, 0.98), fused=torch.__version__ >= "2.4")

    def update(self, lr: float, tokens: float) -> bool:
        """Steps on all ranks' clipped gradient per token, if it is finite. Returns whether."""
        gradients: list[Tensor] = []
        for weight in self.weights:
            if weight.grad is None:  # every rank must send the same tensors
                weight.grad = torch.zeros_like(weight)
            gradients.append(weight.grad)
        sum_over_ranks(gradients)
        norm = math.hypot(*torch.stack([gradient.norm() for gradient in gradients]).tolist())
        if finite := math.isfinite(norm):
            for gradient in gradients:
                gradient.div_(max(tokens, 1, norm / CLIP_NORM))
            self.param_groups[0]["lr"] = lr
            self.step()
        self.zero_grad()
        return finite

    def restore(self, moments: dict[int, Any]) -> None:
        """They move to the device of the weights."""
        self.load_state_dict({**self.state_dict(), "state": moments})


class HealthWatch:
    """It looks at one rank's draws, warns once, and changes nothing in training."""

    def __init__(self, side: str, augmenter: Augmenter) -> None:
        self.side, self.augmenter, self.warned = side, augmenter, False
        self.reset()

    def reset(self) -> None:
        self.updates = self.skipped = 0
        self.edits = self.editable = self.introduced = torch.zeros(())

    def observe(self, draw: Draw) -> None:
        tokens = draw.paraphrases.tokens  # (batch, samples, time)
        new = tokens.unsqueeze(-1).ne(draw.reference[:, None, None]).all(dim=-1)
        new &= tokens.ne(self.augmenter.pad)
        counts = torch.zeros(len(self.augmenter.dictionary), device=tokens.device)
        counts.index_add_(0, tokens.flatten(), new.flatten().float())
        self.introduced = self.introduced + counts
        self.edits = self.edits + draw.paraphrases.edits.sum()
        self.editable = self.editable + draw.editable

    def end_update(self, stepped: bool) -> None:
        self.updates += 1
        self.skipped += not stepped
        if self.warned or self.updates % WINDOW:
            return
        if self.editable * self.augmenter.settings.edit_rate >= FEWEST_EDITS:
            if complaint := self.diagnose():
                logger.warning(f"the {self.side} augmenter {complaint}")
                self.warned = True
            self.reset()

    def diagnose(self) -> str | None:
        asked, rate = self.augmenter.settings.edit_rate, float(self.edits / self.editable)
        if self.skipped > self.updates / 2:
            return "has run away: its gradients are not finite. Lower --dm-augmenter-lr."
        if not asked / RATE_TOLERANCE <= rate <= asked * RATE_TOLERANCE:
            return (
                f"has {'collapsed' if rate < asked else 'run away'}: it edits {rate:.1%} of tokens "
                f"against --dm-{self.side}-edit-rate {asked}. Lower --dm-augmenter-lr, or raise "
                "--dm-augmenter-warmup."
            )
        total = self.introduced.sum()
        if total >= FEWEST_EDITS / 2 and self.introduced.max() > LARGEST_SHARE * total:
            word = self.augmenter.dictionary[int(self.introduced.argmax())]
            return f"has collapsed: most of its edits write {word!r}. Lower --dm-augmenter-lr."
        return None
