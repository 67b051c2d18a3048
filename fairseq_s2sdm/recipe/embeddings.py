"""Embeddings that start with each token near its translations, from counts in the training pairs.

They factorise the positive mutual information of source and target tokens, as Levy and Goldberg
(2014) do for one language. With attention near the identity, the model then starts as a word list,
and a rare token does not have to find its place from a few gradients.
"""

import math
from typing import Any

import numpy as np
import scipy  # which loads `sparse` only when it is used
import torch
import torch.nn.functional as F
from torch import Tensor

MOST_PAIRS, LONGEST_SENTENCE, PAIRS_AT_ONCE = 30_000, 256, 1_000  # to keep the start quick
TENSION = 4.0  # how much more tokens count together when they stand at like places
PSEUDO_COUNT = 0.5
RANDOM, COUNTED = 0.5, 0.5  # their shares in an embedding


@torch.no_grad()
def start_near_translations(source: Tensor, target: Tensor, columns: Tensor, pairs: Any) -> None:
    """source, target: (vocabulary, width), which may be one table. Only `columns` change."""
    information = mutual_information(cooccurrences(pairs, len(source), len(target)))
    rank = min(len(columns) + 1, *information.shape)
    left, values, right = torch.svd_lowrank(information, min(rank + 16, *information.shape), 3)
    # The first component is mere frequency. A rotation gives every head its share of the others.
    rotation = torch.linalg.qr(torch.randn(len(columns), len(columns)))[0][: rank - 1]
    # Projected again, so that a token that was never seen has zeros and not rounding errors.
    sides = information @ right, information.t() @ left
    left, right = ((side / values.clamp_min(1e-3).sqrt())[:, 1:rank] @ rotation for side in sides)
    tables = [(source, left + right)] if source is target else [(source, left), (target, right)]
    for table, own in tables:
        table[:, columns] = RANDOM * table[:, columns] + COUNTED * F.normalize(own)


def cooccurrences(pairs: Any, sources: int, targets: int) -> "scipy.sparse.csr_array":
    """As (sources, targets). Each target token shares one count among its source's tokens."""
    counts = scipy.sparse.csr_array((sources, targets), dtype=np.float32)
    chosen = range(0, len(pairs), max(1, math.ceil(len(pairs) / MOST_PAIRS)))
    for first in range(0, len(chosen), PAIRS_AT_ONCE):
        cells = [_cells(pairs[index]) for index in chosen[first : first + PAIRS_AT_ONCE]]
        shares, rows, columns = map(np.concatenate, zip(*cells, strict=True))
        counts += scipy.sparse.csr_array((shares, (rows, columns)), shape=counts.shape)
    return counts


def _cells(pair: dict[str, Tensor]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    source, target = (pair[side][:-1][:LONGEST_SENTENCE].numpy() for side in ("source", "target"))
    places = [
        (np.arange(len(side), dtype=np.float32) + 0.5) / len(side) for side in (source, target)
    ]
    nearness = np.exp(-TENSION * abs(places[0][:, None] - places[1]))
    shares = nearness / nearness.sum(axis=0)
    return shares.ravel(), source.repeat(len(target)), np.tile(target, len(source))


def mutual_information(counts: "scipy.sparse.csr_array") -> Tensor:
    """Sparse, and positive where two tokens meet over half as often as they would by chance."""
    cells = counts.tocoo()
    by_chance = counts.sum(axis=1)[cells.row] * counts.sum(axis=0)[cells.col] / counts.sum()
    values = np.log((cells.data + PSEUDO_COUNT) / (by_chance / 2 + PSEUDO_COUNT)).clip(0)
    places = torch.from_numpy(np.stack([cells.row, cells.col])).long()
    return torch.sparse_coo_tensor(places, values, counts.shape, check_invariants=True).float()
