"""Keeps the logits of many positions over a large vocabulary from being held all at once."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

MOST_LOGITS = 2**24


def in_pieces(compute: Callable[..., Tensor], vocabulary: int, *inputs: Tensor) -> Tensor:
    """`compute(*inputs)`, where the first dimension of each input and the result is positions.

    Past one piece, the backward pass works the logits out again.
    """
    size = max(1, MOST_LOGITS // vocabulary)
    if len(inputs[0]) <= size:
        return compute(*inputs)
    pieces = zip(*(each.split(size) for each in inputs), strict=True)
    return torch.cat([checkpoint(compute, *piece, use_reentrant=False) for piece in pieces])
