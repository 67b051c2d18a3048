"""Between the host and the device, for work in small steps that is cheaper on the host."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from torch import Tensor


def to_host(*tensors: Tensor) -> list[Tensor]:
    """Copies of tensors of one type, for which the host waits once."""
    return _cut(_joined(tensors).cpu(), tensors)


def to_device(device: torch.device, *tensors: Tensor) -> list[Tensor]:
    """Copies of the host's tensors of one type, in one transfer that the host does not wait for."""
    return _cut(_joined(tensors).to(device, non_blocking=True), tensors)


def as_numbers(logs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """With Python's numbers for the scalar tensors. The host waits once for each type of them."""
    logs, groups = list(map(dict, logs)), defaultdict(list)
    for log in logs:
        for key, value in log.items():
            if isinstance(value, Tensor) and not value.dim():
                groups[value.device, value.dtype].append((log, key))
    for entries in groups.values():
        numbers = torch.stack([log[key] for log, key in entries]).tolist()
        for (log, key), number in zip(entries, numbers, strict=True):
            log[key] = number
    return logs


def host_generator() -> np.random.Generator:
    """Seeded by torch's global generator, so its draws repeat wherever torch's would."""
    return np.random.default_rng(int(torch.randint(2**62, ())))


def _joined(tensors: tuple[Tensor, ...]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])


def _cut(joined: Tensor, like: tuple[Tensor, ...]) -> list[Tensor]:
    parts = joined.split([tensor.numel() for tensor in like])
    return [part.view(tensor.shape) for part, tensor in zip(parts, like, strict=True)]
