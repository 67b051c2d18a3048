"""Runs a task's updates in the way that is quickest on this processor. Validation stays in fp32."""

import logging
from contextlib import nullcontext
from typing import Any

from fairseq.criterions.label_smoothed_cross_entropy import LabelSmoothedCrossEntropyCriterion

from fairseq_s2sdm.plugin.base import TrainingCriterion
from fairseq_s2sdm.speed.arithmetic import Arithmetic, fastest_arithmetic, is_fp32_on_cpu
from fairseq_s2sdm.speed.packed import pack_tokens

logger = logging.getLogger(__name__)


def suit_processor(task: Any, criterion: Any, *, bfloat16: bool | None) -> None:
    """The choice waits for the first update, by when fairseq has moved and cast the model."""
    forward, train_step, optimizer_step = criterion.forward, task.train_step, task.optimizer_step
    arithmetic, chosen = Arithmetic.PLAIN, False

    def quick_train_step(sample: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal arithmetic, chosen
        if not chosen and is_fp32_on_cpu(model):
            arithmetic, chosen = fastest_arithmetic(model, bfloat16=bfloat16), True
            logger.info(f"the model multiplies in {arithmetic.value}")
            if _reads_only_logits(criterion):
                pack_tokens(model)
        with arithmetic.backward():
            return train_step(sample, model, *args, **kwargs)

    def quick_forward(model: Any, *args: Any, **kwargs: Any) -> Any:
        with arithmetic() if model.training else nullcontext():
            return forward(model, *args, **kwargs)

    def quick_optimizer_step(*args: Any, **kwargs: Any) -> None:
        with arithmetic():  # for Muon's products
            optimizer_step(*args, **kwargs)

    criterion.forward = quick_forward
    task.train_step, task.optimizer_step = quick_train_step, quick_optimizer_step


def _reads_only_logits(criterion: Any) -> bool:
    stock = type(criterion) is LabelSmoothedCrossEntropyCriterion
    return stock or isinstance(criterion, TrainingCriterion)
