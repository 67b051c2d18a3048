"""Self-critical training (Rennie et al. 2017): a sample must beat the model's greedy output."""

from dataclasses import dataclass
from typing import Any, ClassVar

from fairseq.criterions import register_criterion
from torch import Tensor

from fairseq_s2sdm.engine.batch import Batch
from fairseq_s2sdm.engine.flags import MOST_SAMPLES, flag
from fairseq_s2sdm.engine.policy import sample_targets
from fairseq_s2sdm.rivals.policy_gradient import PolicyGradientConfig, PolicyGradientCriterion


@dataclass
class SelfCriticalConfig(PolicyGradientConfig):
    self_critical_samples: int = flag(4, "outputs drawn for each source")
    self_critical_mle_share: float = flag(0.0, "the share of the loss that is cross-entropy")


@register_criterion("self_critical", dataclass=SelfCriticalConfig)
class SelfCriticalCriterion(PolicyGradientCriterion):
    name = "self_critical"
    ranges: ClassVar = {
        "self_critical_samples": (1, MOST_SAMPLES),
        "self_critical_mle_share": (0, 1),
    }

    def advantages(self, model: Any, batch: Batch, given: Tensor, rewards: Tensor) -> Tensor:
        greedy = sample_targets(model, batch, 1, given, greedy=True)
        baseline = self.reward(greedy, batch.all_references).sum(dim=2, keepdim=True)
        return (rewards.sum(dim=2, keepdim=True) - baseline).expand_as(rewards)
