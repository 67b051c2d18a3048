"""What a sampled sentence earns: its likeness to a reference, on token ids and a batch at once.

Rows are padded on the right.
"""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from fairseq_s2sdm.metrics.cider import CiderD
from s2sdm.similarity import prefix_bleu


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
