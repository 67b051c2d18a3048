"""The `distribution_matching` criterion: which stage runs when, within fairseq's training loop."""

import logging
from dataclasses import replace
from typing import Any

import torch
from fairseq import utils
from fairseq.criterions import register_criterion
from torch import Tensor, nn

from fairseq_s2sdm.augmenters.consensus import ConsensusSampler
from fairseq_s2sdm.augmenters.swaps.swapper import PhraseSwapper
from fairseq_s2sdm.engine.base import Log, TrainingCriterion
from fairseq_s2sdm.engine.batch import Batch
from fairseq_s2sdm.engine.distributed import private_randomness, rank, unwrapped
from fairseq_s2sdm.matching import matching_state
from fairseq_s2sdm.matching.corpus import count_tokens, first_shard, swapper_for, updates_per_epoch
from fairseq_s2sdm.matching.flags import (
    DistributionMatchingConfig,
    as_flags,
    check_suits_data,
    settings_in_force,
)
from fairseq_s2sdm.matching.matching_log import figures_of, log_averages
from fairseq_s2sdm.matching.matching_setup import build_matching, give_synonyms
from fairseq_s2sdm.matching.stages import (
    Stages,
    agreement_share,
    announce,
    default_fade,
    default_warmup,
    share_matched,
)

logger = logging.getLogger(__name__)


