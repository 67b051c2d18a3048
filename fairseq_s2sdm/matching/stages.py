"""When the warm-up ends, and how matching changes as it goes on."""

import logging
import math
from dataclasses import dataclass
from typing import Any

from fairseq_s2sdm.engine.agreement import ramp
from fairseq_s2sdm.engine.task_hooks import Progress

logger = logging.getLogger(__name__)

WARMUP_EPOCHS, SHORTEST_WARMUP, LONGEST_WARMUP = 5, 100, 4000
FADE_BEGINS, FADE_IS_WHOLE = 100_000, 250_000  # target tokens in the corpus


@dataclass
class Stages:
    """Counts updates itself, because fairseq's count starts again when fine-tuning."""

    warmup: int = 0
    updates: int = 0
    matching: bool = False

    @property
    def since_warmup(self) -> int:
        return max(self.updates - self.warmup, 0)


def agreement_share(stages: Stages, updates_per_epoch: int) -> float:
    """It rises from zero, since a young model agrees with itself by ignoring its source."""
    return ramp(stages.since_warmup, 2 * default_warmup(updates_per_epoch))


def default_fade(target_tokens: float) -> float:
    """A tiny corpus overfits once the swaps fade. A larger one underfits unless they do."""
    return min(max((target_tokens - FADE_BEGINS) / (FADE_IS_WHOLE - FADE_BEGINS), 0.0), 1.0)


def share_matched(stages: Stages, progress: Progress, cfg: Any, updates_per_epoch: int) -> float:
    """Of this run's updates of matching. With no budget it stays at zero."""
    left = max(min(updates_left(progress, cfg, updates_per_epoch).values()), 1)
    # Fine-tuning restarts fairseq's count, though not ours.
    done = min(stages.since_warmup, progress.update)
    return done / (done + left)


def updates_left(progress: Progress, cfg: Any, updates_per_epoch: int) -> dict[str, float]:
    """Under each flag that ends training. The present epoch counts as a whole one."""
    epochs_left = (cfg.max_epoch or math.inf) - progress.epoch + 1
    return {
        f"--max-update {cfg.max_update}": (cfg.max_update or math.inf) - progress.update,
        f"--max-epoch {cfg.max_epoch}": epochs_left * updates_per_epoch,
    }


def default_warmup(updates_per_epoch: int) -> int:
    return min(max(WARMUP_EPOCHS * updates_per_epoch, SHORTEST_WARMUP), LONGEST_WARMUP)


def announce(
    stages: Stages, progress: Progress, cfg: Any, updates_per_epoch: int, fine_tuning: bool
) -> None:
    """Says when matching will begin, and warns if training may end before then."""
    wait = stages.warmup - stages.updates
    logger.info(f"the augmenters warm up for {wait} updates, while the model trains by MLE")
    advice = "Train for longer, or lower --dm-augmenter-warmup."
    budgets = updates_left(progress, cfg, updates_per_epoch)
    flag = min(budgets, key=budgets.__getitem__)
    if budgets[flag] <= wait:
        logger.warning(
            f"{flag} ends training before matching starts, after a warm-up of {wait} updates: "
            f"this run will be maximum likelihood only. {advice}"
        )
        return
    between_validations = min(
        cfg.validate_interval_updates or math.inf, cfg.validate_interval * updates_per_epoch
    )
    if fine_tuning and cfg.patience > 0 and (cfg.patience + 1) * between_validations <= wait:
        logger.warning(
            f"--patience {cfg.patience} may end training before matching starts, after a warm-up "
            f"of {wait} updates, because a trained model has little to gain from it. {advice}"
        )
