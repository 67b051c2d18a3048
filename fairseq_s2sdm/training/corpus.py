"""What the criterion needs to know of the training data."""

import math
from typing import Any

import torch
from fairseq import utils
from torch import Tensor

from fairseq_s2sdm.training.distributed import world_size

COUNTED_PAIRS = 200_000  # spread evenly over a larger corpus, to keep the start quick


def count_tokens(task: Any, dataset: Any) -> tuple[Tensor, Tensor]:
    """How often each token occurs in the sources, and in the targets."""
    source = torch.zeros(len(task.source_dictionary))
    target = torch.zeros(len(task.target_dictionary))
    indices = range(0, len(dataset), math.ceil(len(dataset) / COUNTED_PAIRS))
    for block in torch.tensor(indices).split(1000):
        pairs = [dataset[index] for index in block.tolist()]
        for side, counts in (("source", source), ("target", target)):
            counts += torch.cat([pair[side] for pair in pairs]).bincount(minlength=len(counts))
    return source, target


def updates_per_epoch(task: Any, dataset: Any, model: Any, cfg: Any) -> int:
    batches = task.get_batch_iterator(
        dataset,
        max_tokens=cfg.max_tokens,
        max_sentences=cfg.batch_size,
        max_positions=utils.resolve_max_positions(
            task.max_positions(), model.max_positions(), cfg.max_tokens
        ),
        ignore_invalid_inputs=True,
        required_batch_size_multiple=cfg.required_batch_size_multiple,
        num_shards=world_size(),
        disable_iterator_cache=True,
    )
    return math.ceil(len(batches) / cfg.update_freq[-1])
