"""What the rival criteria share.

None has state of its own. Their schedules follow fairseq's update count, as the learning rate
does: it resumes with a run, is the same on every rank, and starts again when fine-tuning.
"""

import math
from collections import defaultdict
from typing import Any, ClassVar

from fairseq.logging import metrics
from torch import Tensor

from fairseq_s2sdm.engine.base import Log, TrainingCriterion, TrainingCriterionConfig
from fairseq_s2sdm.engine.kernel import Chunk
from fairseq_s2sdm.engine.smoothing import label_smoothed
from fairseq_s2sdm.errors import UserError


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
        self, scores: Tensor, sums: Tensor, chunk: Chunk, figures: Log, share: float = 1.0
    ) -> Tensor:
        """Label-smoothed cross-entropy, as (positions,), summed over the chunk's first views.

        scores, sums: as in a `Reading`. Each view counts for `share` of the batch's `nll_loss`.
        """
        figures["nll_loss"] -= share * scores.detach().sum()
        if self.report_accuracy:
            best = chunk.logits[:, : scores.size(1)].argmax(dim=2)
            figures["n_correct"] += best.eq(chunk.labels.unsqueeze(1)).sum()
            figures["total"] += best.numel()
        return label_smoothed(-scores, -sums, self.eps, chunk.logits.size(2)).sum(dim=1)

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[Log]) -> None:
        super().reduce_metrics(logging_outputs)
        for key, divisor in cls.averages.items():
            logs = [log for log in logging_outputs if key in log]  # validation has none
            total, count = (float(sum(log[name] for log in logs)) for name in (key, divisor))
            if count > 0:
                metrics.log_scalar(key, total / count, count, priority=60, round=4)
