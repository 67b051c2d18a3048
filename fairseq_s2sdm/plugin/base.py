"""What all our criteria share: from fairseq's sample to `training_loss`, and back to its log."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, ClassVar

import torch
from fairseq.criterions import CRITERION_DATACLASS_REGISTRY
from fairseq.criterions.label_smoothed_cross_entropy import (
    LabelSmoothedCrossEntropyCriterion,
)
from fairseq.logging import metrics
from torch import Tensor

from fairseq_s2sdm.plugin.data import batch_of
from fairseq_s2sdm.plugin.dictionaries import keep_dictionaries
from fairseq_s2sdm.plugin.flags import (
    Needs,
    TrainingCriterionConfig,
    asked_for,
    check_back_end,
    check_model,
    check_task,
    idle_message,
)
from fairseq_s2sdm.plugin.model import FairseqModel, as_forward, unwrapped
from fairseq_s2sdm.plugin.task_hooks import observe
from s2sdm.batch import Batch
from s2sdm.distributed import batch_randomness
from s2sdm.errors import UserError
from s2sdm.figures import Log
from s2sdm.grid import Chunk, Scored
from s2sdm.host import as_numbers
from s2sdm.settings import as_flag, check_values


class TrainingCriterion(LabelSmoothedCrossEntropyCriterion):
    """Changes the training loss alone. Validation is label-smoothed cross-entropy on the clean
    pairs, so its loss compares with that of any other run."""

    name: ClassVar[str]
    averages: ClassVar[dict[str, str]]  # each logged figure, and the count that it is divided by

    def __init__(self, cfg: TrainingCriterionConfig, task: Any) -> None:
        check_task(task, self.name)
        check_back_end(cfg, self.name)
        check_values(cfg, CRITERION_DATACLASS_REGISTRY[self.name])
        keep_dictionaries(task)
        super().__init__(
            task, cfg.sentence_avg, cfg.label_smoothing, cfg.ignore_prefix_size, cfg.report_accuracy
        )
        self.cfg, self.asked = cfg, asked_for(cfg, CRITERION_DATACLASS_REGISTRY[self.name])
        self.progress = observe(task, self)
        self.started = False

    @staticmethod
    def unmet_needs(cfg: Any, *, images: bool, dropout: float) -> Needs:
        """The settings that change nothing under the others. `dropout` is the model's highest."""
        return {}

    def training_loss(self, model: Any, batch: Batch) -> tuple[Tensor, Log]:
        """The loss summed over the batch, and summable figures that include `nll_loss`."""
        raise NotImplementedError

    def begin_training(self, model: Any) -> None:
        """Called once before the first batch, with the bare model on its device."""

    def end_update(self, model: Any) -> None:
        """Called after each step of the model's optimiser."""

    def abandon_update(self) -> None:
        """Called instead of `end_update` when fairseq throws the update's gradients away."""

    def begin_epoch(self, model: Any) -> None:
        if not self.started:
            check_model(unwrapped(model), self.name, self.cfg.arch)
            self.refuse_idle_flags(unwrapped(model))
            self.begin_training(unwrapped(model))
            self.started = True

    def refuse_idle_flags(self, model: Any) -> None:
        """Not when it is built: a checkpoint may yet change the settings, and one that was trained
        with an idle flag must still validate."""
        dropout = max((getattr(*each) for each in FairseqModel(model).dropout_rates()), default=0)
        images = self.task.source_dictionary is None
        self.idle = self.unmet_needs(self.cfg, images=images, dropout=dropout)
        for name in sorted(self.asked & self.idle.keys()):
            raise UserError(idle_message(as_flag(name), getattr(self.cfg, name), self.idle[name]))

    def forward(
        self, model: Any, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, Log]:
        if not model.training:
            return self.cross_entropy(model, sample, reduce)
        self.begin_epoch(model)
        batch = batch_of(sample, self.task, self.ignore_prefix_size)
        batch = replace(batch, loss_scale=self.progress.loss_scale)
        loss, figures = as_forward(model, lambda bare: self.training_loss(bare, batch))
        sentences = len(batch.target)
        sample_size = sentences if self.sentence_avg else sample["ntokens"]
        counts = {"ntokens": sample["ntokens"], "nsentences": sentences, "sample_size": sample_size}
        return loss, sample_size, {"loss": loss.detach(), **counts, **figures}

    def cross_entropy(
        self, model: Any, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, Log]:
        return super().forward(model, sample, reduce)

    def token_losses(self, chunk: Chunk, scores: Tensor, sums: Tensor, share: float = 1) -> Scored:
        """Label-smoothed cross-entropy, as (positions,), summed over the chunk's first views.

        scores, sums: as in a `Reading`. Each view counts for `share` of the batch's `nll_loss`.
        """
        figures = chunk.accuracy(scores.size(1)) if self.report_accuracy else {}
        figures["nll_loss"] = -share * scores.detach().sum()
        return chunk.label_smoothed(-scores, -sums, self.eps).sum(dim=1), figures

    def randomness(self, device: torch.device) -> AbstractContextManager[None]:
        return batch_randomness(device, self.cfg.seed, self.progress)

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[Log]) -> None:
        logging_outputs = as_numbers(logging_outputs)
        super().reduce_metrics(logging_outputs)
        for key, divisor in cls.averages.items():
            logs = [log for log in logging_outputs if key in log]  # not in validation or a warm-up
            total, count = (float(sum(log[name] for log in logs)) for name in (key, divisor))
            if count > 0:
                metrics.log_scalar(key, total / count, count, priority=60, round=4)


def anchored(loss: Tensor, anchor: Tensor) -> Tensor:
    """The same loss, with a gradient of zero for a parameter that does nothing, as (1,).

    Distributed wrappers expect a gradient for every parameter.
    """
    return loss.add(anchor.squeeze(0).float(), alpha=0)