@register_criterion("distribution_matching", dataclass=DistributionMatchingConfig)
class DistributionMatchingCriterion(TrainingCriterion):
    name = "distribution_matching"
    cfg: DistributionMatchingConfig

    def __init__(self, cfg: DistributionMatchingConfig, task: Any) -> None:
        images = task.source_dictionary is None
        for name, value in settings_in_force(cfg, images=images).items():
            setattr(cfg, name, value)
        super().__init__(cfg, task)
        check_suits_data(cfg, images=images)
        # Not a module, so fairseq neither optimises the augmenters nor casts them to fp16.
        self.matching = build_matching(cfg, task)
        # fairseq saves a criterion's state only if it has a parameter.
        self.anchor = nn.Parameter(torch.zeros(1))
        self.stages = Stages()
        self.swap_rate, self.agreement = cfg.dm_swap_rate, cfg.dm_agreement
        self.epoch_length, self.fine_tuning, self.announced = 1, False, False
        self.held_batches: list[Batch] = []
        self.swapper: PhraseSwapper | None = None
        self.swap_fade = 0.0
        self.consensus: ConsensusSampler | None = None

    def begin_training(self, model: Any) -> None:
        counts: Any = (None, None)
        device = next(model.parameters()).device
        if (dataset := first_shard(self.task, self.cfg.train_subset)) is not None:
            counts = tuple(count_tokens(self.task, dataset, side) for side in ("source", "target"))
            self.epoch_length = updates_per_epoch(self.task, dataset, model, self.cfg)
            swapper, synonyms = None, self.cfg.dm_synonyms
            if self.swap_rate or synonyms:
                swapper = swapper_for(self.task, dataset, counts, self.ignore_prefix_size)
            give_synonyms(self.matching, swapper, synonyms)
            if swapper and self.swap_rate:
                self.swapper = swapper.to(device)
                self.plan_fade(float(counts[1].sum()))
            if weight := self.cfg.dm_consensus:
                reward = self.task.reward(self.cfg.train_subset)
                self.consensus = ConsensusSampler(reward, weight, self.task.target_dictionary)
        limits = utils.resolve_max_positions(self.task.max_positions(), model.max_positions())
        self.matching.source.place(device, counts[0], limits[0])
        self.matching.target.place(device, counts[1], limits[1])
        if self.cfg.dm_augmenter_warmup is not None:
            self.stages.warmup = self.cfg.dm_augmenter_warmup
        elif self.matching.learning_sides:
            self.stages.warmup = default_warmup(self.epoch_length)
        self.cfg.dm_augmenter_warmup, self.cfg.dm_swap_fade = self.stages.warmup, self.swap_fade
        logger.info(f"settings in force: {as_flags(self.cfg)}")

    def plan_fade(self, target_tokens: float) -> None:
        given = self.cfg.dm_swap_fade
        self.swap_fade = default_fade(target_tokens) if given is None else given
        if self.swap_fade and (self.cfg.max_update or self.cfg.max_epoch):
            last = self.swap_rate * (1 - self.swap_fade)
            logger.info(f"the swap rate will fall from {self.swap_rate:g} towards {last:.2g}")
        elif self.swap_fade:
            logger.warning(
                "without --max-update or --max-epoch the swaps cannot fade, which can cost BLEU. "
                "Set one of them, or lower --dm-swap-rate and add --dm-swap-fade 0."
            )

    def forward(
        self, model: Any, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, Log]:
        if not model.training:
            return self.cross_entropy(model, sample, reduce)
        self.begin_epoch(model)
        self.update_stage()
        if self.stages.matching:
            loss, sample_size, log = super().forward(model, sample)
        else:
            self.pretrain(Batch.from_sample(sample, self.task))
            loss, sample_size, log = self.cross_entropy(model, sample)
        # Distributed wrappers expect a gradient for every parameter.
        return loss + 0 * self.anchor.float().sum(), sample_size, log

    def update_stage(self) -> None:
        if not self.stages.matching and self.stages.updates >= self.stages.warmup:
            logger.info(f"matching begins after {self.stages.updates} updates of warm-up")
            self.stages.matching = True
            for side in self.matching.learning_sides.values():
                side.begin_matching()
        elif not self.stages.matching and not self.announced:
            announce(self.stages, self.progress, self.cfg, self.epoch_length, self.fine_tuning)
            self.announced = True

    @property
    def teaches(self) -> bool:
        return torch.is_grad_enabled() and not self.progress.dummy_batch

    def pretrain(self, batch: Batch) -> None:
        device = batch.target.device
        if self.teaches:
            with self.randomness(device), torch.autocast(device.type, enabled=False):
                for name, side in self.matching.learning_sides.items():
                    side.pretrain(getattr(batch, name))

    def training_loss(self, model: Any, batch: Batch) -> tuple[Tensor, Log]:
        with self.randomness(batch.target.device):
            if self.consensus is not None:
                batch = replace(batch, target=self.consensus.sample(batch.all_references))
            unswapped_target = batch.target
            batch = self.swapped(batch)
            draws = self.matching.draw(batch)
        joint = self.cfg.dm_schedule == "joint"
        weight = self.agreement * agreement_share(self.stages, self.epoch_length)
        teach = self.teaches and joint
        outcome = self.matching.step(model, batch, draws, teach=teach, agreement=weight)
        if self.teaches and not joint and self.matching.learning_sides:
            self.held_batches.append(batch)
        figures = figures_of(outcome, unswapped_target)
        if self.report_accuracy:
            total = batch.scored(outcome.target.paraphrases.tokens).sum()
            figures.update(n_correct=outcome.correct, total=total)
        return outcome.loss, figures

    def swapped(self, batch: Batch) -> Batch:
        if self.swapper is None:
            return batch
        done = share_matched(self.stages, self.progress, self.cfg, self.epoch_length)
        rate = self.swap_rate * (1 - self.swap_fade * done)
        source, target = self.swapper.swap(batch.source, batch.target, rate)
        return replace(batch, source=source, target=target)

    def end_update(self, model: Any) -> None:
        if self.held_batches:
            self.alternate(unwrapped(model))
        for side in self.matching.learning_sides.values():
            side.end_update(self.stages.matching)
        self.stages.updates += 1

    def abandon_update(self) -> None:
        self.held_batches.clear()
        for side in self.matching.learning_sides.values():
            side.abandon_update()

    def alternate(self, model: Any) -> None:
        """The augmenters' half of Algorithm 1: fresh samples, scored by the updated model."""
        key = (self.cfg.seed, self.progress.update, "alternate", rank())
        device = self.held_batches[0].target.device
        with utils.model_eval(model), private_randomness(device, *key):
            for batch in self.held_batches:
                self.matching.teach_alone(model, batch)
        self.held_batches.clear()

    def paraphrase(self, side: str, reference: Tensor) -> Tensor:
        """One paraphrase of each row of (batch, time), for the log."""
        augmenter = getattr(self.matching, side).augmenter.to(reference.device)
        return augmenter.sample(reference, 1).tokens[:, 0]

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return matching_state.save(self.matching, self.stages)

    def load_state_dict(self, state_dict: dict[str, Any] | None, strict: bool = True) -> None:
        self.fine_tuning = not matching_state.restore(state_dict, self.matching, self.stages)

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[Log]) -> None:
        super().reduce_metrics(logging_outputs)
        log_averages(logging_outputs)
