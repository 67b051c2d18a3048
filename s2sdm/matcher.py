"""Distribution matching, for any encoder-decoder in torch. `Matcher.step` is the method.

`sides.py` draws the paraphrases and trains the augmenters, `estimator.py` has the losses, and
`grid.py` runs the model. A host calls `fit` once. Then, with `progress` set for each batch:

    if matcher.is_matching(model):
        loss, figures = matcher.step(model, batch)
    else:
        matcher.pretrain(batch)  # and the model learns by the host's own loss

It calls `end_update` after each step of the model's optimiser.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from s2sdm.augmenters.base import AUGMENTERS, check_suits_data, pair_augmenter_names
from s2sdm.augmenters.storage import FORMAT_VERSION, VERSION_KEY, fits
from s2sdm.batch import Batch
from s2sdm.corpus import Corpus
from s2sdm.distributed import batch_randomness, private_randomness, rank
from s2sdm.estimator import Draw, Outcome, score_pairs
from s2sdm.figures import Log, figures_of
from s2sdm.grid import full_precision
from s2sdm.protocols import Model, Progress, Vocabulary
from s2sdm.settings import Settings
from s2sdm.sides import Side, build_side
from s2sdm.stages import Stages

logger = logging.getLogger(__name__)


class Augmented(NamedTuple):
    batch: Batch  # after the pair augmenters
    sources: Draw
    targets: Draw


class Matcher:
    """It is no module, so that a host neither optimises its augmenters nor casts them to fp16."""

    def __init__(
        self, settings: Settings, source: Vocabulary | int, target: Vocabulary, progress: Progress
    ) -> None:
        """For images, `source` is the width of a region's features."""
        check_suits_data(settings, images=isinstance(source, int))
        self.settings, self.progress = settings, progress
        self.pair_augmenters = [AUGMENTERS[n](settings) for n in pair_augmenter_names(settings)]
        self.source = build_side("source", settings, source)
        self.target = build_side("target", settings, target)
        self.sides = self.source, self.target
        self.learning_sides = [side for side in self.sides if side.learns]
        self.stages = Stages(settings, progress)
        self.held_batches: list[Batch] = []  # for the augmenters' half of an alternating update

    def fit(self, corpus: Corpus) -> None:
        with private_randomness(corpus.device, self.settings.seed, "fit"):  # alike on every rank
            for part in (*self.pair_augmenters, *self.sides):
                part.fit(corpus)
        self.stages.plan(corpus, pretraining=any(side.pretrains for side in self.sides))

    def step(self, model: Model, batch: Batch) -> tuple[Tensor, Log]:
        """The model's loss, summed over the batch, and figures for the log."""
        learning = self.teaches and self.settings.schedule == "joint"
        augmented = self.augment(batch, learning)
        outcome = self.loss(model, augmented)
        if learning:
            self.learn(outcome)
        elif self.teaches and any(side.learns for side in self.sides_in_turn):
            self.held_batches.append(augmented.batch)
        return outcome.loss, figures_of(outcome, all_sources=self.stages.draws_all_sources)

    def augment(self, batch: Batch, learning: bool = False) -> Augmented:
        """All the step's draws and its work on the host. It does not need the model."""
        batch = replace(batch, strength=self.stages.strength)
        with self.drawing(batch.target.device):
            for edit in self.pair_augmenters:  # by default, swaps and made-up words
                batch = edit(batch)
            return self.draw(batch, learning)

    def draw(self, batch: Batch, learning: bool) -> Augmented:
        all_sources = self.stages.draws_all_sources
        self.source.samples = self.settings.source_samples if all_sources else 1
        sources = self.source.draw(batch, learning and all_sources)
        targets = self.target.draw(batch, learning)
        if batch.candidates is not None:
            sources = replace(sources, tokens=batch.with_candidates(sources.tokens))
        return Augmented(batch, sources, targets)

    def loss(self, model: Model, augmented: Augmented) -> Outcome:
        """It calls no augmenter, and changes nothing here."""
        return score_pairs(model, *augmented, self.settings, self.stages.agreement)

    def learn(self, outcome: Outcome) -> None:
        """Adds to the augmenters' gradients."""
        with full_precision(outcome.loss.device):
            for side in self.sides_in_turn:
                side.learn(outcome)

    def end_update(self, model: Model) -> None:
        if self.held_batches:
            self.alternate(model)
        if self.stages.augmenters_turn:
            for side in self.sides_in_turn:
                side.end_update(self.stages.matching)
        self.stages.updates += 1

    def abandon_update(self) -> None:
        """In place of `end_update`, when the host throws the update's gradients away."""
        self.held_batches.clear()
        for side in self.sides:
            side.abandon_update()

    def is_matching(self, model: Model) -> bool:
        """Asked before each batch. It ends the warm-up when that is due."""
        if self.stages.ends_warmup():
            for side in self.sides:
                side.begin_matching()
        if self.stages.matching:
            self.stages.cut_dropout(model)
        return self.stages.matching

    def pretrain(self, batch: Batch) -> None:
        if self.teaches:
            with self.drawing(batch.target.device):
                for side in self.sides:
                    side.pretrain(batch)

    @contextmanager
    def drawing(self, device: torch.device) -> Iterator[None]:
        with batch_randomness(device, self.settings.seed, self.progress), full_precision(device):
            yield

    @property
    def teaches(self) -> bool:
        """Whether the augmenters learn from the present batch."""
        real = torch.is_grad_enabled() and not self.progress.dummy_batch
        return real and self.stages.augmenters_turn

    @property
    def sides_in_turn(self) -> tuple[Side, ...]:
        """The source augmenter learns only from the updates that draw all its samples."""
        return self.sides if self.stages.draws_all_sources else (self.target,)

    def alternate(self, model: Model) -> None:
        """The augmenters' half of Algorithm 1: fresh samples, scored by the updated model."""
        key = (self.settings.seed, self.progress.update, "alternate", rank())
        was_training, device = model.network.training, self.held_batches[0].target.device
        pathwise = self.source.pathwise and self.source in self.sides_in_turn
        model.network.eval()
        with private_randomness(device, *key):
            for batch in self.held_batches:
                with full_precision(device):
                    augmented = self.draw(batch, learning=True)
                with torch.set_grad_enabled(pathwise):
                    outcome = score_pairs(model, *augmented, self.settings)
                self.learn(outcome)
                if pathwise:  # it leaves the model's own gradients as they are
                    (batch.loss_scale * outcome.loss).backward(inputs=[outcome.source.tokens])
        model.network.train(was_training)
        self.held_batches.clear()

    def state_dict(self) -> dict[str, Any]:
        sides = {side.name: side.state_dict() for side in self.sides}
        return {VERSION_KEY: FORMAT_VERSION, **self.stages.state_dict(), **sides}

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """Before `fit`. Returns whether the augmenters suit these, and so were taken over."""
        for side in self.learning_sides:
            if not fits(state[side.name], side.augmenter):
                logger.warning(
                    f"the checkpoint's {side.name} augmenter is of another kind, width or "
                    "dictionary, so the augmenters start afresh"
                )
                return False
        for side in self.learning_sides:
            side.load_state_dict(state[side.name])
        self.stages.load_state_dict(state)
        if self.stages.matching:
            logger.info("the checkpoint's augmenters have warmed up already, so matching goes on")
        return True
