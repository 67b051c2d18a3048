"""All that a loss needs from the softmax, in few passes over the vocabulary.

Autograd would make a whole tensor of gradients for each term, and then add them up.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


class Reading(NamedTuple):
    """Of the log-probabilities, in fp32. A view is one pass of the model over the position."""

    scores: Tensor  # (positions, views), of the labels
    sums: Tensor  # (positions, views), over the vocabulary
    whole: Tensor  # (places, views, vocabulary)
    divergence: Tensor  # (), the mean KL from each view to each other, summed over the positions


def read_logits(logits: Tensor, labels: Tensor, places: Tensor, *, compare: bool) -> Reading:
    """logits: (positions, views, vocabulary). Without `compare` the divergence is left at zero."""
    return Reading(*ReadLogits.apply(logits, labels, places, compare and logits.size(1) > 1))


class ReadLogits(torch.autograd.Function):
    """It never normalises over the vocabulary: the normalisers go into small factors instead."""

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, labels: Tensor, places: Tensor, compare: bool
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        views, vocabulary = logits.shape[1:]
        shifted = logits - logits.amax(dim=2, keepdim=True).float()
        odds = shifted.exp()
        masses = odds.sum(dim=2)
        log_masses, labels = masses.log(), labels.view(-1, 1, 1).expand(-1, views, 1)
        scores = shifted.gather(2, labels).squeeze(2) - log_masses
        sums = shifted.sum(dim=2) - vocabulary * log_masses
        whole = shifted[places] - log_masses[places].unsqueeze(2)
        leads, mean_leads, divergence = None, None, masses.new_zeros(())
        if compare:
            # A view's KL to the others is its expected lead over the views' mean. Summed over the
            # views, the normalisers cancel.
            leads = shifted.sub_(sum(shifted.split(1, dim=1)[1:], shifted[:, :1]), alpha=1 / views)
            mean_leads = leads.mul_(odds).sum(dim=2) / masses
            divergence = mean_leads.sum() / (views - 1)
        ctx.save_for_backward(labels, places, odds, masses, leads, mean_leads)
        return scores, sums, whole, divergence

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, scores: Tensor, sums: Tensor, whole: Tensor, divergence: Tensor
    ) -> tuple[Tensor | None, ...]:
        """The log-probabilities' gradient, less its total times the probabilities."""
        labels, places, odds, masses, leads, mean_leads = ctx.saved_tensors
        views, vocabulary = odds.shape[1:]
        totals = (scores + vocabulary * sums).index_add_(0, places, whole.sum(dim=2))
        if leads is None:
            gradient = odds.mul_((-totals / masses).unsqueeze(2))
        else:
            weight = divergence / (views - 1)
            # What each view's gradient takes of each view's probabilities.
            shares = (weight * (1 - mean_leads) - totals).diag_embed() - weight / views
            gradient = leads.mul_((weight / masses).unsqueeze(2))
            gradient.baddbmm_(shares / masses.unsqueeze(1), odds)
        gradient.add_(sums.unsqueeze(2)).scatter_add_(2, labels, scores.unsqueeze(2))
        return gradient.index_add_(0, places, whole), None, None, None
