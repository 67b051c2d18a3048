"""Softmax Q-distribution estimation (Ma et al. 2017): likelihood of targets weighted by reward.

The model learns Q(y | x) ∝ exp(mean BLEU of y against the references / τ), over a few candidates:
the references, and copies of the target with one n-gram replaced. With one reference that is RAML
with BLEU as its reward.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from fairseq.criterions import register_criterion
from fairseq.data import Dictionary
from torch import Tensor

from fairseq_s2sdm.metrics.rewards import DeltaBleu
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

LONGEST_NGRAM = 4


@dataclass
class SoftmaxQConfig(TrainingCriterionConfig):
    softmax_q_temperature: float = flag(
        0.4, "tau: a target's weight is in proportion to exp(BLEU / tau)", lowest=0.01
    )
    softmax_q_samples: int = flag(
        3, "edited targets for each pair, beside its references", lowest=1, highest=MOST_SAMPLES
    )


@register_criterion("softmax_q", dataclass=SoftmaxQConfig)
class SoftmaxQCriterion(TrainingCriterion):
    name = "softmax_q"
    cfg: SoftmaxQConfig
    averages: ClassVar = {"reward": "nsentences"}

    def __init__(self, cfg: SoftmaxQConfig, task: Any) -> None:
        super().__init__(cfg, task)
        self.dictionary = task.target_dictionary
        self.sampler = NgramSampler(self.dictionary, cfg.ignore_prefix_size)
        self.bleu = DeltaBleu(self.padding_idx, self.dictionary.eos())

    def begin_training(self, model: Any) -> None:
        self.sampler.substitutes.fit(corpus_of(self.task, model, self.cfg), "target")

    def training_loss(self, model: Any, batch: Batch) -> tuple[Tensor, Log]:
        with self.randomness(batch.target.device):
            edited = self.sampler.sample(batch.target, self.cfg.softmax_q_samples)
        targets, weights, rewards = self.candidates(batch, edited)

        def loss_of(chunk: Chunk) -> Scored:
            reading = chunk.read()
            losses, figures = self.token_losses(chunk, reading.scores, reading.sums)
            shares = weights.view(-1, 1)[chunk.rows].expand_as(chunk.scored)[chunk.scored]
            figures["nll_loss"] = -(shares * reading.scores.squeeze(1)).sum()
            return (shares * losses).sum(), figures

        sources = batch.source.unsqueeze(1)
        loss, figures = score_grid(FairseqModel(model), batch, sources, targets, loss_of)
        return loss, {**figures, "reward": (weights * rewards).sum()}

    def candidates(self, batch: Batch, edited: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The references and then `edited`, as (batch, candidates, time), and their weights and
        rewards, as (batch, candidates)."""
        references = batch.all_references
        time = max(references.size(2), edited.size(2))
        targets = torch.cat(
            [
                F.pad(each, (0, time - each.size(2)), value=batch.pad)
                for each in (references, edited)
            ],
            dim=1,
        )
        # An image with fewer captions than the others has empty rows. Its first stands in.
        real = targets.ne(batch.pad).any(dim=2)
        targets = targets.where(real.unsqueeze(2), targets[:, :1])
        references, counted = targets[:, : references.size(1)], real[:, : references.size(1)]
        # A reference's rare words have ids beyond the dictionary.
        targets = targets.masked_fill(targets >= len(self.dictionary), self.dictionary.unk())

        scores = [self.bleu(targets, each).sum(dim=2) for each in references.split(1, dim=1)]
        shares = counted / counted.sum(dim=1, keepdim=True)
        rewards = (torch.stack(scores, dim=2) * shares.unsqueeze(1)).sum(dim=2)
        logits = rewards.masked_fill(~real, -math.inf) / self.cfg.softmax_q_temperature
        return targets, logits.softmax(dim=1), rewards


class NgramSampler:
    """Replaces n neighbouring tokens by random ones. Both n and the place are uniform."""

    def __init__(self, dictionary: Dictionary, protected_prefix: int) -> None:
        # It knows which tokens may change, and into what. Its rate is not used.
        settings = AugmenterSettings("uniform", edit_rate=0.0, protected_prefix=protected_prefix)
        self.substitutes = UniformAugmenter(dictionary, settings)

    def sample(self, reference: Tensor, count: int) -> Tensor:
        """From (batch, time) to (batch, count, time), with torch's global generator."""
        editable = self.substitutes.editable(reference).unsqueeze(1)
        places, lengths = editable.cumsum(dim=2) - 1, editable.sum(dim=2, keepdim=True)
        draws = torch.rand(2, len(reference), count, 1, device=reference.device)
        size = 1 + (draws[0] * lengths.clamp_max(LONGEST_NGRAM)).long()
        first = (draws[1] * (lengths - size + 1)).long()
        chosen = editable & (first <= places) & (places < first + size)
        return self.substitutes.substitute(
            reference, reference.unsqueeze(1).repeat(1, count, 1), chosen
        )
