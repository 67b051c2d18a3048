"""The `distribution_matching` criterion: `s2sdm.Matcher`, under fairseq's trainer."""

import logging
import math
from types import SimpleNamespace
from typing import Any

import torch
from fairseq.criterions import register_criterion
from torch import Tensor, nn

from fairseq_s2sdm.plugin.base import TrainingCriterion, anchored
from fairseq_s2sdm.plugin.data import batch_of, corpus_of
from fairseq_s2sdm.plugin.flags import asked_for
from fairseq_s2sdm.plugin.matching_flags import (
    DistributionMatchingConfig,
    settings_in_force,
    settings_of,
)
from fairseq_s2sdm.plugin.model import FairseqModel, unwrapped
from fairseq_s2sdm.plugin.needs import unmet_needs
from s2sdm import Batch, Matcher
from s2sdm.augmenters.base import AUGMENTERS
from s2sdm.augmenters.storage import holds_augmenters
from s2sdm.errors import UserError
from s2sdm.figures import AVERAGES, Log
from s2sdm.settings import as_flag

logger = logging.getLogger(__name__)


@register_criterion("distribution_matching", dataclass=DistributionMatchingConfig)
class DistributionMatchingCriterion(TrainingCriterion):
    name = "distribution_matching"
    cfg: DistributionMatchingConfig
    unmet_needs = staticmethod(unmet_needs)
    averages = AVERAGES

    def __init__(self, cfg: DistributionMatchingConfig, task: Any) -> None:
        super().__init__(cfg, task)
        self.matcher = self.build_matcher()
        self.fine_tuning = self.announced = False
        self.anchor = nn.Parameter(torch.zeros(1))  # fairseq saves no criterion without one

    def build_matcher(self) -> Matcher:
        task, images = self.task, self.task.source_dictionary is None
        source = task.features.width if images else task.source_dictionary
        settings = settings_of(self.cfg, images=images)
        return Matcher(settings, source, task.target_dictionary, self.progress)

    def begin_training(self, model: Any) -> None:
        self.progress.peak_lr = max(self.cfg.lr)
        self.matcher.fit(corpus_of(self.task, model, self.cfg))
        self.log_settings()

    def forward(
        self, model: Any, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, Log]:
        if not model.training:
            return self.cross_entropy(model, sample, reduce)
        self.begin_epoch(model)
        if self.matcher.is_matching(FairseqModel(unwrapped(model))):
            loss, sample_size, log = super().forward(model, sample)  # base.py calls `training_loss`
        else:
            if not self.announced:
                self.announce_warmup()
            self.matcher.pretrain(batch_of(sample, self.task))
            loss, sample_size, log = self.cross_entropy(model, sample)
        return anchored(loss, self.anchor), sample_size, log

    def training_loss(self, model: Any, batch: Batch) -> tuple[Tensor, Log]:
        return self.matcher.step(FairseqModel(model), batch)

    def end_update(self, model: Any) -> None:
        self.matcher.end_update(FairseqModel(unwrapped(model)))

    def abandon_update(self) -> None:
        self.matcher.abandon_update()

    def paraphrase(self, side: str, reference: Tensor) -> Tensor:
        """One paraphrase of each row of (batch, time), for the log."""
        augmenter = getattr(self.matcher, side).augmenter
        return augmenter.to(reference.device).sample(reference, 1).tokens[:, 0]

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return self.matcher.state_dict()

    def load_state_dict(self, state_dict: dict[str, Any] | None, strict: bool = True) -> None:
        """A checkpoint without augmenters that fit gives its model alone."""
        self.fine_tuning = True
        try:
            if state_dict is None or not holds_augmenters(state_dict):
                return
        except UserError as error:
            # fairseq would answer any Exception here with advice about architectures.
            raise SystemExit(str(error)) from None
        self.take_over_kinds(state_dict)
        self.fine_tuning = not self.matcher.load_state_dict(state_dict)

    def take_over_kinds(self, state: dict[str, Any]) -> None:
        """A checkpoint's trained augmenter is not thrown away for a default of another kind."""
        for side in self.matcher.sides:
            saved, flag = state[side.name], f"dm_{side.name}_augmenter"
            kind = saved["settings"]["kind"]
            left_open = self.cfg.dm_preset is None and getattr(self.cfg, flag) is None
            trained = "optimiser" in saved and kind in AUGMENTERS
            same_input = saved["dictionary"] == side.augmenter.identify_input()
            if left_open and trained and same_input and kind != side.augmenter.settings.kind:
                logger.info(f"the {side.name} augmenter stays {kind}, as in the checkpoint")
                setattr(self.cfg, flag, kind)
                if getattr(self.cfg, rate := f"dm_{side.name}_edit_rate") is None:
                    setattr(self.cfg, rate, saved["settings"]["edit_rate"])
                self.matcher = self.build_matcher()

    def log_settings(self) -> None:
        """As they can be given again, and so without those that would be refused as idle."""
        values = settings_in_force(self.cfg, images=self.task.source_dictionary is None)
        values |= {"dm_preset": None, "dm_augmenter_warmup": self.matcher.stages.warmup}
        idle = self.idle.keys() & asked_for(SimpleNamespace(**values), DistributionMatchingConfig)
        flags = (f"{as_flag(n)} {v}" for n, v in values.items() if v is not None and n not in idle)
        logger.info(f"settings in force: {' '.join(flags)}")

    def updates_left(self) -> dict[str, float]:
        """Under each flag that ends training. The present epoch counts as a whole one."""
        cfg, progress = self.cfg, self.progress
        epochs_left = (cfg.max_epoch or math.inf) - progress.epoch + 1
        return {
            f"--max-update {cfg.max_update}": (cfg.max_update or math.inf) - progress.update,
            f"--max-epoch {cfg.max_epoch}": epochs_left * self.matcher.stages.updates_per_epoch,
        }

    def announce_warmup(self) -> None:
        """Says when matching will begin, and warns if training may end before then."""
        cfg, stages, self.announced = self.cfg, self.matcher.stages, True
        wait = stages.warmup - stages.updates
        logger.info(f"the augmenters warm up for {wait} updates, while the model trains by MLE")
        advice = "Train for longer, or lower --dm-augmenter-warmup."
        flag, left = min(self.updates_left().items(), key=lambda budget: budget[1])
        between_validations = min(
            cfg.validate_interval_updates or math.inf,
            cfg.validate_interval * stages.updates_per_epoch,
        )
        runs_out_of_patience = cfg.patience > 0 and (cfg.patience + 1) * between_validations <= wait
        if left <= wait:
            logger.warning(
                f"{flag} ends training before matching starts, after a warm-up of {wait} updates: "
                f"this run will be maximum likelihood only. {advice}"
            )
        elif self.fine_tuning and runs_out_of_patience:
            logger.warning(
                f"--patience {cfg.patience} may end training before matching starts, after a "
                f"warm-up of {wait} updates, because a trained model has little to gain from it. "
                f"{advice}"
            )
