"""R-Drop (Liang et al. 2021): two passes with independent dropout are made to agree."""

import logging
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from fairseq.criterions import register_criterion
from torch import Tensor

from fairseq_s2sdm.plugin.base import TrainingCriterion
from fairseq_s2sdm.plugin.flags import Needs, TrainingCriterionConfig, unless
from fairseq_s2sdm.plugin.model import FairseqModel
from s2sdm.batch import Batch
from s2sdm.figures import Log
from s2sdm.grid import Chunk, Scored, score_grid
from s2sdm.settings import flag
from s2sdm.stages import ramp

logger = logging.getLogger(__name__)

ROUNDING = 1e-8  # a divergence per token below this comes from arithmetic, not from dropout


@dataclass
class RDropConfig(TrainingCriterionConfig):
    rdrop_alpha: float = flag(5.0, "the weight of the divergence between the two passes", lowest=0)
    rdrop_ramp_updates: int = flag(0, "updates over which that weight rises from zero", lowest=0)


@register_criterion("rdrop", dataclass=RDropConfig)
class RDropCriterion(TrainingCriterion):
    """CE₁ + CE₂ + α·(KL(p₁ ‖ p₂) + KL(p₂ ‖ p₁))/2. Both passes run as one batch."""

    name = "rdrop"
    cfg: RDropConfig
    averages: ClassVar = {"divergence": "ntokens"}
    dropout_checked = False

    @staticmethod
    def unmet_needs(cfg: Any, *, images: bool, dropout: float) -> Needs:
        return unless(cfg.rdrop_alpha, "an --rdrop-alpha above 0", "rdrop_ramp_updates")

    def training_loss(self, model: Any, batch: Batch) -> tuple[Tensor, Log]:
        alpha = self.cfg.rdrop_alpha * ramp(self.progress.update, self.cfg.rdrop_ramp_updates)

        def loss_of(chunk: Chunk) -> Scored:
            reading = chunk.read(compare=True)
            losses, figures = self.token_losses(chunk, reading.scores, reading.sums, share=0.5)
            figures["divergence"] = reading.divergence / math.log(2)
            return losses.sum() + alpha * reading.divergence, figures

        twice, target = torch.stack([batch.source] * 2, dim=1), batch.target.unsqueeze(1)
        loss, figures = score_grid(FairseqModel(model), batch, twice, target, loss_of)
        if not self.dropout_checked and (
            figures["divergence"] < ROUNDING * batch.scored(batch.target).sum()
        ):
            logger.warning("the two passes agree already, so R-Drop adds nothing: set --dropout")
        self.dropout_checked = True
        return loss, figures
