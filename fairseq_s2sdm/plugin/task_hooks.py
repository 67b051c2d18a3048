"""Lets a criterion watch the training loop, of which fairseq tells it nothing.

The hooks wrap three methods of the task object and change nothing that those methods do.
"""

from typing import Any, Protocol

import torch
from fairseq.optim.amp_optimizer import AMPOptimizer

from s2sdm.protocols import Progress


class Observer(Protocol):
    def begin_epoch(self, model: Any) -> None:
        """Called with the training data loaded and the model on its device."""

    def end_update(self, model: Any) -> None:
        """Called after each step of the model's optimiser."""

    def abandon_update(self) -> None:
        """Called when fairseq has thrown an update's gradients away, as it does on an overflow."""


def observe(task: Any, observer: Observer) -> Progress:
    progress = Progress()
    begin_epoch, train_step, optimizer_step = task.begin_epoch, task.train_step, task.optimizer_step

    def observed_begin_epoch(epoch: int, model: Any) -> None:
        begin_epoch(epoch, model)
        progress.epoch = epoch
        observer.begin_epoch(model)

    def observed_train_step(
        sample: Any,
        model: Any,
        criterion: Any,
        optimizer: Any,
        update_num: int,
        ignore_grad: bool = False,
    ) -> Any:
        if progress.batch and all(weight.grad is None for weight in model.parameters()):
            observer.abandon_update()
            progress.batch = 0
        progress.update, progress.dummy_batch = update_num, ignore_grad
        progress.lr, progress.loss_scale = optimizer.get_lr(), loss_scale(optimizer)
        try:
            return train_step(sample, model, criterion, optimizer, update_num, ignore_grad)
        finally:
            progress.batch += 1

    def observed_optimizer_step(optimizer: Any, model: Any, update_num: int) -> None:
        # Under --amp, fairseq calls this after an overflow too, and the step does nothing.
        overflowed = isinstance(optimizer, AMPOptimizer) and not finite_gradients(model)
        optimizer_step(optimizer, model, update_num)
        if overflowed:
            observer.abandon_update()
        else:
            observer.end_update(model)
        progress.batch = 0

    task.begin_epoch = observed_begin_epoch
    task.train_step = observed_train_step
    task.optimizer_step = observed_optimizer_step
    return progress


def loss_scale(optimizer: Any) -> float:
    if isinstance(optimizer, AMPOptimizer):
        return float(optimizer.scaler.get_scale())
    return float(getattr(getattr(optimizer, "scaler", None), "loss_scale", 1))


def finite_gradients(model: Any) -> bool:
    gradients = [weight.grad for weight in model.parameters() if weight.grad is not None]
    return bool(torch.stack([gradient.isfinite().all() for gradient in gradients]).all())
