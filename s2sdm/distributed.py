"""What the method needs in order to run on several ranks."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch
import torch.distributed as dist
from torch import Tensor

from s2sdm.protocols import Progress


def sum_over_ranks(tensors: list[Tensor]) -> None:
    """In place, with one message."""
    if world_size() > 1:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        dist.all_reduce(flat)
        for tensor, summed in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(summed.view_as(tensor))


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


@contextmanager
def private_randomness(device: torch.device, *key: object) -> Iterator[None]:
    """Draws inside depend on `key` alone, and leave the model's dropout as it would have been.

    A host gives every rank the same seed, so a key for training should hold the rank.
    """
    seed = int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:7], "big")
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        yield


def batch_randomness(
    device: torch.device, seed: int, progress: Progress
) -> AbstractContextManager[None]:
    """Draws that differ by update, batch and rank, and are the same after a resume."""
    return private_randomness(device, seed, progress.update, progress.batch, rank())
