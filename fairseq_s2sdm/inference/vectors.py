"""The encoder's vectors for whole sentences, and their first two principal components."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.inference.ensemble import Ensemble
from fairseq_s2sdm.models.sutskever_lstm import StateEncoder


@torch.no_grad()
def sentence_vectors(ensemble: Ensemble, sentences: Sequence[str]) -> Tensor:
    """As (sentences, width), from an ensemble's first model: each has a space of its own."""
    vectors = []
    for sentence in sentences:
        subwords = ensemble.data.source_pipeline.encode(sentence)
        if len(subwords.split()) > ensemble.longest_source:
            raise UserError(f"{sentence[:40]!r}… is over {ensemble.longest_source:,} subwords")
        encoded = ensemble.encode(subwords)[0]
        if isinstance(ensemble.models[0].encoder, StateEncoder):
            vectors.append(torch.cat(encoded).flatten())  # all that the decoder is given
        else:
            vectors.append(_states(encoded).flatten(0, 1).mean(dim=0))
    return torch.stack(vectors).cpu()


def principal_components(vectors: Tensor) -> tuple[Tensor, list[float]]:
    """Coordinates as (sentences, 2), and each axis's share of the variance."""
    left, singular, _ = torch.linalg.svd((vectors - vectors.mean(dim=0)).double(), False)
    variances = singular.square()
    return (left * singular)[:, :2], (variances[:2] / variances.sum().clamp_min(1e-30)).tolist()


def _states(encoded: Any) -> Tensor:
    """Every encoder puts its states first: (time, 1, width), or (1, time, width)."""
    while not isinstance(encoded, Tensor):
        encoded = next(iter(encoded.values() if isinstance(encoded, Mapping) else encoded))
    return encoded
