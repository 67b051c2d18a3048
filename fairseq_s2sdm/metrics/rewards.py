"""What a sampled sentence earns, token by token."""

from dataclasses import dataclass
from typing import Protocol

import torch.nn.functional as F
from torch import Tensor

from fairseq_s2sdm.metrics.bleu import prefix_bleu


class Reward(Protocol):
    def __call__(self, hypotheses: Tensor, references: Tensor) -> Tensor:
        """The reward of each token, as (rows, time). A row sums to its sentence's score.

        Both inputs are (rows, time), padded on the right. Padding earns nothing.
        """


@dataclass(frozen=True)
class DeltaBleu:
    """A token earns the change that it makes to the BLEU of the sentence so far."""

    pad: int
    eos: int

    def __call__(self, hypotheses: Tensor, references: Tensor) -> Tensor:
        scores = prefix_bleu(self.words(hypotheses), self.words(references), self.pad)
        return F.pad(scores, (1, 0)).diff(dim=1)

    def words(self, tokens: Tensor) -> Tensor:
        """The end of a sentence is no word, and would be a match for free."""
        return tokens.masked_fill(tokens.eq(self.eos), self.pad)
