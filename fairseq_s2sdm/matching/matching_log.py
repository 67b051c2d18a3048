"""What matching writes to the training log. Every figure is a sum, so ranks can add them up."""

import math
from typing import Any

from fairseq.logging import metrics
from torch import Tensor

from fairseq_s2sdm.matching.estimator import effective_sample_size, log_marginal
from fairseq_s2sdm.matching.step import Outcome

# Each key, and the count that it is divided by.
AVERAGES = {
    "source_edit_rate": "source_editable",
    "target_edit_rate": "target_editable",
    "ess": "nsentences",
    "matching": "ntokens",
    "disagreement": "ntokens",
    "swapped": "ntokens",
    "source_regulariser": "source_tokens",
    "source_fidelity": "nsentences",
    "target_fidelity": "nsentences",
}
BITS = 1 / math.log(2)  # the unit of fairseq's own losses


def figures_of(outcome: Outcome, unswapped_target: Tensor) -> dict[str, Any]:
    marginal = log_marginal(outcome.pair_scores)
    figures = {
        "nll_loss": -marginal.mean(dim=1).sum(),
        "ess": effective_sample_size(outcome.pair_scores).mean(dim=1).sum(),
        "matching": BITS * (outcome.target.paraphrases.log_prob - marginal).mean(dim=1).sum(),
        "source_regulariser": BITS * outcome.source_penalty.mean(dim=1).sum(),
        "disagreement": BITS * outcome.disagreement,
        "swapped": outcome.target.reference.ne(unswapped_target).sum(),
        "source_tokens": outcome.source.lengths.sum(),
    }
    for side, draw in (("source", outcome.source), ("target", outcome.target)):
        figures[f"{side}_edit_rate"] = draw.paraphrases.edits.sum()
        figures[f"{side}_editable"] = draw.editable
        figures[f"{side}_fidelity"] = draw.fidelity.mean(dim=1).sum()
    return figures


def log_averages(logs: list[dict[str, Any]]) -> None:
    logs = [log for log in logs if "ess" in log]
    if not logs:
        return
    for key, divisor in AVERAGES.items():
        total, count = (float(sum(log[name] for log in logs)) for name in (key, divisor))
        metrics.log_scalar(key, total / max(count, 1), max(count, 1), priority=60, round=4)
