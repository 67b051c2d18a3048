"""The importance-weighted estimator of the objective and of its gradients.

`score_pairs` gives the model's loss. The functions after it are what each side's augmenter learns
by. `docs/method.md` derives them.

Throughout, `pair_scores` is log p(y_i | x_j), as (batch, targets, sources). A surrogate is a sum
over the batch whose gradient is the estimate; its value means nothing.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from s2sdm.augmenters.base import Paraphrases, SoftLabels
from s2sdm.batch import Batch
from s2sdm.grid import Chunk, Scored, score_grid
from s2sdm.protocols import Model
from s2sdm.settings import Settings
from s2sdm.softmax import Reading


@dataclass(frozen=True)
class Draw:
    """One side's samples for a batch."""

    reference: Tensor  # (batch, time)
    paraphrases: Paraphrases
    tokens: Tensor  # (batch, samples, time), the paraphrases as the model takes them
    penalty: Tensor  # (batch, samples), their log-probability less any prior's
    fidelity: Tensor  # (batch, samples), from 0 to 1
    lengths: Tensor  # (batch, 1), of the references
    editable: Tensor  # (), the tokens that could have been edited, over all samples
    soft_labels: SoftLabels | None = None  # without them, the labels are `tokens`


@dataclass(frozen=True)
class Outcome:
    batch: Batch
    source: Draw
    target: Draw
    loss: Tensor  # the model's, summed over the batch
    pair_scores: Tensor  # without a gradient, as are the figures
    powers: Tensor  # (batch, targets, 1), of the likelihoods in their mixture
    figures: dict[str, Tensor]  # the others that `score_pairs` gathers

    @property
    def marginal(self) -> Tensor:
        """The log of the likelihoods' power mean, whose gradient has the tempered weights."""
        return log_marginal(self.powers * self.pair_scores) / self.powers.squeeze(2)

    def credit(self, kind: str) -> Tensor:
        return source_credit(self.pair_scores, kind, self.powers)


def score_pairs(
    model: Model,
    batch: Batch,
    source: Draw,
    target: Draw,
    settings: Settings,
    agreement: float = 0.0,
) -> Outcome:
    """The loss is each target's cross-entropy under the mixture of its sources, label-smoothed,
    plus `agreement` times the divergence between the sources' predictions."""
    samples = target.tokens.size(1)
    powers = tempered_powers(batch.scored(target.tokens), settings.tempering)

    def loss_of(chunk: Chunk) -> Scored:
        labels = target.soft_labels
        labels = labels and labels.part(chunk.first_position, len(chunk.labels))
        reading = chunk.read(labels.edited if labels else None, compare=agreement > 0)
        token_scores = chunk.by_sentence(reading.scores)  # (rows, time, sources)
        scores = token_scores.sum(dim=1)
        figures = {"scores": scores, "disagreement": reading.divergence / samples}
        power = powers.flatten(0, 1)[chunk.rows]  # (rows, 1)
        weights = importance_weights(power * scores)
        if labels:
            log_weights = prefix_log_weights(power.unsqueeze(1) * token_scores)[chunk.places]
            each = power[chunk.places[0], 0]
            kept, at_edits = mixed_predictions(labels, reading, log_weights, each)
            nll = soft_cross_entropy(labels, kept, at_edits)
            figures.update(kept=kept, at_edits=at_edits)  # the target augmenter learns from these
        else:
            nll = model_surrogate(scores, weights)
        sums = chunk.by_sentence(reading.sums).sum(dim=1)  # over all tokens, for label smoothing
        loss = chunk.label_smoothed(nll, model_surrogate(sums, weights), settings.lowered_smoothing)
        if settings.report_accuracy:
            figures.update(chunk.accuracy(views=1))
        return (loss + agreement * reading.divergence) / samples, figures

    grid = source.tokens, target.tokens
    loss, figures = score_grid(model, batch, *grid, loss_of, settings.grid_slices)
    pair_scores = figures.pop("scores").unflatten(0, (-1, samples))
    return Outcome(batch, source, target, loss, pair_scores, powers, figures)


def tempered_powers(scored: Tensor, tempering: float) -> Tensor:
    """Dropout alone parts two sources' scores by about the root of the target's length. Untempered
    weights take that for a difference in quality, and so throw one of the two passes away."""
    return scored.sum(dim=-1, keepdim=True).clamp_min(1).float().pow(-tempering)


def log_marginal(pair_scores: Tensor) -> Tensor:
    """Each target's log-likelihood under the mixture of the sources, as (batch, targets)."""
    return pair_scores.float().logsumexp(dim=-1) - math.log(pair_scores.size(-1))


def importance_weights(pair_scores: Tensor) -> Tensor:
    """Each source's share in each target's likelihood. The last dimension sums to one."""
    return pair_scores.detach().float().softmax(dim=-1)


def effective_sample_size(pair_scores: Tensor) -> Tensor:
    """How many sources count for each target, from 1 to all of them, as (batch, targets)."""
    return importance_weights(pair_scores).square().sum(dim=-1).reciprocal()


def model_surrogate(pair_scores: Tensor, weights: Tensor) -> Tensor:
    """Summed over the targets too."""
    return -(weights * pair_scores).sum()


