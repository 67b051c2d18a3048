"""What a sampled sentence earns: its likeness to a reference, on token ids and a batch at once.

Rows are padded on the right.
"""

from dataclasses import dataclass
from typing import Protocol

import torch
import torch.nn.functional as F
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist
from torch import Tensor

from fairseq_s2sdm.metrics.cider import CiderD

ORDER = 4


def prefix_bleu(hypotheses: Tensor, references: Tensor, pad: int) -> Tensor:
    """The BLEU of every prefix of each hypothesis, as (batch, time). Padding changes nothing.

    It is sacreBLEU's sentence BLEU with `smooth_method="add-k"`, from 0 to 1.
    """
    real = hypotheses.ne(pad)
    same_token = hypotheses.unsqueeze(2).eq(references.unsqueeze(1)) & real.unsqueeze(2)
    repeated_token = hypotheses.unsqueeze(2).eq(hypotheses.unsqueeze(1))
    lengths = real.cumsum(dim=1)

    same, repeated = same_token, repeated_token  # whether the n-grams ending here are equal
    log_precisions = []
    for order in range(ORDER):
        # An n-gram matches until it has been used as often as the reference has it.
        uses = repeated.tril().sum(dim=2)
        matches = ((uses > 0) & (uses <= same.sum(dim=2))).cumsum(dim=1)
        smoothing = int(order > 0)
        total = ((lengths - order).clamp_min(0) + smoothing).clamp_min(1)
        log_precisions.append(((matches + smoothing) / total).log())
        same, repeated = extend(same, same_token), extend(repeated, repeated_token)

    reference_lengths = references.ne(pad).sum(dim=1, keepdim=True)
    log_brevity = (1 - reference_lengths / lengths.clamp_min(1)).clamp_max(0)
    return (torch.stack(log_precisions).mean(dim=0) + log_brevity).exp()


def extend(same_ngram: Tensor, same_token: Tensor) -> Tensor:
    """From the equality of n-grams to that of n-grams one token longer."""
    longer = torch.zeros_like(same_token)
    longer[:, 1:, 1:] = same_ngram[:, :-1, :-1] & same_token[:, 1:, 1:]
    return longer


def sentence_bleu(hypotheses: Tensor, references: Tensor, pad: int) -> Tensor:
    """As (batch,)."""
    return prefix_bleu(hypotheses, references, pad)[:, -1]


def edit_distance(hypotheses: Tensor, references: Tensor, pad: int) -> Tensor:
    """As (batch,)."""
    distances = cpdist(
        unpadded(hypotheses, pad), unpadded(references, pad), scorer=Levenshtein.distance
    )
    return torch.as_tensor(distances.astype("float32"), device=hypotheses.device)


def edit_similarity(hypotheses: Tensor, references: Tensor, pad: int) -> Tensor:
    """One less the distance as a share of the longer row, as (batch,)."""
    longer = torch.maximum(hypotheses.ne(pad).sum(dim=1), references.ne(pad).sum(dim=1))
    return 1 - edit_distance(hypotheses, references, pad) / longer.clamp_min(1)


def unpadded(tokens: Tensor, pad: int) -> list[list[int]]:
    lengths = tokens.ne(pad).sum(dim=1).tolist()
    return [row[:length] for row, length in zip(tokens.tolist(), lengths, strict=True)]


SIMILARITIES = {"bleu": sentence_bleu, "edit": edit_similarity}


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
