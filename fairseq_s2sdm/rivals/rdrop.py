"""R-Drop (Liang et al. 2021): two passes with independent dropout are made to agree."""

import logging
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from fairseq.criterions import register_criterion
from torch import Tensor

from fairseq_s2sdm.engine.agreement import ramp
from fairseq_s2sdm.engine.base import Log, TrainingCriterionConfig
from fairseq_s2sdm.engine.batch import Batch
from fairseq_s2sdm.engine.flags import flag
from fairseq_s2sdm.engine.grid import decode_grid
from fairseq_s2sdm.engine.kernel import Chunk, chunked_loss
from fairseq_s2sdm.rivals.rival import RivalCriterion

logger = logging.getLogger(__name__)

ROUNDING = 1e-8  # a divergence per token below this comes from arithmetic, not from dropout


@dataclass
class RDropConfig(TrainingCriterionConfig):
    rdrop_alpha: float = flag(5.0, "the weight of the divergence between the two passes")
    rdrop_ramp_updates: int = flag(0, "updates over which that weight rises from zero")


@register_criterion("rdrop", dataclass=RDropConfig)
class RDropCriterion(RivalCriterion):
    """CE₁ + CE₂ + α·(KL(p₁ ‖ p₂) + KL(p₂ ‖ p₁))/2. Both passes run as one batch."""

    name = "rdrop"
    cfg: RDropConfig
    ranges: ClassVar = {"rdrop_alpha": (0, math.inf), "rdrop_ramp_updates": (0, math.inf)}
    averages: ClassVar = {"divergence": "ntokens"}
    dropout_checked = False

    def training_loss(self, model: Any, batch: Batch) -> tuple[Tensor, Log]:
        alpha = self.cfg.rdrop_alpha * ramp(self.progress.update, self.cfg.rdrop_ramp_updates)
        twice = torch.stack([batch.source] * 2, dim=1)
        grid = decode_grid(model, batch, twice, batch.target.unsqueeze(1))
        figures = self.new_figures()

        def loss_of(chunk: Chunk) -> Tensor:
            reading = chunk.read(compare=True)
            figures["divergence"] += reading.divergence.detach() / math.log(2)
            losses = self.token_losses(reading.scores, reading.sums, chunk, figures, 0.5)
            return losses.sum() + alpha * reading.divergence

        loss = chunked_loss(grid, loss_of)
        if not self.dropout_checked and figures["divergence"] < ROUNDING * grid.scored.sum():
            logger.warning("the two passes agree already, so R-Drop adds nothing: set --dropout")
        self.dropout_checked = True
        return loss, figures
