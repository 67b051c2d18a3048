"""What our criteria need in order to run on several ranks."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from fairseq.distributed import ModuleProxyWrapper
from torch import Tensor

Result = TypeVar("Result")


def unwrapped(model: Any) -> Any:
    return model.module.module if isinstance(model, ModuleProxyWrapper) else model


def as_forward(model: Any, compute: Callable[[Any], Result]) -> Result:
    """Calls `compute` on the bare model, as though that were the model's `forward`.

    DistributedDataParallel averages gradients only for what passed through its own `forward`,
    and we call the encoder and the decoder directly.
    """
    bare = unwrapped(model)
    if bare is model:
        return compute(model)

    def forward(_: None) -> Result:
        del bare.forward  # `compute` may want the real one
        return compute(bare)

    bare.forward = forward
    try:
        return model(None)
    finally:
        vars(bare).pop("forward", None)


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

    fairseq gives every rank the same seed, so a key for training should hold the rank.
    """
    seed = int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:7], "big")
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        yield
