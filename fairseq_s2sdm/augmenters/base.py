"""What an augmenter is. Token tensors are padded on the right, and everything is in fp32."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from fairseq.data import Dictionary
from torch import Tensor, nn

from fairseq_s2sdm.augmenters.vocabulary import ordinary_tokens
from fairseq_s2sdm.objective.estimator import augmenter_surrogate

NEVER = -1e4  # a logit whose probability is exactly zero, and whose product with zero is too


@dataclass(frozen=True)
class AugmenterSettings:
    kind: str
    edit_rate: float
    width: int = 64
    protected_prefix: int = 0  # tokens at the start of each sentence that are never edited


@dataclass(frozen=True)
class Paraphrases:
    tokens: Tensor  # (batch, samples, time)
    log_prob: Tensor  # (batch, samples), without a gradient
    edits: Tensor  # (batch, samples), the tokens changed


class Augmenter(nn.Module):
    """A distribution over paraphrases of a sentence. A fixed one needs `sample` alone."""

    default_target_samples: ClassVar[int] = 1
    token_counts: Tensor

    def __init__(self, dictionary: Dictionary, settings: AugmenterSettings) -> None:
        super().__init__()
        self.dictionary, self.settings = dictionary, settings
        self.pad: int = dictionary.pad()
        self.max_length = 2**30
        # A token that has no count is never edited, and never written in place of another.
        self.register_buffer("token_counts", ordinary_tokens(dictionary).float())

    def restrict_to(self, token_counts: Tensor) -> None:
        """Confines edits to the ordinary tokens seen on this side of the training data."""
        counts = token_counts * ordinary_tokens(self.dictionary)
        has_substitutes = counts.count_nonzero() > 1
        self.token_counts.copy_(counts * has_substitutes)

    def editable(self, reference: Tensor) -> Tensor:
        """Which positions of (batch, time) may change."""
        positions = torch.arange(reference.size(1), device=reference.device)
        return (self.token_counts[reference] > 0) & (positions >= self.settings.protected_prefix)

    def sample(self, reference: Tensor, count: int) -> Paraphrases:
        """Draws `count` paraphrases of each row of (batch, time), with torch's global generator."""
        raise NotImplementedError


class LearntAugmenter(Augmenter):
    """An augmenter that pre-trains on the references, and then follows the matching objective."""

    meets_rate_exactly: ClassVar[bool] = True  # otherwise it is steered through `steer`

    def pretraining_loss(self, reference: Tensor) -> Tensor:
        """Summed over the batch."""
        raise NotImplementedError

    def log_prob(self, reference: Tensor, tokens: Tensor) -> Tensor:
        """That of paraphrases (batch, samples, time), as (batch, samples), with its gradient."""
        raise NotImplementedError

    def steer(self, excess: float) -> None:
        """Called after an update, with how far the edit rate ran over its target, in log-odds."""

    def surrogate(
        self,
        reference: Tensor,
        paraphrases: Paraphrases,
        cost: Tensor,
        *,
        credit: Tensor | float,
        baseline: Tensor,
    ) -> Tensor:
        """The loss whose gradient trains this augmenter in matching."""
        log_prob = self.log_prob(reference, paraphrases.tokens)
        return augmenter_surrogate(log_prob, cost, credit=credit, baseline=baseline)


def draw_tokens(log_probs: Tensor) -> Tensor:
    """One token from each row of (rows, vocabulary)."""
    # For a single draw torch makes a random number for every token; for two, one for each draw.
    return torch.multinomial(log_probs.exp(), 2, replacement=True)[:, 0]
