"""Lets a criterion watch the training loop, of which fairseq tells it nothing.

The hooks wrap three methods of the task object and change nothing that those methods do.
"""

from dataclasses import dataclass
from typing import Any, Protocol


@dataclass
class Progress:
    """Where the training loop stands."""

    epoch: int = 1
    update: int = 0  # fairseq's count, which starts again when fine-tuning
    batch: int = 0  # within the update, under --update-freq
    dummy_batch: bool = False  # one that only keeps a rank in step with the others


class Observer(Protocol):
    def begin_epoch(self, model: Any) -> None:
        """Called with the training data loaded and the model on its device."""

    def end_update(self, model: Any) -> None:
        """Called after each step of the model's optimiser."""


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
        progress.update, progress.dummy_batch = update_num, ignore_grad
        result = train_step(sample, model, criterion, optimizer, update_num, ignore_grad)
        progress.batch += 1
        return result

    def observed_optimizer_step(optimizer: Any, model: Any, update_num: int) -> None:
        optimizer_step(optimizer, model, update_num)
        observer.end_update(model)
        progress.batch = 0

    task.begin_epoch = observed_begin_epoch
    task.train_step = observed_train_step
    task.optimizer_step = observed_optimizer_step
    return progress
