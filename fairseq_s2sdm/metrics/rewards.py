"""What a sampled sentence earns, token by token."""

from dataclasses import dataclass
from typing import Protocol

import torch.nn.functional as F
from torch import Tensor

from fairseq_s2sdm.metrics.bleu import prefix_bleu
from fairseq_s2sdm.metrics.cider import CiderD


class Reward(Protocol):
    def __call__(self, hypotheses: Tensor, references: Tensor) -> Tensor:
        """The reward of each token of (batch, samples, time). A sample's sum is its score.

        references: (batch, references, time). Padding is on the right, and earns nothing.
        """


@dataclass(frozen=True)
class DeltaBleu:
    """A token earns the change that it makes to the BLEU of the sentence so far."""

    pad: int
    eos: int

    def __call__(self, hypotheses: Tensor, references: Tensor) -> Tensor:
        rows, first = (
            hypotheses.flatten(0, 1),
            references[:, 0].repeat_interleave(hypotheses.size(1), dim=0),
        )
        ends = last_tokens(first, self.pad).unsqueeze(1)
        scores = prefix_bleu(self.words(rows, ends), self.words(first, ends), self.pad)
        return F.pad(scores, (1, 0)).diff(dim=1).view_as(hypotheses)

    def words(self, tokens: Tensor, ends: Tensor) -> Tensor:
        """The end of a sentence is no word, and would be a match for free."""
        return tokens.masked_fill(tokens.eq(self.eos) | tokens.eq(ends), self.pad)


@dataclass(frozen=True)
class FinalCider:
    """The last token earns the whole caption's CIDEr-D."""

    cider: CiderD

    def __call__(self, hypotheses: Tensor, references: Tensor) -> Tensor:
        last = (hypotheses.ne(self.cider.pad).sum(dim=2) - 1).clamp_min(0)
        return F.one_hot(last, hypotheses.size(2)) * self.cider(hypotheses, references).unsqueeze(2)


def last_tokens(references: Tensor, pad: int) -> Tensor:
    """What ends each row, as (rows,): the end of sentence or, for mBART, a language tag."""
    return references.gather(1, references.ne(pad).sum(dim=1, keepdim=True) - 1).squeeze(1)
