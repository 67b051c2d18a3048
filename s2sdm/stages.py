"""When the warm-up ends, and how strong matching is at each update."""

import logging
from collections.abc import Iterator
from typing import Any

from torch import nn

from s2sdm.corpus import Corpus
from s2sdm.protocols import Model, Progress
from s2sdm.settings import LEAST_DROPOUT, Settings

logger = logging.getLogger(__name__)

WARMUP_EPOCHS, SHORTEST_WARMUP, LONGEST_WARMUP = 5, 100, 4000
PASSES_TO_FULL_STRENGTH = 10
MOST_STRENGTH = 0.8  # so that every batch keeps some real pairs
STORED = ("updates", "matching", "pairs", "new_corpus_at")


def default_warmup(updates_per_epoch: int) -> int:
    return min(max(WARMUP_EPOCHS * updates_per_epoch, SHORTEST_WARMUP), LONGEST_WARMUP)


class Stages:
    """The warm-up and the agreement go by its own count of updates, which fine-tuning keeps."""

    def __init__(self, settings: Settings, progress: Progress) -> None:
        self.settings, self.progress = settings, progress
        self.updates, self.matching = 0, False
        self.pairs: int | None = None  # by which a checkpoint's corpus is told from another
        self.new_corpus_at: int | None = None
        self.updates_per_epoch, self.epochs_per_pass = 1, 1
        self.warmup, self.dropout_is_cut = settings.augmenter_warmup or 0, False

    def state_dict(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in STORED}
        return {name: value for name, value in state.items() if value is not None}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in STORED:
            setattr(self, name, state.get(name))

    def plan(self, corpus: Corpus, *, pretraining: bool) -> None:
        if self.pairs not in (None, len(corpus)):
            self.new_corpus_at = self.updates
        self.pairs, self.epochs_per_pass = len(corpus), corpus.epochs_per_pass
        self.updates_per_epoch = corpus.updates_per_epoch
        if self.settings.augmenter_warmup is None and pretraining:
            self.warmup = default_warmup(self.updates_per_epoch)

    def ends_warmup(self) -> bool:
        """Asked before each batch. It is true for the first batch of matching alone."""
        if self.matching:
            return False
        self.matching = self.updates >= self.warmup
        if self.matching:
            logger.info(f"matching begins after {self.updates} updates of warm-up")
        return self.matching

    def cut_dropout(self, model: Model) -> None:
        """Once, as matching begins or resumes. Noise that suits MLE is too much beside it."""
        if self.dropout_is_cut:
            return
        self.dropout_is_cut, settings = True, self.settings
        changes = {("label smoothing", settings.label_smoothing, settings.lowered_smoothing)}
        for module, name in model.dropout_rates():
            rate = getattr(module, name)
            setattr(module, name, lower := settings.cut(rate, LEAST_DROPOUT))
            changes.add(("dropout", rate, lower))
        for what, before, after in sorted(changes):
            if after < before:
                logger.info(
                    f"matching lowers {what} from {before:g} to {after:g}, since it adds noise of "
                    "its own. --dm-dropout-cut 0 keeps it"
                )

    @property
    def since_warmup(self) -> int:
        return max(self.updates - self.warmup, 0)

    @property
    def augmenters_turn(self) -> bool:
        """Whether they learn in this update, as they do in each of the warm-up."""
        place = self.updates - self.warmup  # negative, if that has since grown
        return not self.matching or place % self.settings.augmenter_interval == 0

    @property
    def draws_all_sources(self) -> bool:
        """Whether this update draws N sources, as one in `sampling_interval` does. A second source
        nearly doubles an update's cost, and more updates earn as much."""
        always = self.settings.source_samples == 1 or not self.matching
        return always or (self.updates - self.warmup) % self.settings.sampling_interval == 0

    @property
    def strength(self) -> float:
        """Noise helps as far as the model could learn its pairs by heart. That grows with the
        times that it has seen them, and shrinks as the user's schedule lets it settle."""
        if self.settings.strength is not None:
            return self.settings.strength
        peak = self.progress.peak_lr
        pace = min(self.progress.lr / peak, 1) if peak else 1
        return min(self.passes / PASSES_TO_FULL_STRENGTH * pace, MOST_STRENGTH)

    @property
    def passes(self) -> float:
        """Over the present corpus. The host's count starts again in a fine-tuning, but not when a
        run goes on with other data."""
        updates = self.progress.update
        if self.new_corpus_at is not None:
            updates = min(updates, self.updates - self.new_corpus_at)
        return updates / (self.updates_per_epoch * self.epochs_per_pass)

    @property
    def agreement(self) -> float:
        """It rises from zero, since a young model agrees with itself by ignoring its source.
        The updates that have it make up for those with one source."""
        length = 2 * default_warmup(self.updates_per_epoch)
        weight = self.settings.agreement * self.settings.sampling_interval
        return weight * ramp(self.since_warmup, length)


def ramp(update: int, length: int) -> float:
    """Rises in a line from 0 to 1 over `length` updates."""
    return update / length if update < length else 1.0


def dropout_rates(network: nn.Module, *kinds: type) -> Iterator[tuple[nn.Module, str]]:
    """Of torch's dropout and other `kinds` like it. Layers of transformers keep plain numbers."""
    for module in network.modules():
        if isinstance(module, (nn.Dropout, *kinds)):
            yield module, "p"
        elif type(module).__module__.startswith("transformers."):
            for name in ("dropout", "activation_dropout"):
                if isinstance(getattr(module, name, None), float):
                    yield module, name
