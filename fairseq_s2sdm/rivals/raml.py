"""RAML (Norouzi et al. 2016): maximum likelihood on targets with a few random substitutions."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from fairseq.criterions import register_criterion
from omegaconf import II
from torch import Tensor

from fairseq_s2sdm.engine.base import Log, TrainingCriterionConfig
from fairseq_s2sdm.engine.batch import Batch
from fairseq_s2sdm.engine.flags import MOST_SAMPLES, flag
from fairseq_s2sdm.engine.grid import decode_grid
from fairseq_s2sdm.engine.kernel import Chunk, chunked_loss
from fairseq_s2sdm.matching.corpus import count_tokens, first_shard
from fairseq_s2sdm.rivals.payoff import PayoffSampler
from fairseq_s2sdm.rivals.rival import RivalCriterion


@dataclass
class RAMLConfig(TrainingCriterionConfig):
    raml_temperature: float = flag(0.8, "tau: m edits are drawn in proportion to exp(-m / tau)")
    raml_samples: int = flag(4, "targets drawn for each pair")
    train_subset: str = II("dataset.train_subset")


@register_criterion("raml", dataclass=RAMLConfig)
class RAMLCriterion(RivalCriterion):
    """The mean cross-entropy of the sampled targets, which share one pass of the encoder."""

    name = "raml"
    cfg: RAMLConfig
    ranges: ClassVar = {"raml_temperature": (0.01, math.inf), "raml_samples": (1, MOST_SAMPLES)}
    averages: ClassVar = {"target_edit_rate": "target_editable"}

    def __init__(self, cfg: RAMLConfig, task: Any) -> None:
        super().__init__(cfg, task)
        self.payoff = PayoffSampler(
            task.target_dictionary, cfg.raml_temperature, cfg.ignore_prefix_size
        )

    def begin_training(self, model: Any) -> None:
        if (dataset := first_shard(self.task, self.cfg.train_subset)) is not None:
            counts: Any = count_tokens(self.task, dataset, "target")
            self.payoff.substitutes.restrict_to(counts)
        self.payoff.substitutes.to(next(model.parameters()).device)

    def training_loss(self, model: Any, batch: Batch) -> tuple[Tensor, Log]:
        count = self.cfg.raml_samples
        with self.randomness(batch.target.device):
            targets = self.payoff.sample(batch.target, count)
        figures = self.new_figures()
        figures["target_edit_rate"] = targets.ne(batch.target.unsqueeze(1)).sum()
        figures["target_editable"] = count * self.payoff.substitutes.editable(batch.target).sum()

        def loss_of(chunk: Chunk) -> Tensor:
            reading = chunk.read()
            losses = self.token_losses(reading.scores, reading.sums, chunk, figures, 1 / count)
            return losses.sum() / count

        grid = decode_grid(model, batch, batch.source.unsqueeze(1), targets)
        return chunked_loss(grid, loss_of), figures
