"""Turns a preference among positions into edit probabilities with an exact mean."""

import math

import torch
from torch import Tensor

PREFERENCE_LIMIT = 3.0  # in log-odds, so that no position is always or never edited
LAST_RESORT = 10.0  # how far the log-odds of such a position lie below the others
SEARCH_ROUNDS, SEARCH_PARTS = 3, 16  # as fine as 12 bisections, in a third of the GPU kernels
RATE_MARGIN = 1e-5  # keeps the log-odds of a rate finite


def edit_logits(
    preferences: Tensor, editable: Tensor, rate: float, last_resort: Tensor | None = None
) -> Tensor:
    """Log-odds of an edit, as (batch, time). Each row's editable positions average `rate`.

    Positions in the mask `last_resort` are all but spared while the others can meet the rate.
    """
    logits = PREFERENCE_LIMIT * torch.tanh(preferences / PREFERENCE_LIMIT)
    reach = PREFERENCE_LIMIT
    if last_resort is not None:
        logits, reach = logits + LAST_RESORT * (0.5 - last_resort.float()), reach + LAST_RESORT / 2
    rate = min(max(rate, RATE_MARGIN), 1 - RATE_MARGIN)

    def excess(offset: Tensor) -> Tensor:
        """offset: (..., batch, 1)."""
        return (((logits + offset).sigmoid() - rate) * editable).sum(dim=-1, keepdim=True)

    with torch.no_grad():
        offset = logits.new_full((len(logits), 1), math.log(rate / (1 - rate)) - reach)
        step, cuts = 2 * reach, torch.arange(1, SEARCH_PARTS, device=logits.device).view(-1, 1, 1)
        for _ in range(SEARCH_ROUNDS):
            step /= SEARCH_PARTS
            offset += step * (excess(offset + step * cuts) < 0).sum(dim=0)
        offset += step / 2
        gates = (logits + offset).sigmoid()
        slope = (gates * (1 - gates) * editable).sum(dim=1, keepdim=True).clamp_min(1e-8)
    # A last Newton step polishes the offset, and has the gradient of the exact solution.
    return logits + offset - excess(offset) / slope
