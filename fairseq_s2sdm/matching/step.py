"""One step of distribution matching: paraphrases, the pair grid, and the three gradients."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fairseq_s2sdm.engine.batch import Batch
from fairseq_s2sdm.engine.grid import Grid, decode_grid
from fairseq_s2sdm.engine.kernel import Chunk, chunked_loss
from fairseq_s2sdm.engine.smoothing import label_smoothed
from fairseq_s2sdm.matching import estimator
from fairseq_s2sdm.matching.feature_side import FixedFeatures, NoisyFeatures
from fairseq_s2sdm.matching.learning_side import LearningSide
from fairseq_s2sdm.matching.side import Draw, Side
from fairseq_s2sdm.matching.soft_labels import Predictions, SoftLabels, prefix_log_weights


@dataclass(frozen=True)
class Outcome:
    loss: Tensor  # the model's, summed over the batch
    model_input: Tensor  # the sources as the encoder took them
    source: Draw
    target: Draw
    pair_scores: Tensor  # (batch, targets, sources)
    source_penalty: Tensor  # (batch, sources), log p(x) less that of the prior, if there is one
    correct: Tensor  # (), labels that the first source ranks first, when they are counted
    disagreement: Tensor  # (), between the sources' predictions, when it has a weight


@dataclass(frozen=True)
class Matching:
    source: Side | FixedFeatures
    target: Side
    label_smoothing: float = 0.0
    credit: str = "leave_one_out"
    regulariser_weight: float = 1.0
    counts_correct: bool = False
    slices: int = 1

    def step(
        self,
        model: Any,
        batch: Batch,
        draws: tuple[Draw, Draw],
        *,
        teach: bool,
        agreement: float = 0.0,
    ) -> Outcome:
        """With `teach`, the augmenters gather their gradients from the same samples and scores."""
        source, target = draws
        sources = source.paraphrases.tokens.detach()
        if teach and isinstance(self.source, NoisyFeatures):
            sources = self.source.learning_from(source, batch.loss_scale)
        grid = decode_grid(model, batch, sources, target.paraphrases.tokens, self.slices)
        soft_labels = self.soft_labels(batch, grid, teach)
        scores, correct = [], batch.target.new_zeros(())
        disagreement = torch.zeros((), device=batch.target.device)
        predictions: list[Predictions] = []

        def loss_of(chunk: Chunk) -> Tensor:
            labels = soft_labels and soft_labels.part(chunk.first_position, len(chunk.labels))
            reading = chunk.read(labels.edited if labels else None, compare=agreement > 0)
            token_scores = chunk.by_sentence(reading.scores)  # (rows, time, sources)
            row_scores = token_scores.sum(dim=1)
            scores.append(row_scores.detach())
            if self.counts_correct:
                correct.add_(chunk.logits[:, 0].argmax(dim=-1).eq(chunk.labels).sum())
            if labels:
                log_weights = prefix_log_weights(token_scores)[chunk.scored]
                predicted = labels.predictions(reading.scores, reading.whole, log_weights)
                predictions.append(predicted.detach())
                nll = labels.cross_entropy(predicted)
            else:
                nll = estimator.model_surrogate(row_scores.unsqueeze(1))
            flat_scores = chunk.by_sentence(reading.sums).sum(dim=1)
            summed_nll = -(estimator.importance_weights(row_scores) * flat_scores).sum()
            loss = label_smoothed(nll, summed_nll, self.label_smoothing, grid.vocabulary)
            disagreement.add_(reading.divergence.detach() / self.target.samples)
            return (loss + agreement * reading.divergence) / self.target.samples

        loss = chunked_loss(grid, loss_of)
        pair_scores = torch.cat(scores).unflatten(0, (-1, self.target.samples))
        with torch.autocast(loss.device.type, enabled=False):
            penalty = self.penalty(source)
            outcome = Outcome(
                loss, sources, source, target, pair_scores, penalty, correct, disagreement
            )
            if teach:
                self.teach_from_samples(outcome)
            if teach and soft_labels:
                self.teach_from_predictions(soft_labels, Predictions.joined(predictions), grid)
        return outcome

    def teach_alone(self, model: Any, batch: Batch) -> None:
        """Trains the augmenters on fresh samples, and leaves the model's gradients as they are."""
        with torch.set_grad_enabled(pathwise := isinstance(self.source, NoisyFeatures)):
            outcome = self.step(model, batch, self.draw(batch), teach=True)
            if pathwise:
                (batch.loss_scale * outcome.loss).backward(inputs=[outcome.model_input])

    def draw(self, batch: Batch) -> tuple[Draw, Draw]:
        with torch.autocast(batch.target.device.type, enabled=False):
            return self.source.draw(batch.source), self.target.draw(batch.target)

    @property
    def learning_sides(self) -> dict[str, LearningSide | NoisyFeatures]:
        sides = {"source": self.source, "target": self.target}
        return {
            name: side
            for name, side in sides.items()
            if isinstance(side, LearningSide | NoisyFeatures)
        }

    @property
    def has_soft_labels(self) -> bool:
        return hasattr(self.target.augmenter, "soft_labels")

    def soft_labels(self, batch: Batch, grid: Grid, teach: bool) -> SoftLabels | None:
        if not self.has_soft_labels:
            return None
        augmenter: Any = self.target.augmenter
        references = batch.target.repeat_interleave(self.target.samples, dim=0)
        with torch.set_grad_enabled(teach), torch.autocast(references.device.type, enabled=False):
            return augmenter.soft_labels(references, grid.targets, grid.scored)

    @torch.no_grad()
    def penalty(self, source: Draw) -> Tensor:
        penalty = source.paraphrases.log_prob.detach()
        if isinstance(self.source, LearningSide) and self.source.prior is not None:
            return penalty - self.source.prior.log_prob(source.reference, source.paraphrases.tokens)
        return penalty

    @torch.enable_grad()
    def teach_from_predictions(self, labels: SoftLabels, model: Predictions, grid: Grid) -> None:
        assert isinstance(self.target, LearningSide)
        self.target.learn(labels.divergence(model), grid.scored)

    @torch.enable_grad()
    def teach_from_samples(self, outcome: Outcome) -> None:
        for name, side in self.learning_sides.items():
            if isinstance(side, LearningSide):
                side.health.observe(getattr(outcome, name))
        if isinstance(self.source, LearningSide):
            cost = self.regulariser_weight * outcome.source_penalty
            credit = estimator.source_credit(outcome.pair_scores, self.credit)
            self.source.learn_from_samples(outcome.source, cost, credit)
        if isinstance(self.target, LearningSide) and not self.has_soft_labels:
            cost = outcome.target.paraphrases.log_prob - estimator.log_marginal(outcome.pair_scores)
            self.target.learn_from_samples(outcome.target, cost)
