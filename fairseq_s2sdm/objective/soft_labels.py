"""The matching term token by token, for a target augmenter whose positions are independent.

Its expectation over each label then has a closed form, so only the decoder's input is sampled.
"""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class SoftLabels:
    """At each position: the reference token, or with probability `gate` a substitute for it."""

    reference: Tensor  # (positions,)
    gate: Tensor  # (positions,)
    substitutes: Tensor  # (positions, vocabulary), probabilities
    log_substitutes: Tensor  # (positions, vocabulary), finite even where the probability is zero

    def cross_entropy(self, log_probs: Tensor) -> Tensor:
        """The model's loss at each position. No gradient reaches the labels."""
        kept = log_probs.gather(-1, self.reference.unsqueeze(-1)).squeeze(-1)
        edited = (self.substitutes.detach() * log_probs).sum(dim=-1)
        return -torch.lerp(kept, edited, self.gate.detach())

    def divergence(self, log_probs: Tensor) -> Tensor:
        """KL(labels ‖ model) at each position: the augmenter's loss. None reaches the model."""
        log_probs, tiny = log_probs.detach(), torch.finfo(self.gate.dtype).tiny
        kept = -log_probs.gather(-1, self.reference.unsqueeze(-1)).squeeze(-1)
        edited = (self.substitutes * (self.log_substitutes - log_probs)).sum(dim=-1)
        kept = kept + (1 - self.gate).clamp_min(tiny).log()
        return torch.lerp(kept, edited + self.gate.clamp_min(tiny).log(), self.gate)


def prefix_weights(token_scores: Tensor) -> Tensor:
    """Each source's importance weight given the target so far, as (batch, time, sources).

    They keep their gradient: with it, the mixtures' losses add up to the sentence's log-marginal.
    """
    return (token_scores.cumsum(dim=1) - token_scores).softmax(dim=-1)


def log_mixture(log_probs: Tensor, weights: Tensor) -> Tensor:
    """The model's prediction of the next token, mixed over the sources.

    log_probs: (positions, sources, vocabulary). weights: (positions, sources).
    """
    if log_probs.size(1) == 1:
        return log_probs.squeeze(1)
    mixture = torch.bmm(weights.unsqueeze(1), log_probs.exp()).squeeze(1)
    return (mixture + 1e-30).log()  # a probability that underflows must not give infinity
