"""RAML (Norouzi et al. 2016): maximum likelihood on targets with a few random substitutions."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from fairseq.criterions import register_criterion
from fairseq.data import Dictionary
from torch import Tensor

from fairseq_s2sdm.plugin.base import TrainingCriterion
from fairseq_s2sdm.plugin.data import corpus_of
from fairseq_s2sdm.plugin.flags import TrainingCriterionConfig
from fairseq_s2sdm.plugin.model import FairseqModel
from s2sdm.augmenters.base import AugmenterSettings
from s2sdm.augmenters.uniform import UniformAugmenter
from s2sdm.batch import Batch
from s2sdm.figures import Log
from s2sdm.grid import Chunk, Scored, score_grid
from s2sdm.settings import MOST_SAMPLES, flag


@dataclass
class RAMLConfig(TrainingCriterionConfig):
    raml_temperature: float = flag(
        0.8, "tau: m edits are drawn in proportion to exp(-m / tau)", lowest=0.01
    )
    raml_samples: int = flag(4, "targets drawn for each pair", lowest=1, highest=MOST_SAMPLES)


@register_criterion("raml", dataclass=RAMLConfig)
class RAMLCriterion(TrainingCriterion):
    """The mean cross-entropy of the sampled targets, which share one pass of the encoder."""

    name = "raml"
    cfg: RAMLConfig
    averages: ClassVar = {"target_edit_rate": "target_editable"}

    def __init__(self, cfg: RAMLConfig, task: Any) -> None:
        super().__init__(cfg, task)
        self.sampler = TargetSampler(
            task.target_dictionary, cfg.raml_temperature, cfg.ignore_prefix_size
        )

    def begin_training(self, model: Any) -> None:
        self.sampler.substitutes.fit(corpus_of(self.task, model, self.cfg), "target")

    def training_loss(self, model: Any, batch: Batch) -> tuple[Tensor, Log]:
        count = self.cfg.raml_samples
        with self.randomness(batch.target.device):
            targets = self.sampler.sample(batch.target, count)

        def loss_of(chunk: Chunk) -> Scored:
            reading = chunk.read()
            losses, figures = self.token_losses(chunk, reading.scores, reading.sums, 1 / count)
            return losses.sum() / count, figures

        sources = batch.source.unsqueeze(1)
        loss, figures = score_grid(FairseqModel(model), batch, sources, targets, loss_of)
        figures["target_edit_rate"] = targets.ne(batch.target.unsqueeze(1)).sum()
        figures["target_editable"] = count * self.sampler.substitutes.editable(batch.target).sum()
        return loss, figures


class TargetSampler:
    """Draws a number of edits m with P(m) ∝ exp(−m/τ), and makes m uniform substitutions.

    P(m) is not weighted by the number of sentences at distance m: with a real vocabulary, that
    would replace nearly every token.
    """

    def __init__(self, dictionary: Dictionary, temperature: float, protected_prefix: int) -> None:
        self.temperature = temperature
        # It knows which tokens may change, and into what. Its rate is not used.
        settings = AugmenterSettings("uniform", edit_rate=0.0, protected_prefix=protected_prefix)
        self.substitutes = UniformAugmenter(dictionary, settings)

    def sample(self, reference: Tensor, count: int) -> Tensor:
        """From (batch, time) to (batch, count, time), with torch's global generator."""
        editable = self.substitutes.editable(reference).unsqueeze(1)
        distances = torch.arange(reference.size(1) + 1, device=reference.device)
        possible = distances <= editable.sum(dim=2)
        logits = torch.where(possible, -distances / self.temperature, -math.inf)
        edits = torch.multinomial(logits.softmax(dim=1), count, replacement=True)

        copies = reference.unsqueeze(1).repeat(1, count, 1)
        priorities = torch.rand(copies.shape, device=reference.device).masked_fill(~editable, 2)
        chosen = priorities.argsort(dim=2).argsort(dim=2) < edits.unsqueeze(2)
        return self.substitutes.substitute(reference, copies, chosen)
