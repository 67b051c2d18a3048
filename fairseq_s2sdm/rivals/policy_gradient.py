"""What `reinforce` and `self_critical` share: the model learns from its own samples' rewards."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
from omegaconf import II
from torch import Tensor

from fairseq_s2sdm.captioning.task import CaptioningTask
from fairseq_s2sdm.engine.base import Log, TrainingCriterionConfig
from fairseq_s2sdm.engine.batch import Batch
from fairseq_s2sdm.engine.grid import decode_grid
from fairseq_s2sdm.engine.kernel import Chunk, chunked_loss
from fairseq_s2sdm.engine.policy import policy_surrogate, sample_targets, without_dropout
from fairseq_s2sdm.metrics.rewards import DeltaBleu, Reward
from fairseq_s2sdm.rivals.rival import RivalCriterion


@dataclass
class PolicyGradientConfig(TrainingCriterionConfig):
    train_subset: str = II("dataset.train_subset")


class PolicyGradientCriterion(RivalCriterion):
    """share·CE + (1 − share)·length·(1 − E reward). The length puts both terms on one scale."""

    cfg: PolicyGradientConfig
    averages: ClassVar = {"reward": "rewarded_sentences"}

    @property
    def samples(self) -> int:
        return getattr(self.cfg, f"{self.name}_samples")

    @property
    def mle_share(self) -> float:
        return getattr(self.cfg, f"{self.name}_mle_share")

    @cached_property
    def reward(self) -> Reward:
        if isinstance(self.task, CaptioningTask):
            return self.task.reward(self.cfg.train_subset)
        return DeltaBleu(self.padding_idx, self.task.target_dictionary.eos())

    def advantages(self, model: Any, batch: Batch, given: Tensor, rewards: Tensor) -> Tensor:
        """What each token's log-probability is weighted by. Both are (batch, samples, time)."""
        raise NotImplementedError

    def given_tokens(self, lengths: Tensor) -> Tensor:
        """How much of each reference a sample starts with."""
        return lengths.clamp_max(self.ignore_prefix_size)

    def training_loss(self, model: Any, batch: Batch) -> tuple[Tensor, Log]:
        lengths = batch.target.ne(batch.pad).sum(dim=1)
        given = self.given_tokens(lengths)
        figures = self.new_figures()
        figures.update(reward=0, rewarded_sentences=0)
        loss = self.reference_loss(model, batch, given, figures)
        if self.mle_share < 1 and (given < lengths).any():
            with without_dropout(model):
                risk = self.risk(model, batch, given, lengths, figures)
            loss = loss + (1 - self.mle_share) * risk
        return loss, figures

    def reference_loss(self, model: Any, batch: Batch, given: Tensor, figures: Log) -> Tensor:
        """Cross-entropy: in full on the given tokens, and at the MLE share on the rest."""
        steps = torch.arange(batch.target.size(1), device=given.device)
        weights = torch.where(steps < given.unsqueeze(1), 1.0, self.mle_share)

        def loss_of(chunk: Chunk) -> Tensor:
            reading = chunk.read()
            losses = self.token_losses(reading.scores, reading.sums, chunk, figures)
            return (weights[chunk.rows][chunk.scored] * losses).sum()

        # With no weight on it, the pass only serves the log.
        with torch.set_grad_enabled(torch.is_grad_enabled() and bool(weights.any())):
            grid = decode_grid(model, batch, batch.source.unsqueeze(1), batch.target.unsqueeze(1))
            return chunked_loss(grid, loss_of)

    def risk(
        self, model: Any, batch: Batch, given: Tensor, lengths: Tensor, figures: Log
    ) -> Tensor:
        """Σ length·(1 − reward) over the batch, with the policy gradient as its gradient."""
        with self.randomness(given.device):
            samples = sample_targets(model, batch, self.samples, given)
        rewards = self.reward(samples, batch.all_references)
        weights = self.advantages(model, batch, given, rewards) * lengths.view(-1, 1, 1)
        surrogate = policy_surrogate(model, batch, samples, given, weights / self.samples)

        scores = rewards.sum(dim=2).mean(dim=1)
        figures.update(reward=scores.sum(), rewarded_sentences=len(scores))
        return (lengths * (1 - scores)).sum() + (surrogate - surrogate.detach())
