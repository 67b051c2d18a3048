"""SimCut (Gao et al. 2022): a clean pass and one with tokens cut out are made to agree."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from fairseq.criterions import register_criterion
from torch import Tensor

from fairseq_s2sdm.engine.agreement import divergence, ramp
from fairseq_s2sdm.engine.base import Log, TrainingCriterionConfig
from fairseq_s2sdm.engine.batch import Batch
from fairseq_s2sdm.engine.flags import flag
from fairseq_s2sdm.engine.grid import decode_grid
from fairseq_s2sdm.engine.kernel import Chunk, chunked_loss
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.metrics.rewards import last_tokens
from fairseq_s2sdm.rivals.cutoff import token_embeddings, tokens_cut
from fairseq_s2sdm.rivals.rival import RivalCriterion


@dataclass
class SimCutConfig(TrainingCriterionConfig):
    simcut_alpha: float = flag(3.0, "the weight of the divergence between the two passes")
    simcut_rate: float = flag(0.05, "the probability that a token's embedding is set to zero")
    simcut_ramp_updates: int = flag(0, "updates over which the weight rises from zero")


@register_criterion("simcut", dataclass=SimCutConfig)
class SimCutCriterion(RivalCriterion):
    """CE(clean) + α·KL(clean ‖ cut), with the gradient through both passes."""

    name = "simcut"
    cfg: SimCutConfig
    ranges: ClassVar = {
        "simcut_alpha": (0, math.inf),
        "simcut_rate": (0, 1),
        "simcut_ramp_updates": (0, math.inf),
    }
    averages: ClassVar = {"divergence": "ntokens"}

    def __init__(self, cfg: SimCutConfig, task: Any) -> None:
        super().__init__(cfg, task)
        if task.source_dictionary is None:
            raise UserError(
                "--criterion simcut cuts source tokens, and images have none. Use rdrop."
            )

    def begin_training(self, model: Any) -> None:
        token_embeddings(model)  # refuses a model that has none

    def training_loss(self, model: Any, batch: Batch) -> tuple[Tensor, Log]:
        alpha = self.cfg.simcut_alpha * ramp(self.progress.update, self.cfg.simcut_ramp_updates)
        pair = batch.source.unsqueeze(1), batch.target.unsqueeze(1)
        grid = decode_grid(model, batch, *pair)
        marks = torch.cat([batch.start, last_tokens(batch.source, batch.pad)])
        with self.randomness(batch.target.device), tokens_cut(model, self.cfg.simcut_rate, marks):
            cut_features = decode_grid(model, batch, *pair).features
        grid = dataclasses.replace(grid, features=torch.cat([grid.features, cut_features], dim=2))
        figures = self.new_figures()

        def loss_of(chunk: Chunk) -> Tensor:
            clean, cut = chunk.log_probs.unbind(1)
            disagreement = divergence(clean, cut)
            figures["divergence"] += disagreement.detach() / math.log(2)
            scores, sums = clean.gather(1, chunk.labels.unsqueeze(1)), clean.sum(1, keepdim=True)
            return self.token_losses(scores, sums, chunk, figures).sum() + alpha * disagreement

        return chunked_loss(grid, loss_of), figures
