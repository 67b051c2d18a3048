"""The training data, as criteria and augmenters see it before the first update."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import torch
from fairseq import utils
from fairseq.data import data_utils
from fairseq.data.multilingual.sampled_multi_dataset import SampledMultiDataset
from fairseq.data.multilingual.sampled_multi_epoch_dataset import SampledMultiEpochDataset
from torch import Tensor
from torch.utils.data import ConcatDataset

from fairseq_s2sdm.engine.dictionaries import SIDES
from fairseq_s2sdm.engine.distributed import world_size

COUNTED_PAIRS = 200_000  # spread evenly over a larger corpus, to keep the start quick
Result = TypeVar("Result")


class Corpus:
    """The data of epoch 1, so that every rank and a resumed run find the same in it.

    For text, `corpus[index]` is a source and its target, as tokens on the CPU.
    """

    def __init__(self, task: Any, model: Any, cfg: Any) -> None:
        self.task, self.cfg = task, cfg
        self.device = next(model.parameters()).device
        self.dictionaries = {side: getattr(task, f"{side}_dictionary") for side in SIDES}
        self._limits = utils.resolve_max_positions(task.max_positions(), model.max_positions())
        self.max_lengths = dict(zip(SIDES, self._limits, strict=True))
        self._dataset = first_epoch(task, cfg.train_subset)
        self._directions = [] if self._dataset is None else directions(self._dataset)
        self._known: dict[tuple[Any, ...], Any] = {}

    def __len__(self) -> int:
        return sum(len(pairs) for *_, pairs in self._directions)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        pair = self._pairs[index]
        return pair["source"], pair["target"]

    @cached_property
    def _pairs(self) -> Any:
        # Not a multilingual dataset itself, whose order changes with the epoch.
        return ConcatDataset([pairs for *_, pairs in self._directions])

    def once(self, compute: Callable[..., Result], *arguments: Any) -> Result:
        """`compute(self, *arguments)`, worked out for the first augmenter that asks and shared."""
        if (key := (compute, *arguments)) not in self._known:
            self._known[key] = compute(self, *arguments)
        return self._known[key]

    def token_counts(self, side: str) -> Tensor:
        """How often each token is in the "source" or the "target", as (languages, vocabulary)."""
        return self.once(Corpus._count_tokens, side)

    def _count_tokens(self, side: str) -> Tensor:
        dictionary = self.dictionaries[side]
        counts: dict[str, Tensor] = defaultdict(lambda: torch.zeros(len(dictionary)))
        for source_language, target_language, pairs in self._directions:
            own = counts[source_language if side == "source" else target_language]
            indices = torch.arange(0, len(pairs), math.ceil(len(pairs) / COUNTED_PAIRS))
            for block in indices.split(1000):
                tokens = torch.cat([pairs[index][side] for index in block.tolist()])
                own += tokens.bincount(minlength=len(own))
        # A task's languages can have any name, so their tags are not all known by their look.
        languages = getattr(self.task, "langs", ())
        tags = [form.format(name) for name in languages for form in ("[{}]", "__{}__")]
        stacked = torch.stack(list(counts.values()))
        stacked[:, [dictionary.index(tag) for tag in tags if tag in dictionary]] = 0
        return stacked

    def word_list(self) -> list[tuple[Tensor, Tensor]]:
        """A bilingual dictionary's entries, if the task has one: tokens with no end marks."""
        entries = self.task.word_list() if hasattr(self.task, "word_list") else []
        unknown = self.dictionaries["target"].unk()
        return [
            (source.long(), target.long())
            for source, target in entries
            if all(len(side) and unknown not in side.tolist() for side in (source, target))
        ]

    def updates_per_epoch(self) -> int:
        # Not through the task's iterator: a multilingual one would resample the data.
        cfg, dataset = self.cfg, self._dataset
        if not len(self):
            return 1
        limits = utils.resolve_max_positions(self._limits, cfg.max_tokens)
        with data_utils.numpy_seed(cfg.seed):
            indices, _ = dataset.filter_indices_by_size(dataset.ordered_indices(), limits)
        batches = dataset.batch_by_size(
            indices, cfg.max_tokens, cfg.batch_size, cfg.required_batch_size_multiple
        )
        return math.ceil(math.ceil(len(batches) / world_size()) / cfg.update_freq[-1])

    def epochs_per_pass(self) -> int:
        """fairseq calls it an epoch when it has read one shard, or --virtual-epoch-size pairs."""
        task, split, shards = self.task, self.cfg.train_subset, 1
        if hasattr(task, "data_manager"):  # there, each folder may hold other directions
            shards = max(task.data_manager.get_split_num_data_shards(split).values())
        elif task.has_sharded_data(split):
            shards = len(utils.split_paths(getattr(task, "args", task.cfg).data))
        return shards * getattr(self._dataset, "num_virtual_epochs", 1)


def first_epoch(task: Any, split: str) -> Any:
    dataset = task.datasets.get(split)
    resampled = isinstance(dataset, SampledMultiEpochDataset) or (
        isinstance(dataset, SampledMultiDataset) and dataset.sample_ratios is not None
    )
    if resampled or (dataset is not None and task.has_sharded_data(split)):
        task = copy.copy(task)
        task.datasets = {}
        task.load_dataset(split, epoch=1, combine=True)
    return task.datasets.get(split)


def directions(dataset: Any) -> list[tuple[str, str, Any]]:
    """Each corpus with its two languages. A multilingual task's keys read `main:de-en`."""
    if not isinstance(dataset, SampledMultiDataset):
        return [("source", "target", dataset)]
    languages = [key.rpartition(":")[2].split("-") for key in dataset.keys]
    named = zip(languages, dataset.datasets, strict=True)
    return [(pair[0], pair[-1], corpus) for pair, corpus in named if len(corpus)]
