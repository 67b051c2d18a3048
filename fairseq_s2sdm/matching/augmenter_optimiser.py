"""The optimiser of one augmenter, apart from fairseq's.

fairseq has one learning rate and one clipping norm for all its parameters, so an augmenter's
noisy gradient would shrink the model's step.
"""

import torch
from torch import Tensor, nn

from fairseq_s2sdm.engine.distributed import sum_over_ranks

CLIP_NORM = 1.0


class AugmenterOptimiser(torch.optim.Adam):
    def __init__(self, augmenter: nn.Module) -> None:
        self.weights = list(augmenter.parameters())
        # Unfused, a step over a large vocabulary's embeddings costs as much as the model's own.
        super().__init__(self.weights, betas=(0.9, 0.98), fused=torch.__version__ >= "2.4")

    def update(self, lr: float, tokens: float) -> bool:
        """Steps on the gradient per token over all ranks, if it is finite. Returns whether."""
        gradients: list[Tensor] = []
        for weight in self.weights:
            if weight.grad is None:  # every rank must send the same tensors
                weight.grad = torch.zeros_like(weight)
            gradients.append(weight.grad.div_(max(tokens, 1)))
        sum_over_ranks(gradients)
        if finite := bool(nn.utils.clip_grad_norm_(self.weights, CLIP_NORM).isfinite()):
            self.param_groups[0]["lr"] = lr
            self.step()
        self.zero_grad()
        return finite
