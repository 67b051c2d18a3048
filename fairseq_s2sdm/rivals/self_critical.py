"""Self-critical training (Rennie et al. 2017): a sample must beat the model's own output.

A captioner's plain samples earn under half of what its greedy caption does. Nearly all are then
punished, and a short run only sharpens the model. So on images the samples are drawn at a low
temperature, and judged against each other.
"""

from dataclasses import dataclass
from typing import Any, Optional

from fairseq.criterions import register_criterion
from torch import Tensor

from fairseq_s2sdm.plugin.data import FeatureTask
from fairseq_s2sdm.plugin.flags import Needs, TrainingCriterionConfig, unless
from fairseq_s2sdm.plugin.sampling import sample_targets
from fairseq_s2sdm.rivals.policy_gradient import PolicyGradientCriterion
from s2sdm.batch import Batch
from s2sdm.settings import MOST_SAMPLES, flag, refuse

IMAGE_TEMPERATURE = 0.5


@dataclass
class SelfCriticalConfig(TrainingCriterionConfig):
    self_critical_samples: int = flag(
        4, "outputs drawn for each source", lowest=1, highest=MOST_SAMPLES
    )
    self_critical_mle_share: float = flag(
        0.0, "the share of the loss that is cross-entropy", lowest=0, highest=1
    )
    self_critical_baseline: Optional[str] = flag(
        None,
        "what a sample must beat: the greedy output, or the mean of the other samples (default: "
        "greedy for text or a lone sample, samples for images)",
        choices=("greedy", "samples"),
    )
    self_critical_temperature: Optional[float] = flag(
        None,
        "the policy divides the logits by it, and so does a captioner's search from then on "
        f"(default: 1 for text, {IMAGE_TEMPERATURE} for images)",
        lowest=0.1,
        highest=10,
    )


@register_criterion("self_critical", dataclass=SelfCriticalConfig)
class SelfCriticalCriterion(PolicyGradientCriterion):
    name = "self_critical"
    cfg: SelfCriticalConfig

    def __init__(self, cfg: SelfCriticalConfig, task: Any) -> None:
        super().__init__(cfg, task)
        images = isinstance(task, FeatureTask)
        usual = "samples" if images and self.samples > 1 else "greedy"
        self.baseline = cfg.self_critical_baseline or usual
        if self.baseline == "samples" and self.samples == 1:
            refuse("self_critical_baseline", "samples", "it needs two --self-critical-samples")
        self.policy_temperature = cfg.self_critical_temperature or (
            IMAGE_TEMPERATURE if images else 1.0
        )

    @staticmethod
    def unmet_needs(cfg: Any, *, images: bool, dropout: float) -> Needs:
        names = ["self_critical_samples", "self_critical_baseline"]
        if not images:  # a captioner's search uses it too
            names.append("self_critical_temperature")
        return unless(
            cfg.self_critical_mle_share < 1, "a --self-critical-mle-share below 1", *names
        )

    def advantages(self, model: Any, batch: Batch, given: Tensor, rewards: Tensor) -> Tensor:
        earned = rewards.sum(dim=2, keepdim=True)
        if self.baseline == "samples":
            baseline = (earned.sum(dim=1, keepdim=True) - earned) / (self.samples - 1)
        else:
            greedy = sample_targets(model, batch, 1, given, draw=self.policy.likeliest)
            baseline = self.reward(greedy, batch.all_references).sum(dim=2, keepdim=True)
        return (earned - baseline).expand_as(rewards)
