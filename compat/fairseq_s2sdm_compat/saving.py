"""Repairs to fairseq's choice of the checkpoints that it keeps."""

import functools
from types import SimpleNamespace
from typing import Any


def keep_interval_checkpoints_at_epoch_ends() -> None:
    """fairseq leaves a save of `--save-interval-updates` to the epoch's file where the two meet.

    Under `--no-epoch-checkpoints` it then keeps neither, and there is nothing to average.
    """
    from fairseq import checkpoint_utils

    save = checkpoint_utils.save_checkpoint

    @functools.wraps(save)
    def save_as_within_epoch(cfg: Any, trainer: Any, epoch_itr: Any, val_loss: Any) -> Any:
        if cfg.no_epoch_checkpoints:
            epoch_itr = SimpleNamespace(
                epoch=epoch_itr.epoch, state_dict=epoch_itr.state_dict, end_of_epoch=lambda: False
            )
        return save(cfg, trainer, epoch_itr, val_loss)

    checkpoint_utils.save_checkpoint = save_as_within_epoch


def find_best_checkpoints_by_chrf() -> None:
    """`--keep-best-checkpoints` puts the metric's name, `chrf++`, into a regular expression."""
    from fairseq import checkpoint_utils

    find = checkpoint_utils.checkpoint_paths

    @functools.wraps(find)
    def find_literally(*args: Any, **kwargs: Any) -> Any:
        if "pattern" in kwargs:
            kwargs["pattern"] = kwargs["pattern"].replace("chrf++", r"chrf\+\+")
        return find(*args, **kwargs)

    checkpoint_utils.checkpoint_paths = find_literally


def score_empty_translations(train: Any) -> None:
    """`--eval-bleu` logs no BLEU if every translation is empty, and choosing by it then fails.

    `train` is the module of `fairseq-train`.
    """
    get_valid_stats = train.get_valid_stats

    @functools.wraps(get_valid_stats)
    def stats_with_bleu(cfg: Any, trainer: Any, stats: Any, *args: Any, **kwargs: Any) -> Any:
        if getattr(cfg.task, "eval_bleu", False):
            stats.setdefault("bleu", 0.0)
        return get_valid_stats(cfg, trainer, stats, *args, **kwargs)

    train.get_valid_stats = stats_with_bleu
