"""Repairs to the way fairseq's trainer starts from a checkpoint."""

import functools
from typing import Any


def broadcast_any_object() -> None:
    """Rank 0 sends the checkpoint that it has loaded, and the others read it by `torch.load`.

    By then it holds omegaconf's objects, which `weights_only` refuses. The rule is for files:
    the ranks of one job already trust each other, as in torch's own collectives.
    """
    import torch
    from fairseq.distributed import utils

    if torch.__version__ < "2.6":
        return

    def broadcast(obj: Any, src_rank: int, group: Any, dist_device: torch.device) -> Any:
        parcel = [obj]
        torch.distributed.broadcast_object_list(parcel, src_rank, group, dist_device)
        return parcel[0]

    utils._broadcast_object_slow = broadcast


def start_moving_average_from_model() -> None:
    """`--store-ema` on a checkpoint without an average reads weights that fairseq has deleted."""
    from fairseq import checkpoint_utils
    from fairseq.trainer import Trainer

    load_checkpoint = Trainer.load_checkpoint

    @functools.wraps(load_checkpoint)
    def load_checkpoint_and_average(trainer: Any, *args: Any, **kwargs: Any) -> Any:
        read = checkpoint_utils.load_checkpoint_to_cpu

        def read_with_average(*args: Any, **kwargs: Any) -> Any:
            state = read(*args, **kwargs)
            state["extra_state"].setdefault("ema", state["model"].copy())
            return state

        if trainer.cfg.ema.store_ema:
            checkpoint_utils.load_checkpoint_to_cpu = read_with_average
        try:
            return load_checkpoint(trainer, *args, **kwargs)
        finally:
            checkpoint_utils.load_checkpoint_to_cpu = read

    Trainer.load_checkpoint = load_checkpoint_and_average
