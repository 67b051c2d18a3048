"""How like its reference a sentence is, on token ids and a batch at once.

Rows are padded on the right.
"""

import torch
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist
from torch import Tensor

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
