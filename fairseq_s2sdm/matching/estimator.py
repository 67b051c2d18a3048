"""The importance-weighted estimator of the objective's gradients. `docs/method.md` derives it.

Throughout, `pair_scores` is log p(y_i | x_j), as (batch, targets, sources). A surrogate is a sum
over the batch whose gradient is the estimate; its value means nothing.
"""

import math

import torch
from torch import Tensor


def log_marginal(pair_scores: Tensor) -> Tensor:
    """Each target's log-likelihood under the mixture of the sources, as (batch, targets)."""
    return pair_scores.float().logsumexp(dim=-1) - math.log(pair_scores.size(-1))


def importance_weights(pair_scores: Tensor) -> Tensor:
    """Each source's share in each target's likelihood. The last dimension sums to one."""
    return pair_scores.detach().float().softmax(dim=-1)


def effective_sample_size(pair_scores: Tensor) -> Tensor:
    """How many sources count for each target, from 1 to all of them, as (batch, targets)."""
    return importance_weights(pair_scores).square().sum(dim=-1).reciprocal()


def model_surrogate(pair_scores: Tensor) -> Tensor:
    return -(importance_weights(pair_scores) * pair_scores).sum(dim=-1).mean(dim=-1).sum()


def weights_credit(pair_scores: Tensor) -> Tensor:
    """The paper's credit for each source, as (batch, sources). It is bounded but biased."""
    return importance_weights(pair_scores).mean(dim=1) - 1 / pair_scores.size(-1)


def leave_one_out_credit(pair_scores: Tensor) -> Tensor:
    """What the log-marginal would lose without each source, as (batch, sources). Unbiased."""
    scores, count = pair_scores.detach().float(), pair_scores.size(-1)
    left_out = torch.eye(count, dtype=torch.bool, device=scores.device)
    others = scores.unsqueeze(2).masked_fill(left_out, -math.inf)  # (batch, targets, out, sources)
    without = others.logsumexp(dim=-1) - math.log(count - 1)
    return (log_marginal(scores).unsqueeze(-1) - without).mean(dim=1)


CREDITS = {"leave_one_out": leave_one_out_credit, "weights": weights_credit}


def source_credit(pair_scores: Tensor, kind: str) -> Tensor:
    """A lone source has none to be compared with, and earns the log-marginal itself."""
    if pair_scores.size(-1) == 1:
        return pair_scores.detach().float().mean(dim=1)
    return CREDITS[kind](pair_scores)


def leave_one_out(values: Tensor) -> Tensor:
    """Each sample's value less the mean of its example's other samples."""
    return values - (values.sum(dim=-1, keepdim=True) - values) / (values.size(-1) - 1)


def augmenter_surrogate(
    log_prob: Tensor, cost: Tensor, *, credit: Tensor | float = 0.0, baseline: Tensor | float = 0.0
) -> Tensor:
    """The score-function surrogate of either augmenter. Tensors are (batch, samples).

    cost: the terms of the objective that belong to one sample alone.
    credit: a source's part in the matching term, which its example's sources share.
    baseline: stands in for the other samples when there is only one.
    """
    count = log_prob.size(-1)
    centred = leave_one_out(cost) / count if count > 1 else cost - baseline
    return ((centred - credit).detach() * log_prob).sum()
