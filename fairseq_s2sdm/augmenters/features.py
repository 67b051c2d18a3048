"""What an augmenter of continuous sources is. Features are (batch, regions, width), in fp32."""

from torch import Tensor, nn

from fairseq_s2sdm.augmenters.base import AugmenterSettings, Paraphrases


class FeatureAugmenter(nn.Module):
    """It learns by the gradient that reaches it through its samples."""

    def __init__(self, width: int, settings: AugmenterSettings) -> None:
        super().__init__()
        self.width, self.settings = width, settings

    def sample(self, reference: Tensor, count: int) -> Paraphrases:
        """A region of zeros is padding, and must stay so. The result's fields are:

        tokens: the features, as (batch, count, regions, width), with their gradient.
        log_prob: the negative entropy of one number, averaged, with its gradient.
        edits: the squared distance from the reference, as a share of its squared norm.
        """
        raise NotImplementedError
