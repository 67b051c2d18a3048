"""Smoothed sentence BLEU on token ids, for a whole batch at once.

It is sacreBLEU's with `smooth_method="add-k"`, from 0 to 1. Rows are padded on the right.
"""

import torch
from torch import Tensor

ORDER = 4


def prefix_bleu(hypotheses: Tensor, references: Tensor, pad: int) -> Tensor:
    """The BLEU of every prefix of each hypothesis, as (batch, time). Padding changes nothing."""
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
