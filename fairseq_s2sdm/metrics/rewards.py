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
        ends = last_tokens(references, self.pad).unsqueeze(1)
        scores = prefix_bleu(self.words(hypotheses, ends), self.words(references, ends), self.pad)
        return F.pad(scores, (1, 0)).diff(dim=1)

    def words(self, tokens: Tensor, ends: Tensor) -> Tensor:
        """The end of a sentence is no word, and would be a match for free."""
        return tokens.masked_fill(tokens.eq(self.eos) | tokens.eq(ends), self.pad)


def last_tokens(references: Tensor, pad: int) -> Tensor:
    """What ends each row, as (rows,): the end of sentence or, for mBART, a language tag."""
    return references.gather(1, references.ne(pad).sum(dim=1, keepdim=True) - 1).squeeze(1)
