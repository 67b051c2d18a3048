"""What matching logs. Every figure is a sum, so that batches and ranks can add them up."""

import math
from typing import Any

import torch
from torch import Tensor

from s2sdm.estimator import Outcome, effective_sample_size, log_marginal

Log = dict[str, Any]
BITS = 1 / math.log(2)  # the unit of fairseq's own losses
# Each logged figure, and the count that it is divided by. The host counts tokens and sentences.
AVERAGES = {
    "source_edit_rate": "source_editable",
    "target_edit_rate": "target_editable",
    "ess": "compared_sentences",
    "matching": "ntokens",
    "disagreement": "compared_tokens",
    "swapped": "ntokens",
    "made_up": "ntokens",
    "strength": "nsentences",
    "source_regulariser": "source_tokens",
    "source_fidelity": "nsentences",
    "target_fidelity": "nsentences",
}


def figures_of(outcome: Outcome, *, all_sources: bool) -> Log:
    """The figures that compare sources count only where the update drew them all."""
    marginal, found = log_marginal(outcome.pair_scores), outcome.figures
    source, target = outcome.source, outcome.target
    figures: Log = {
        **summed_means(
            nll_loss=-marginal,
            ess=effective_sample_size(outcome.powers * outcome.pair_scores),
            matching=BITS * (target.penalty - marginal),
            target_fidelity=target.fidelity,
        ),
        **summed_means(source_regulariser=BITS * source.penalty, source_fidelity=source.fidelity),
        "strength": outcome.batch.strength * len(marginal),
        "disagreement": BITS * found["disagreement"],
        "swapped": outcome.batch.swapped,
        "made_up": outcome.batch.made_up,
        "source_tokens": source.lengths.sum(),
        **{name: found[name] for name in ("n_correct", "total") if name in found},
    }
    figures["ess"] = all_sources * figures["ess"]
    figures["compared_sentences"] = all_sources * len(marginal)
    figures["compared_tokens"] = all_sources and outcome.batch.target.ne(outcome.batch.pad).sum()
    for side, draw in (("source", source), ("target", target)):
        figures[f"{side}_edit_rate"] = draw.paraphrases.edits.sum()
        figures[f"{side}_editable"] = draw.editable
    return figures


def summed_means(**figures: Tensor) -> Log:
    """From (batch, samples) each. They are stacked so that a GPU launches fewer kernels."""
    sums = torch.stack(list(figures.values())).mean(dim=2).sum(dim=1)
    return dict(zip(figures, sums, strict=True))
