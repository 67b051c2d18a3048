"""What an augmenter is. Token tensors are padded on the right, and everything is in fp32."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from fairseq.data import Dictionary
from torch import Tensor, nn

from fairseq_s2sdm.augmenters.vocabulary import likeliest_language, ordinary_tokens
from fairseq_s2sdm.matching.estimator import augmenter_surrogate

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

    token_counts: Tensor  # (languages, vocabulary)

    def __init__(self, dictionary: Dictionary, settings: AugmenterSettings) -> None:
        super().__init__()
        self.dictionary, self.settings = dictionary, settings
        self.pad: int = dictionary.pad()
        self.max_length = 2**30
        # A token that has no count is never edited, and never written in place of another.
        self.register_buffer("token_counts", ordinary_tokens(dictionary).float().unsqueeze(0))

    def restrict_to(self, token_counts: Tensor) -> None:
        """Confines edits to the ordinary tokens seen on this side of the training data."""
        counts = torch.atleast_2d(token_counts).cpu() * ordinary_tokens(self.dictionary)
        has_substitutes = counts.count_nonzero(dim=1).unsqueeze(1) > 1
        self.token_counts = (counts * has_substitutes).to(self.token_counts)

    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        # The number of languages is not known until the data or a checkpoint is read.
        self.restrict_to(state_dict["token_counts"])
        return super().load_state_dict(state_dict, *args, **kwargs)

    def languages(self, reference: Tensor) -> Tensor:
        """The sentence's row of `token_counts`, at each position of (batch, time)."""
        return likeliest_language(self.token_counts, reference).unsqueeze(1).expand_as(reference)

    def counts_in(self, languages: Tensor) -> Tensor:
        """Broadcasts to (positions, vocabulary)."""
        return self.token_counts if len(self.token_counts) == 1 else self.token_counts[languages]

    def editable(self, reference: Tensor) -> Tensor:
        """Which positions of (batch, time) may change."""
        positions = torch.arange(reference.size(1), device=reference.device)
        seen = self.token_counts[self.languages(reference), reference] > 0
        return seen & (positions >= self.settings.protected_prefix)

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


def log_prob_of(tokens: Tensor, logits: Tensor) -> Tensor:
    """tokens: (positions,). logits: (positions, vocabulary)."""
    return -nn.functional.cross_entropy(logits, tokens, reduction="none")


def draw_tokens(logits: Tensor) -> Tensor:
    """One token from each row of (positions, vocabulary)."""
    # For a single draw torch makes a random number for every token; for two, one for each draw.
    return torch.multinomial(logits.softmax(dim=-1), 2, replacement=True)[:, 0]
