"""A control that learns nothing, and SwitchOut's noise."""

import torch
from torch import Tensor

from s2sdm.augmenters.base import Augmenter, Paraphrases, register_augmenter


@register_augmenter("uniform")
class UniformAugmenter(Augmenter):
    """Replaces each token, at the edit rate, by any other."""

    def sample(self, reference: Tensor, count: int) -> Paraphrases:
        tokens = reference.unsqueeze(1).repeat(1, count, 1)
        editable = self.editable(reference).unsqueeze(1)
        rate = self.settings.edit_rate
        edited = editable & (torch.rand(tokens.shape, device=tokens.device) < rate)
        tokens = self.substitute(reference, tokens, edited)

        usable = self.token_counts.count_nonzero(dim=1)[self.languages(reference)[:, :1]]
        edits = edited.sum(dim=-1).float()
        kept = editable.sum(dim=-1) - edits
        log_prob = edits.xlogy(rate / (usable - 1).clamp_min(1)) + kept.xlogy(1 - rate)
        return Paraphrases(tokens, log_prob, edits)

    def substitute(self, reference: Tensor, tokens: Tensor, edited: Tensor) -> Tensor:
        """Puts another token of the sentence's language at each place in (batch, samples, time)."""
        tokens, languages = tokens.clone(), self.languages(reference).unsqueeze(1)
        for language in languages.unique().tolist():
            # A step of any size around the ring of usable tokens lands on a different one.
            ring = self.token_counts[language].nonzero().squeeze(1)
            chosen = edited & languages.eq(language)
            places = torch.searchsorted(ring, tokens[chosen])
            size = max(len(ring), 2)
            tokens[chosen] = ring[(places + torch.randint_like(places, 1, size)) % size]
        return tokens
