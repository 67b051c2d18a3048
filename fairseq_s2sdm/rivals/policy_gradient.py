"""What `reinforce` and `self_critical` share: the model learns from its own samples' rewards."""

from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor

from fairseq_s2sdm.metrics.rewards import DeltaBleu
from fairseq_s2sdm.plugin.base import TrainingCriterion
from fairseq_s2sdm.plugin.data import FeatureTask
from fairseq_s2sdm.plugin.model import FairseqModel
from fairseq_s2sdm.plugin.sampling import Policy, policy_surrogate, sample_targets, without_dropout
from s2sdm.batch import Batch
from s2sdm.figures import Log
from s2sdm.grid import Chunk, Scored, score_grid
from s2sdm.protocols import Reward


class PolicyGradientCriterion(TrainingCriterion):
    """share·CE + (1 − share)·length·(1 − E reward). The length puts both terms on one scale."""

    averages: ClassVar = {"reward": "rewarded_sentences", "mle_only": "nsentences"}
    policy_temperature = 1.0

    @property
    def samples(self) -> int:
        return getattr(self.cfg, f"{self.name}_samples")

    @property
    def mle_share(self) -> float:
        return getattr(self.cfg, f"{self.name}_mle_share")

    @property
    def policy(self) -> Policy:
        """A captioner's search never writes <unk>, so neither do its samples."""
        barred = (self.task.target_dictionary.unk(),) if isinstance(self.task, FeatureTask) else ()
        return Policy(self.policy_temperature, barred)

    @cached_property
    def reward(self) -> Reward:
        if isinstance(self.task, FeatureTask):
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
        loss, found = self.reference_loss(model, batch, given)
        figures: Log = {**found, "reward": 0, "rewarded_sentences": 0, "mle_only": len(lengths)}
        if self.mle_share < 1 and (given < lengths).any():
            with without_dropout(model):
                surrogate, rewards = self.policy_gradient(model, batch, given, lengths)
            # The value is the risk itself, and the gradient is the surrogate's.
            risk = (lengths * (1 - rewards)).sum() + (surrogate - surrogate.detach())
            loss = loss + (1 - self.mle_share) * risk
            figures.update(reward=rewards.sum(), rewarded_sentences=len(rewards), mle_only=0)
        return loss, figures

    def reference_loss(self, model: Any, batch: Batch, given: Tensor) -> Scored:
        """Cross-entropy: in full on the given tokens, and at the MLE share on the rest."""
        steps = torch.arange(batch.target.size(1), device=given.device)
        weights = torch.where(steps < given.unsqueeze(1), 1.0, self.mle_share)

        def loss_of(chunk: Chunk) -> Scored:
            reading = chunk.read()
            losses, figures = self.token_losses(chunk, reading.scores, reading.sums)
            return (weights[chunk.rows][chunk.places] * losses).sum(), figures

        # With no weight on it, the pass only serves the log.
        with torch.set_grad_enabled(torch.is_grad_enabled() and bool(weights.any())):
            pair = batch.source.unsqueeze(1), batch.target.unsqueeze(1)
            return score_grid(FairseqModel(model), batch, *pair, loss_of)

    def policy_gradient(
        self, model: Any, batch: Batch, given: Tensor, lengths: Tensor
    ) -> tuple[Tensor, Tensor]:
        """A surrogate for Σ length·(1 − reward), and each pair's mean reward, as (batch,)."""
        with self.randomness(given.device):
            samples = sample_targets(model, batch, self.samples, given, draw=self.policy.draw)
        rewards = self.reward(samples, batch.all_references)
        weights = self.advantages(model, batch, given, rewards) * lengths.view(-1, 1, 1)
        surrogate = policy_surrogate(
            model, batch, samples, given, weights / self.samples, self.policy
        )
        return surrogate, rewards.sum(dim=2).mean(dim=1)
