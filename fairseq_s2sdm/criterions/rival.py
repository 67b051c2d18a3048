"""What the rival criteria share.

None has state of its own. Their schedules follow fairseq's update count, as the learning rate
does: it resumes with a run, is the same on every rank, and starts again when fine-tuning.
"""

import math
from collections import defaultdict
from typing import Any, ClassVar

from fairseq.logging import metrics
from torch import Tensor

from fairseq_s2sdm.criterions.base import Log, TrainingCriterion, TrainingCriterionConfig
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.objective.smoothing import label_smoothed
from fairseq_s2sdm.training.kernel import Chunk


class RivalCriterion(TrainingCriterion):
    ranges: ClassVar[dict[str, tuple[float, float]]]  # each flag's lowest and highest value
    averages: ClassVar[dict[str, str]]  # each logged figure, and the count that it is divided by

    def __init__(self, cfg: TrainingCriterionConfig, task: Any) -> None:
        super().__init__(cfg, task)
        for name, (lowest, highest) in self.ranges.items():
            value = getattr(cfg, name)
            if not (lowest <= value <= highest and math.isfinite(value)):
                span = f"{lowest} or more" if highest == math.inf else f"from {lowest} to {highest}"
                raise UserError(
                    f"--{name.replace('_', '-')} {value} cannot work: it must be {span}"
                )

    @staticmethod
    def new_figures() -> Log:
        return defaultdict(int)

    def token_losses(
        self, log_probs: Tensor, chunk: Chunk, figures: Log, share: float = 1.0
    ) -> Tensor:
        """Label-smoothed cross-entropy of one view, (positions, vocabulary), as (positions,).

        The view counts for `share` of the batch's `nll_loss`.
        """
        nll = -log_probs.gather(1, chunk.labels.unsqueeze(1)).squeeze(1)
        figures["nll_loss"] += share * nll.detach().sum()
        if self.report_accuracy:
            figures["n_correct"] += log_probs.argmax(dim=1).eq(chunk.labels).sum()
            figures["total"] += len(chunk.labels)
        return label_smoothed(nll, -log_probs.sum(dim=1), self.eps, log_probs.size(1))

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[Log]) -> None:
        super().reduce_metrics(logging_outputs)
        for key, divisor in cls.averages.items():
            logs = [log for log in logging_outputs if key in log]  # validation has none
            total, count = (float(sum(log[name] for log in logs)) for name in (key, divisor))
            if count > 0:
                metrics.log_scalar(key, total / count, count, priority=60, round=4)