def weights_credit(pair_scores: Tensor, powers: Tensor | float = 1.0) -> Tensor:
    """The paper's credit for each source, as (batch, sources). It is bounded but biased."""
    return importance_weights(powers * pair_scores).mean(dim=1) - 1 / pair_scores.size(-1)


def leave_one_out_credit(pair_scores: Tensor, powers: Tensor | float = 1.0) -> Tensor:
    """What the log-marginal would lose without each source, as (batch, sources). Unbiased."""
    scores, count = powers * pair_scores.detach().float(), pair_scores.size(-1)
    left_out = torch.eye(count, dtype=torch.bool, device=scores.device)
    others = scores.unsqueeze(2).masked_fill(left_out, -math.inf)  # (batch, targets, out, sources)
    without = others.logsumexp(dim=-1) - math.log(count - 1)
    return ((log_marginal(scores).unsqueeze(-1) - without) / powers).mean(dim=1)


CREDITS = {"leave_one_out": leave_one_out_credit, "weights": weights_credit}


def source_credit(pair_scores: Tensor, kind: str, powers: Tensor | float = 1.0) -> Tensor:
    """A lone source has none to be compared with, and earns the log-marginal itself."""
    if pair_scores.size(-1) == 1:
        return pair_scores.detach().float().mean(dim=1)
    return CREDITS[kind](pair_scores, powers)


def leave_one_out(values: Tensor) -> Tensor:
    """Each sample's value less the mean of its example's other samples."""
    return values - (values.sum(dim=-1, keepdim=True) - values) / (values.size(-1) - 1)


def augmenter_surrogate(
    log_prob: Tensor, cost: Tensor, *, credit: Tensor | float = 0.0, baseline: Tensor | float = 0.0
) -> Tensor:
    """The score-function surrogate of either augmenter. Tensors are (batch, samples).

    cost: the terms of the objective that belong to one sample alone.
    credit: a source's share in the matching term, which its example's sources share.
    baseline: stands in for the other samples when there is only one.
    """
    count = log_prob.size(-1)
    centred = leave_one_out(cost) / count if count > 1 else cost - baseline
    return ((centred - credit).detach() * log_prob).sum()


# Soft labels take the matching term token by token. The reference token's part is summed exactly.
# The substitutes' is summed over the whole vocabulary, but only where the sampled target has an
# edit. That is unbiased, since the model has not yet read the position that it predicts.


def prefix_log_weights(token_scores: Tensor) -> Tensor:
    """Each source's log importance weight given the target so far, as (batch, time, sources).

    They keep their gradient: with it, the mixtures' losses add up to the sentence's log-marginal.
    """
    return (token_scores.cumsum(dim=1) - token_scores).log_softmax(dim=-1)


def log_mixture(log_probs: Tensor, weights: Tensor) -> Tensor:
    """The model's prediction of the next token, mixed over the sources.

    log_probs: (positions, sources, vocabulary). weights: (positions, sources).
    """
    if log_probs.size(1) == 1:
        return log_probs.squeeze(1)
    mixture = torch.bmm(weights.unsqueeze(1), log_probs.exp()).squeeze(1)
    return (mixture + 1e-30).log()  # a probability that underflows must not give infinity


def mixed_predictions(
    labels: SoftLabels, reading: Reading, log_weights: Tensor, powers: Tensor
) -> tuple[Tensor, Tensor]:
    """The mixture's log-probabilities of the reference tokens, and of all tokens at the edits.

    log_weights: (positions, sources). powers: (positions,).
    """
    edit_powers = powers[labels.edited].unsqueeze(1)
    tempered = edit_powers.unsqueeze(2) * reading.whole
    mixture = log_mixture(tempered, log_weights[labels.edited].exp()) / edit_powers
    replaced = mixture.gather(1, labels.reference[labels.edited].unsqueeze(1))
    sampled = (powers.unsqueeze(1) * reading.scores + log_weights).logsumexp(dim=1) / powers
    return sampled.masked_scatter(labels.edited, replaced), mixture


def soft_cross_entropy(labels: SoftLabels, kept: Tensor, at_edits: Tensor) -> Tensor:
    """The model's loss, summed over positions. No gradient reaches the labels."""
    substitutes = labels.log_substitutes.detach().softmax(dim=1)
    return -(1 - labels.gate.detach()) @ kept - (substitutes * at_edits).sum()


def soft_divergence(labels: SoftLabels, kept: Tensor, at_edits: Tensor) -> Tensor:
    """KL(labels ‖ model), summed over positions: the augmenter's loss."""
    gate, tiny = labels.gate, torch.finfo(labels.gate.dtype).tiny
    of_kept = (1 - gate) @ ((1 - gate).clamp_min(tiny).log() - kept)
    excess = labels.log_substitutes - at_edits
    substituted = (labels.log_substitutes.softmax(dim=1) * excess).sum(dim=1)
    # Equal to one, but with the gradient of the chance that the edit was drawn.
    drawn = gate[labels.edited] / gate[labels.edited].detach()
    return of_kept + gate @ gate.clamp_min(tiny).log() + drawn @ substituted
