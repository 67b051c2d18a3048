"""REINFORCE (Williams 1992), with the schedule of MIXER (Ranzato et al. 2015) on offer."""

from dataclasses import dataclass
from typing import Any

import torch
from fairseq.criterions import register_criterion
from torch import Tensor

from fairseq_s2sdm.plugin.flags import Needs, TrainingCriterionConfig, unless
from fairseq_s2sdm.rivals.policy_gradient import PolicyGradientCriterion
from s2sdm.batch import Batch
from s2sdm.settings import MOST_SAMPLES, flag


@dataclass
class ReinforceConfig(TrainingCriterionConfig):
    reinforce_samples: int = flag(
        4, "outputs drawn for each source; each is a baseline too", lowest=2, highest=MOST_SAMPLES
    )
    reinforce_mle_share: float = flag(
        0.3, "the share of the loss that is cross-entropy", lowest=0, highest=1
    )
    reinforce_mixer_updates: int = flag(
        0,
        "updates in each stage of MIXER's schedule (default: sample whole sentences at once)",
        lowest=0,
    )
    reinforce_mixer_tokens: int = flag(
        3, "tokens by which each stage lengthens the sampled ending", lowest=1
    )


@register_criterion("reinforce", dataclass=ReinforceConfig)
class ReinforceCriterion(PolicyGradientCriterion):
    name = "reinforce"
    cfg: ReinforceConfig

    @staticmethod
    def unmet_needs(cfg: Any, *, images: bool, dropout: float) -> Needs:
        stages, tokens = "reinforce_mixer_updates", "reinforce_mixer_tokens"
        samples = cfg.reinforce_mle_share < 1
        return {
            **unless(cfg.reinforce_mixer_updates, "--reinforce-mixer-updates above 0", tokens),
            **unless(
                samples, "a --reinforce-mle-share below 1", "reinforce_samples", stages, tokens
            ),
        }

    def advantages(self, model: Any, batch: Batch, given: Tensor, rewards: Tensor) -> Tensor:
        return step_advantages(rewards)

    def given_tokens(self, lengths: Tensor) -> Tensor:
        """MIXER shortens the given start stage by stage."""
        given = torch.zeros_like(lengths)
        if self.cfg.reinforce_mixer_updates:
            stage = self.progress.update // self.cfg.reinforce_mixer_updates
            given = lengths - stage * self.cfg.reinforce_mixer_tokens
        return given.clamp_min(self.ignore_prefix_size).minimum(lengths)


def step_advantages(rewards: Tensor) -> Tensor:
    """The reward still to come at each step, less the mean of the example's other samples.

    rewards: (batch, samples, time), zero after a sample's end. The other samples are independent
    of this one, so the baseline leaves the gradient unbiased and needs no state.
    """
    returns = rewards.flip(-1).cumsum(dim=-1).flip(-1)
    others = (returns.sum(dim=1, keepdim=True) - returns) / (rewards.size(1) - 1)
    return returns - others
