from torch import Tensor

from fairseq_s2sdm.augmenters.base import Augmenter, Paraphrases
from fairseq_s2sdm.augmenters.registry import register_augmenter


@register_augmenter("none")
class NoAugmenter(Augmenter):
    """The reference itself."""

    def sample(self, reference: Tensor, count: int) -> Paraphrases:
        zeros = self.token_counts.new_zeros(len(reference), count)
        return Paraphrases(reference.unsqueeze(1).repeat(1, count, 1), zeros, zeros)
