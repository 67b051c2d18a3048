"""REINFORCE (Williams 1992), with the schedule of MIXER (Ranzato et al. 2015) on offer."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from fairseq.criterions import register_criterion
from torch import Tensor

from fairseq_s2sdm.engine.batch import Batch
from fairseq_s2sdm.engine.flags import MOST_SAMPLES, flag
from fairseq_s2sdm.rivals.policy_gradient import PolicyGradientConfig, PolicyGradientCriterion
from fairseq_s2sdm.rivals.returns import step_advantages


@dataclass
class ReinforceConfig(PolicyGradientConfig):
    reinforce_samples: int = flag(4, "outputs drawn for each source; each is a baseline too")
    reinforce_mle_share: float = flag(0.3, "the share of the loss that is cross-entropy")
    reinforce_mixer_updates: int = flag(
        0, "updates in each stage of MIXER's schedule (default: sample whole sentences at once)"
    )
    reinforce_mixer_tokens: int = flag(3, "tokens by which each stage lengthens the sampled ending")


@register_criterion("reinforce", dataclass=ReinforceConfig)
class ReinforceCriterion(PolicyGradientCriterion):
    name = "reinforce"
    cfg: ReinforceConfig
    ranges: ClassVar = {
        "reinforce_samples": (2, MOST_SAMPLES),
        "reinforce_mle_share": (0, 1),
        "reinforce_mixer_updates": (0, math.inf),
        "reinforce_mixer_tokens": (1, math.inf),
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
