"""Levenshtein distance between the rows of two batches of token ids, padded on the right."""

import torch
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist
from torch import Tensor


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
