"""A fairseq task's samples and training set, as the method's `Batch` and `Corpus`."""

import copy
import math
from functools import partial
from typing import Any

from fairseq import utils
from fairseq.data import data_utils
from fairseq.data.multilingual.sampled_multi_dataset import SampledMultiDataset
from fairseq.data.multilingual.sampled_multi_epoch_dataset import SampledMultiEpochDataset
from fairseq.tasks import FairseqTask
from torch import Tensor

from fairseq_s2sdm.plugin.mixture import Mixture
from s2sdm.batch import Batch
from s2sdm.corpus import Corpus, Direction
from s2sdm.distributed import world_size
from s2sdm.padding import repad
from s2sdm.protocols import SIDES, Reward


class FeatureTask(FairseqTask):
    """A task whose sources are features, as an image's are, and have several references each."""

    source_dictionary = None
    features: Any  # its `width` is that of one region

    def reward(self, split: str) -> Reward:
        raise NotImplementedError


def batch_of(sample: dict[str, Any], task: Any, ignored_prefix: int = 0) -> Batch:
    pad, net_input = task.target_dictionary.pad(), sample["net_input"]
    flags = getattr(task, "args", None) or task.cfg  # older tasks keep theirs in `args`
    source = net_input["src_tokens"]
    return Batch(
        source=source if source.is_floating_point() else repad(source, pad),
        target=repad(sample["target"], pad),
        start=repad(net_input["prev_output_tokens"], pad)[:, 0],
        pad=pad,
        left_pad_source=getattr(flags, "left_pad_source", False),
        left_pad_target=getattr(flags, "left_pad_target", False),
        ignored_prefix=ignored_prefix,
        references=sample.get("references"),
        candidates=sample.get("candidates"),
    )


def corpus_of(task: Any, model: Any, cfg: Any) -> Corpus:
    """The data of epoch 1. `cfg` is a criterion's."""
    dataset = first_epoch(task, cfg.train_subset)
    limits = utils.resolve_max_positions(task.max_positions(), model.max_positions())
    found = [] if dataset is None else directions(dataset)
    has_pairs = any(len(each.pairs) for each in found)
    languages = getattr(task, "langs", ())
    return Corpus(
        found,
        dictionaries={side: getattr(task, f"{side}_dictionary") for side in SIDES},
        max_lengths=dict(zip(SIDES, limits, strict=True)),
        device=next(model.parameters()).device,
        updates_per_epoch=updates_per_epoch(dataset, limits, cfg) if has_pairs else 1,
        epochs_per_pass=epochs_per_pass(task, dataset, cfg.train_subset),
        protected_prefixes={"target": cfg.ignore_prefix_size},
        tags={form.format(name) for name in languages for form in ("[{}]", "__{}__")},
        word_list=word_list(task),
        reward=partial(task.reward, cfg.train_subset) if isinstance(task, FeatureTask) else None,
    )


def word_list(task: Any) -> list[tuple[Tensor, Tensor]]:
    entries = task.word_list() if hasattr(task, "word_list") else []
    unknown = task.target_dictionary.unk()
    return [
        (source.long(), target.long())
        for source, target in entries
        if all(len(side) and unknown not in side.tolist() for side in (source, target))
    ]


def updates_per_epoch(dataset: Any, limits: Any, cfg: Any) -> int:
    # Not through the task's iterator: a multilingual one would resample the data.
    limits = utils.resolve_max_positions(limits, cfg.max_tokens)
    with data_utils.numpy_seed(cfg.seed):
        indices, _ = dataset.filter_indices_by_size(dataset.ordered_indices(), limits)
    batches = dataset.batch_by_size(
        indices, cfg.max_tokens, cfg.batch_size, cfg.required_batch_size_multiple
    )
    return math.ceil(math.ceil(len(batches) / world_size()) / cfg.update_freq[-1])


def epochs_per_pass(task: Any, dataset: Any, split: str) -> int:
    """fairseq calls it an epoch when it has read one shard, or --virtual-epoch-size pairs."""
    shards = 1
    if hasattr(task, "data_manager"):  # there, each folder may hold other directions
        shards = max(task.data_manager.get_split_num_data_shards(split).values())
    elif task.has_sharded_data(split):
        shards = len(utils.split_paths(getattr(task, "args", task.cfg).data))
    return shards * getattr(dataset, "num_virtual_epochs", 1)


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


def directions(dataset: Any) -> list[Direction]:
    """A multilingual dataset's own order changes with the epoch. Its keys read `main:de-en`."""
    if isinstance(dataset, Mixture) and dataset.tag_length:
        return dataset.by_direction()
    if not isinstance(dataset, SampledMultiDataset):
        return [Direction("source", "target", dataset)]
    languages = [key.rpartition(":")[2].split("-") for key in dataset.keys]
    named = zip(languages, dataset.datasets, strict=True)
    return [Direction(pair[0], pair[-1], corpus) for pair, corpus in named if len(corpus)]
