"""How long to train on a corpus, and how often to validate."""

import math

import numpy as np
from fairseq.data import data_utils

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.experiments.any_data import Data
from fairseq_s2sdm.experiments.flags import Flags, whole_number
from fairseq_s2sdm.text import recipe

FINE_TUNING_SHARE = 1 / 3


def _training_lengths(data: Data) -> list[np.ndarray]:
    """Of the sources and the targets. An image takes none of a batch's tokens."""
    if isinstance(data, CaptionFolder):
        captions = (caption for own in data.all_references("train") for caption in own)
        return 2 * [np.array([len(caption.split()) + 1 for caption in captions], np.int64)]
    sides = (data.source_ids("train"), data.target_ids("train"))
    return [np.asarray(side.sizes, np.int64) for side in sides]  # type: ignore[attr-defined]


def updates_per_epoch(data: Data, flags: Flags) -> int:
    """Close to fairseq's own count, which depends on how it shuffles pairs of equal length."""
    source, target = _training_lengths(data)
    max_tokens = whole_number(flags, "--max-tokens")
    order = np.lexsort((target, source))
    batches = data_utils.batch_by_size(
        order,
        num_tokens_fn=None,
        num_tokens_vec=np.maximum(source, target).clip(1, max_tokens)[order],
        max_tokens=max_tokens,
        max_sentences=whole_number(flags, "--batch-size"),
        required_batch_size_multiple=8,
    )
    return math.ceil(len(batches) / (whole_number(flags, "--update-freq") or 1))


def default_updates(data: Data, per_epoch: int, *, fine_tuning: bool) -> int:
    if isinstance(data, CaptionFolder):
        updates = max(150 * math.sqrt(per_epoch), 10 * per_epoch)
    else:
        updates = recipe.default_updates(data, per_epoch)
    return int(round(updates * (FINE_TUNING_SHARE if fine_tuning else 1), -2))


def validation_interval(updates: int) -> int:
    """Decoding the validation set is costly: 10 times in a short run, up to 40 in a long one."""
    return max(math.ceil(updates / 40), min(math.ceil(updates / 10), 250))
