"""The matching term token by token, for a target augmenter whose positions are independent.

Each label is the reference token or, with probability `gate`, a substitute for it. The first part
is summed exactly. The second is summed over the whole vocabulary, but only where the sampled
target has an edit. That is unbiased, since the model has not yet read the position it predicts.
"""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Predictions:
    """What the labels need of the model's log-probabilities, mixed over the sources."""

    kept: Tensor  # (positions,), of the reference token
    at_edits: Tensor  # (edits, vocabulary)

    @staticmethod
    def joined(parts: list["Predictions"]) -> "Predictions":
        return Predictions(
            torch.cat([part.kept for part in parts]), torch.cat([part.at_edits for part in parts])
        )

    def detach(self) -> "Predictions":
        return Predictions(self.kept.detach(), self.at_edits.detach())


@dataclass(frozen=True)
class SoftLabels:
    reference: Tensor  # (positions,)
    gate: Tensor  # (positions,)
    edited: Tensor  # (positions,), where the sampled target differs from the reference
    log_substitutes: Tensor  # (edits, vocabulary), finite even where the probability is zero

    def part(self, start: int, length: int) -> "SoftLabels":
        span, earlier = slice(start, start + length), int(self.edited[:start].sum())
        edits = slice(earlier, earlier + int(self.edited[span].sum()))
        return SoftLabels(
            self.reference[span], self.gate[span], self.edited[span], self.log_substitutes[edits]
        )

    def predictions(self, sampled: Tensor, at_edits: Tensor, log_weights: Tensor) -> Predictions:
        """Mixes the sources' log-probabilities of the sampled target, and of all tokens at edits.

        sampled, log_weights: (positions, sources). at_edits: (edits, sources, vocabulary).
        """
        mixture = log_mixture(at_edits, log_weights[self.edited].exp())
        replaced = mixture.gather(1, self.reference[self.edited].unsqueeze(1))
        kept = (sampled + log_weights).logsumexp(dim=1).masked_scatter(self.edited, replaced)
        return Predictions(kept, mixture)

    def cross_entropy(self, model: Predictions) -> Tensor:
        """The model's loss, summed over positions. No gradient reaches the labels."""
        kept = (1 - self.gate.detach()) @ model.kept
        return -kept - (self.log_substitutes.detach().softmax(dim=1) * model.at_edits).sum()

    def divergence(self, model: Predictions) -> Tensor:
        """KL(labels ‖ model), summed over positions: the augmenter's loss."""
        gate, tiny = self.gate, torch.finfo(self.gate.dtype).tiny
        kept = (1 - gate) @ ((1 - gate).clamp_min(tiny).log() - model.kept)
        excess = self.log_substitutes - model.at_edits
        substituted = (self.log_substitutes.softmax(dim=1) * excess).sum(dim=1)
        # Equal to one, but with the gradient of the chance that the edit was drawn.
        drawn = gate[self.edited] / gate[self.edited].detach()
        return kept + gate @ gate.clamp_min(tiny).log() + drawn @ substituted


def prefix_log_weights(token_scores: Tensor) -> Tensor:
    """Each source's log importance weight given the target so far, as (batch, time, sources).

    They keep their gradient: with it, the mixtures' losses add up to the sentence's log-marginal.
    """
    return (token_scores.cumsum(dim=1) - token_scores).log_softmax(dim=-1)


def log_mixture(log_probs: Tensor, weights: Tensor) -> Tensor:
    """The model's prediction of the next token, mixed over the sources.

    log_probs: (positions, sources, vocabulary). weights: (positions, sources).
    """
    if log_probs.size(1) == 1:
        return log_probs.squeeze(1)
    mixture = torch.bmm(weights.unsqueeze(1), log_probs.exp()).squeeze(1)
    return (mixture + 1e-30).log()  # a probability that underflows must not give infinity
