"""Self-critical training (Rennie et al. 2017): a sample must beat the model's greedy output."""

from dataclasses import dataclass
from typing import Any

from fairseq.criterions import register_criterion
from torch import Tensor

from fairseq_s2sdm.engine.batch import Batch
from fairseq_s2sdm.engine.flags import MOST_SAMPLES, TrainingCriterionConfig, flag
from fairseq_s2sdm.engine.sampling import sample_targets
from fairseq_s2sdm.rivals.policy_gradient import PolicyGradientCriterion


@dataclass
class SelfCriticalConfig(TrainingCriterionConfig):
    self_critical_samples: int = flag(
        4, "outputs drawn for each source", lowest=1, highest=MOST_SAMPLES
    )
    self_critical_mle_share: float = flag(
        0.0, "the share of the loss that is cross-entropy", lowest=0, highest=1
    )


@register_criterion("self_critical", dataclass=SelfCriticalConfig)
class SelfCriticalCriterion(PolicyGradientCriterion):
    name = "self_critical"

    def advantages(self, model: Any, batch: Batch, given: Tensor, rewards: Tensor) -> Tensor:
        greedy = sample_targets(model, batch, 1, given, greedy=True)
        baseline = self.reward(greedy, batch.all_references).sum(dim=2, keepdim=True)
        return (rewards.sum(dim=2, keepdim=True) - baseline).expand_as(rewards)
