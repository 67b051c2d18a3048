import torch
from torch import Tensor

from fairseq_s2sdm.augmenters.base import Augmenter, Paraphrases
from fairseq_s2sdm.augmenters.registry import register_augmenter


@register_augmenter("uniform")
class UniformAugmenter(Augmenter):
    """Replaces each token, at the edit rate, by any other. It learns nothing: a control."""

    def sample(self, reference: Tensor, count: int) -> Paraphrases:
        tokens = reference.unsqueeze(1).repeat(1, count, 1)
        editable = self.editable(reference).unsqueeze(1)
        rate = self.settings.edit_rate
        edited = editable & (torch.rand(tokens.shape, device=tokens.device) < rate)

        # A step of any size around the ring of usable tokens lands on a different one.
        usable = self.token_counts.nonzero().squeeze(1)
        alternatives = max(len(usable) - 1, 1)
        places = torch.searchsorted(usable, tokens[edited])
        tokens[edited] = usable[
            (places + torch.randint_like(places, 1, alternatives + 1)) % (alternatives + 1)
        ]

        edits = edited.sum(dim=-1).float()
        kept = editable.sum(dim=-1) - edits
        log_prob = edits.xlogy(rate / alternatives) + kept.xlogy(1 - rate)
        return Paraphrases(tokens, log_prob, edits)
