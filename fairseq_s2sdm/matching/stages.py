"""When the warm-up ends, and how strong matching is at each update."""

import logging
import math
from typing import Any

from torch import nn

from fairseq_s2sdm.engine.base import dropout_rates, ramp
from fairseq_s2sdm.engine.corpus import Corpus
from fairseq_s2sdm.engine.task_hooks import Progress

logger = logging.getLogger(__name__)

WARMUP_EPOCHS, SHORTEST_WARMUP, LONGEST_WARMUP = 5, 100, 4000
PASSES_TO_FULL_STRENGTH = 10
MOST_STRENGTH = 0.8  # so that every batch keeps some real pairs
LEAST_DROPOUT = 0.1  # agreement needs two passes that differ
STORED = ("updates", "matching", "pairs", "new_corpus_at")


def default_warmup(updates_per_epoch: int) -> int:
    return min(max(WARMUP_EPOCHS * updates_per_epoch, SHORTEST_WARMUP), LONGEST_WARMUP)


class Stages:
    """The warm-up and the agreement go by its own count of updates, which fine-tuning keeps."""

    def __init__(self, cfg: Any, progress: Progress) -> None:
        self.cfg, self.progress = cfg, progress
        self.updates, self.matching = 0, False
        self.pairs: int | None = None  # by which a checkpoint's corpus is told from another
        self.new_corpus_at: int | None = None
        self.updates_per_epoch, self.epochs_per_pass = 1, 1
        self.fine_tuning, self.announced, self.dropout_is_cut = False, False, False

    def state_dict(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in STORED}
        return {name: value for name, value in state.items() if value is not None}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in STORED:
            setattr(self, name, state.get(name))

    def plan(self, corpus: Corpus, *, pretraining: bool) -> None:
        if self.pairs not in (None, len(corpus)):
            self.new_corpus_at = self.updates
        self.pairs, self.epochs_per_pass = len(corpus), corpus.epochs_per_pass()
        self.updates_per_epoch = corpus.updates_per_epoch()
        if self.cfg.dm_augmenter_warmup is None:
            warmup = default_warmup(self.updates_per_epoch)
            self.cfg.dm_augmenter_warmup = warmup if pretraining else 0

    def ends_warmup(self) -> bool:
        """Asked before each batch. It is true for the first batch of matching alone."""
        if self.matching:
            return False
        self.matching = self.updates >= self.cfg.dm_augmenter_warmup
        if self.matching:
            logger.info(f"matching begins after {self.updates} updates of warm-up")
        elif not self.announced:
            self.announce()
        return self.matching

    def cut_dropout(self, model: nn.Module) -> None:
        """Once, as matching begins or resumes. Dropout that suits MLE is too much beside it."""
        if self.dropout_is_cut:
            return
        self.dropout_is_cut, changes = True, {}
        for module, name in dropout_rates(model):
            rate = getattr(module, name)
            lower = max(round(rate - self.cfg.dm_dropout_cut, 6), LEAST_DROPOUT)
            if self.cfg.dm_dropout_cut and lower < rate:
                changes[rate] = lower
                setattr(module, name, lower)
        for before, after in sorted(changes.items()):
            logger.info(
                f"matching lowers dropout from {before:g} to {after:g}, since it adds noise of its "
                "own. --dm-dropout-cut 0 keeps it"
            )

    @property
    def since_warmup(self) -> int:
        return max(self.updates - self.cfg.dm_augmenter_warmup, 0)

    @property
    def augmenters_turn(self) -> bool:
        """Whether they learn in this update, as they do in each of the warm-up."""
        place = self.updates - self.cfg.dm_augmenter_warmup  # negative, if that has since grown
        return not self.matching or place % self.cfg.dm_augmenter_interval == 0

    @property
    def strength(self) -> float:
        """Noise helps as far as the model could learn its pairs by heart. That grows with the
        times that it has seen them, and shrinks as the user's schedule lets it settle."""
        if self.cfg.dm_strength is not None:
            return self.cfg.dm_strength
        peak = max(self.cfg.lr)
        pace = min(self.progress.lr / peak, 1) if peak else 1
        return min(self.passes / PASSES_TO_FULL_STRENGTH * pace, MOST_STRENGTH)

    @property
    def passes(self) -> float:
        """Over the present corpus. fairseq's count starts again in a fine-tuning, but not when a
        run goes on with other data."""
        updates = self.progress.update
        if self.new_corpus_at is not None:
            updates = min(updates, self.updates - self.new_corpus_at)
        return updates / (self.updates_per_epoch * self.epochs_per_pass)

    @property
    def agreement(self) -> float:
        """It rises from zero, since a young model agrees with itself by ignoring its source."""
        length = 2 * default_warmup(self.updates_per_epoch)
        return self.cfg.dm_agreement * ramp(self.since_warmup, length)

    def updates_left(self) -> dict[str, float]:
        """Under each flag that ends training. The present epoch counts as a whole one."""
        cfg, progress = self.cfg, self.progress
        epochs_left = (cfg.max_epoch or math.inf) - progress.epoch + 1
        return {
            f"--max-update {cfg.max_update}": (cfg.max_update or math.inf) - progress.update,
            f"--max-epoch {cfg.max_epoch}": epochs_left * self.updates_per_epoch,
        }

    def announce(self) -> None:
        """Says when matching will begin, and warns if training may end before then."""
        cfg, self.announced = self.cfg, True
        wait = cfg.dm_augmenter_warmup - self.updates
        logger.info(f"the augmenters warm up for {wait} updates, while the model trains by MLE")
        advice = "Train for longer, or lower --dm-augmenter-warmup."
        flag, left = min(self.updates_left().items(), key=lambda budget: budget[1])
        between_validations = min(
            cfg.validate_interval_updates or math.inf,
            cfg.validate_interval * self.updates_per_epoch,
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
