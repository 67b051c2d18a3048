"""REINFORCE (Williams 1992) on BLEU, with the schedule of MIXER (Ranzato et al. 2015) on offer."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from fairseq.criterions import register_criterion
from torch import Tensor

from fairseq_s2sdm.criterions.base import Log, TrainingCriterionConfig
from fairseq_s2sdm.criterions.matching_config import MOST_SAMPLES, flag
from fairseq_s2sdm.criterions.rival import RivalCriterion
from fairseq_s2sdm.metrics.rewards import DeltaBleu, Reward
from fairseq_s2sdm.objective.policy_gradient import step_advantages
from fairseq_s2sdm.training.batch import Batch
from fairseq_s2sdm.training.grid import decode_grid
from fairseq_s2sdm.training.kernel import Chunk, chunked_loss
from fairseq_s2sdm.training.policy import policy_surrogate, sample_targets, without_dropout


@dataclass
class ReinforceConfig(TrainingCriterionConfig):
    reinforce_samples: int = flag(4, "translations drawn for each source; each is a baseline too")
    reinforce_mle_share: float = flag(0.3, "the share of the loss that is cross-entropy")
    reinforce_mixer_updates: int = flag(
        0, "updates in each stage of MIXER's schedule (default: sample whole sentences at once)"
    )
    reinforce_mixer_tokens: int = flag(3, "tokens by which each stage lengthens the sampled ending")


@register_criterion("reinforce", dataclass=ReinforceConfig)
class ReinforceCriterion(RivalCriterion):
    """share·CE + (1 − share)·length·(1 − E BLEU). The length puts both terms on one scale."""

    name = "reinforce"
    cfg: ReinforceConfig
    ranges: ClassVar = {
        "reinforce_samples": (2, MOST_SAMPLES),
        "reinforce_mle_share": (0, 1),
        "reinforce_mixer_updates": (0, math.inf),
        "reinforce_mixer_tokens": (1, math.inf),
    }
    averages: ClassVar = {"reward": "rewarded_sentences"}

    def __init__(self, cfg: ReinforceConfig, task: Any) -> None:
        super().__init__(cfg, task)
        self.reward: Reward = DeltaBleu(self.padding_idx, task.target_dictionary.eos())

    def training_loss(self, model: Any, batch: Batch) -> tuple[Tensor, Log]:
        lengths = batch.target.ne(batch.pad).sum(dim=1)
        given = self.given_tokens(lengths)
        figures = self.new_figures()
        figures.update(reward=0, rewarded_sentences=0)
        loss = self.reference_loss(model, batch, given, figures)
        if self.cfg.reinforce_mle_share < 1 and (given < lengths).any():
            with without_dropout(model):
                risk = self.risk(model, batch, given, lengths, figures)
            loss = loss + (1 - self.cfg.reinforce_mle_share) * risk
        return loss, figures

    def given_tokens(self, lengths: Tensor) -> Tensor:
        """How much of each reference a sample starts with. MIXER shortens it stage by stage."""
        given = torch.zeros_like(lengths)
        if self.cfg.reinforce_mixer_updates:
            stage = self.progress.update // self.cfg.reinforce_mixer_updates
            given = lengths - stage * self.cfg.reinforce_mixer_tokens
        return given.clamp_min(self.ignore_prefix_size).minimum(lengths)

    def reference_loss(self, model: Any, batch: Batch, given: Tensor, figures: Log) -> Tensor:
        """Cross-entropy: in full on the given tokens, and at the MLE share on the rest."""
        steps = torch.arange(batch.target.size(1), device=given.device)
        weights = torch.where(steps < given.unsqueeze(1), 1.0, self.cfg.reinforce_mle_share)

        def loss_of(chunk: Chunk) -> Tensor:
            losses = self.token_losses(chunk.log_probs.squeeze(1), chunk, figures)
            return (weights[chunk.rows][chunk.scored] * losses).sum()

        # With no weight on it, the pass only serves the log.
        with torch.set_grad_enabled(torch.is_grad_enabled() and bool(weights.any())):
            grid = decode_grid(model, batch, batch.source.unsqueeze(1), batch.target.unsqueeze(1))
            return chunked_loss(grid, loss_of)

    def risk(
        self, model: Any, batch: Batch, given: Tensor, lengths: Tensor, figures: Log
    ) -> Tensor:
        """Σ length·(1 − reward) over the batch, with the policy gradient as its gradient."""
        count = self.cfg.reinforce_samples
        with self.randomness(given.device):
            samples = sample_targets(model, batch, count, given)
        references = batch.target.repeat_interleave(count, dim=0)
        rewards = self.reward(samples.flatten(0, 1), references).view_as(samples)
        advantages = step_advantages(rewards) * lengths.view(-1, 1, 1) / count
        surrogate = policy_surrogate(model, batch, samples, given, advantages)

        scores = rewards.sum(dim=2).mean(dim=1)
        figures.update(reward=scores.sum(), rewarded_sentences=len(scores))
        return (lengths * (1 - scores)).sum() + (surrogate - surrogate.detach())
