"""RAML's distribution over targets."""

import math

import torch
from fairseq.data import Dictionary
from torch import Tensor

from fairseq_s2sdm.augmenters.base import AugmenterSettings
from fairseq_s2sdm.augmenters.uniform import UniformAugmenter


class PayoffSampler:
    """Draws a number of edits m with P(m) ∝ exp(−m/τ), and makes m uniform substitutions.

    P(m) is not weighted by the number of sentences at distance m: with a real vocabulary, that
    would replace nearly every token.
    """

    def __init__(self, dictionary: Dictionary, temperature: float, protected_prefix: int) -> None:
        self.temperature = temperature
        # It knows which tokens may change, and into what. Its rate is not used.
        settings = AugmenterSettings("uniform", edit_rate=0.0, protected_prefix=protected_prefix)
        self.substitutes = UniformAugmenter(dictionary, settings)

    def sample(self, reference: Tensor, count: int) -> Tensor:
        """From (batch, time) to (batch, count, time), with torch's global generator."""
        editable = self.substitutes.editable(reference).unsqueeze(1)
        distances = torch.arange(reference.size(1) + 1, device=reference.device)
        possible = distances <= editable.sum(dim=2)
        logits = torch.where(possible, -distances / self.temperature, -math.inf)
        edits = torch.multinomial(logits.softmax(dim=1), count, replacement=True)

        copies = reference.unsqueeze(1).repeat(1, count, 1)
        lots = torch.rand(copies.shape, device=reference.device).masked_fill(~editable, 2)
        chosen = lots.argsort(dim=2).argsort(dim=2) < edits.unsqueeze(2)
        return self.substitutes.substitute(reference, copies, chosen)
