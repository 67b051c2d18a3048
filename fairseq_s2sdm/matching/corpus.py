"""What the criterion needs to know of the training data."""

import copy
import logging
import math
from collections import defaultdict
from operator import itemgetter
from typing import Any

import torch
from fairseq import utils
from fairseq.data import Dictionary, data_utils
from fairseq.data.multilingual.sampled_multi_dataset import SampledMultiDataset
from torch import Tensor
from torch.utils.data import ConcatDataset

from fairseq_s2sdm.augmenters.swaps.learning import learn_swapper
from fairseq_s2sdm.augmenters.swaps.swapper import LONGEST_SENTENCE, PhraseSwapper
from fairseq_s2sdm.engine.distributed import world_size

logger = logging.getLogger(__name__)

COUNTED_PAIRS = 200_000  # spread evenly over a larger corpus, to keep the start quick


def first_shard(task: Any, split: str) -> Any:
    """The data of epoch 1, so that a resumed run counts what it counted at its start."""
    if split in task.datasets and task.has_sharded_data(split):
        task = copy.copy(task)
        task.datasets = {}
        task.load_dataset(split, epoch=1, combine=True)
    return task.datasets.get(split)


def count_tokens(task: Any, dataset: Any, side: str) -> Tensor | None:
    """How often each token is in the "source" or the "target", as (languages, vocabulary)."""
    if (dictionary := getattr(task, f"{side}_dictionary")) is None:
        return None
    counts: dict[str, Tensor] = defaultdict(lambda: torch.zeros(len(dictionary)))
    for source_language, target_language, corpus in directions(dataset):
        own = counts[source_language if side == "source" else target_language]
        indices = torch.arange(0, len(corpus), math.ceil(len(corpus) / COUNTED_PAIRS))
        for block in indices.split(1000):
            tokens = torch.cat([corpus[index][side] for index in block.tolist()])
            own += tokens.bincount(minlength=len(own))
    return without_tags(counts, dictionary, task)


def swapper_for(
    task: Any, dataset: Any, counts: tuple[Tensor, Tensor], protected_prefix: int
) -> PhraseSwapper | None:
    # Not through a multilingual dataset itself, whose order changes with the epoch.
    pairs: Any = ConcatDataset([corpus for *_, corpus in directions(dataset)])
    dictionaries = task.source_dictionary, task.target_dictionary
    both_sides = itemgetter("source", "target")
    swapper = learn_swapper(
        lambda index: both_sides(pairs[index]), len(pairs), dictionaries, counts, protected_prefix
    )
    if swapper is None:
        logger.warning(f"no phrases are swapped: every pair is over {LONGEST_SENTENCE} tokens")
    else:
        logger.info(f"found {len(swapper.slots):,} phrases to swap")
    return swapper


def directions(dataset: Any) -> list[tuple[str, str, Any]]:
    """Each corpus with its two languages. A multilingual task's keys read `main:de-en`."""
    if not isinstance(dataset, SampledMultiDataset):
        return [("source", "target", dataset)]
    languages = [key.rpartition(":")[2].split("-") for key in dataset.keys]
    named = zip(languages, dataset.datasets, strict=True)
    return [(pair[0], pair[-1], corpus) for pair, corpus in named if len(corpus)]


def without_tags(counts: dict[str, Tensor], dictionary: Dictionary, task: Any) -> Tensor:
    """A task's languages can have any name, so their tags are not all known by their look."""
    tags = [form.format(name) for name in getattr(task, "langs", ()) for form in ("[{}]", "__{}__")]
    stacked = torch.stack(list(counts.values()))
    stacked[:, [dictionary.index(tag) for tag in tags if tag in dictionary]] = 0
    return stacked


def updates_per_epoch(task: Any, dataset: Any, model: Any, cfg: Any) -> int:
    # Not through the task's iterator: a multilingual one would resample the data.
    limits = utils.resolve_max_positions(
        task.max_positions(), model.max_positions(), cfg.max_tokens
    )
    with data_utils.numpy_seed(cfg.seed):
        indices, _ = dataset.filter_indices_by_size(dataset.ordered_indices(), limits)
    batches = dataset.batch_by_size(
        indices, cfg.max_tokens, cfg.batch_size, cfg.required_batch_size_multiple
    )
    return math.ceil(math.ceil(len(batches) / world_size()) / cfg.update_freq[-1])
