"""The `distribution_matching` criterion. `training_loss` is one step of the method.

A batch reaches it through `engine/base.py`. `sides.py` draws the paraphrases and trains the
augmenters, `estimator.py` has the losses, and `engine/grid.py` runs the model.
"""

import logging
import math
from dataclasses import replace
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from fairseq import utils
from fairseq.criterions import register_criterion
from torch import Tensor, nn

from fairseq_s2sdm.augmenters.base import AUGMENTERS
from fairseq_s2sdm.augmenters.storage import FORMAT_VERSION, VERSION_KEY, fits, holds_augmenters
from fairseq_s2sdm.engine.base import Log, TrainingCriterion, anchored
from fairseq_s2sdm.engine.batch import Batch
from fairseq_s2sdm.engine.corpus import Corpus
from fairseq_s2sdm.engine.dictionaries import SIDES
from fairseq_s2sdm.engine.distributed import private_randomness, rank, unwrapped
from fairseq_s2sdm.engine.flags import asked_for
from fairseq_s2sdm.engine.grid import full_precision
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.matching.estimator import (
    Draw,
    Outcome,
    effective_sample_size,
    log_marginal,
    score_pairs,
)
from fairseq_s2sdm.matching.flags import (
    DistributionMatchingConfig,
    as_flags,
    check_suits_data,
    left_to_defaults,
    pair_augmenter_names,
    settings_in_force,
)
from fairseq_s2sdm.matching.needs import unmet_needs
from fairseq_s2sdm.matching.sides import build_side
from fairseq_s2sdm.matching.stages import Stages

logger = logging.getLogger(__name__)

BITS = 1 / math.log(2)  # the unit of fairseq's own losses


@register_criterion("distribution_matching", dataclass=DistributionMatchingConfig)
class DistributionMatchingCriterion(TrainingCriterion):
    name = "distribution_matching"
    cfg: DistributionMatchingConfig
    unmet_needs = staticmethod(unmet_needs)
    averages: ClassVar = {
        "source_edit_rate": "source_editable",
        "target_edit_rate": "target_editable",
        "ess": "nsentences",
        "matching": "ntokens",
        "disagreement": "ntokens",
        "swapped": "ntokens",
        "made_up": "ntokens",
        "strength": "nsentences",
        "source_regulariser": "source_tokens",
        "source_fidelity": "nsentences",
        "target_fidelity": "nsentences",
    }

    def __init__(self, cfg: DistributionMatchingConfig, task: Any) -> None:
        images = task.source_dictionary is None
        self.left_open, asked = left_to_defaults(cfg), asked_for(cfg, DistributionMatchingConfig)
        for name, value in settings_in_force(cfg, images=images).items():
            setattr(cfg, name, value)
        super().__init__(cfg, task)
        self.asked = asked  # by the user, and not by a preset or the defaults
        check_suits_data(cfg, images=images)
        # None of these is a module, so fairseq neither optimises them nor casts them to fp16.
        self.pair_augmenters = [AUGMENTERS[name](cfg) for name in pair_augmenter_names(cfg)]
        self.build_sides()
        self.stages = Stages(cfg, self.progress)
        self.held_batches: list[Batch] = []  # for the augmenters' half of an alternating update
        self.anchor = nn.Parameter(torch.zeros(1))  # fairseq saves no criterion without one

    def build_sides(self) -> None:
        self.sides = self.source, self.target = [build_side(n, self.cfg, self.task) for n in SIDES]
        self.learning_sides = [side for side in self.sides if side.learns]

    def begin_training(self, model: Any) -> None:
        corpus = Corpus(self.task, model, self.cfg)
        with private_randomness(corpus.device, self.cfg.seed, "fit"):  # the same on every rank
            for part in (*self.pair_augmenters, *self.sides):
                part.fit(corpus)
        pretraining = any(side.pretrains for side in self.sides)
        self.stages.plan(corpus, pretraining=pretraining)
        idle = self.idle.keys() & asked_for(self.cfg, DistributionMatchingConfig)
        logger.info(f"settings in force: {as_flags(self.cfg, leaving=idle)}")

    def forward(
        self, model: Any, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, Log]:
        if not model.training:
            return self.cross_entropy(model, sample, reduce)
        self.begin_epoch(model)
        if self.stages.ends_warmup():
            for side in self.sides:
                side.begin_matching()
        if self.stages.matching:
            self.stages.cut_dropout(unwrapped(model))
            loss, sample_size, log = super().forward(model, sample)  # calls `training_loss`
        else:
            self.pretrain(Batch.from_sample(sample, self.task))
            loss, sample_size, log = self.cross_entropy(model, sample)
        return anchored(loss, self.anchor), sample_size, log

    def training_loss(self, model: Any, batch: Batch) -> tuple[Tensor, Log]:
        batch, device = replace(batch, strength=self.stages.strength), batch.target.device
        learning = self.teaches and self.cfg.dm_schedule == "joint"
        with self.randomness(device), full_precision(device):
            for augment in self.pair_augmenters:
                batch = augment(batch)
            sources, targets = self.draw(batch, learning)
        outcome = score_pairs(model, batch, sources, targets, self.cfg, self.stages.agreement)
        if learning:
            with full_precision(device):
                self.source.learn(outcome)
                self.target.learn(outcome)
        elif self.teaches and self.learning_sides:
            self.held_batches.append(batch)
        return outcome.loss, figures_of(outcome)

    def draw(self, batch: Batch, learning: bool) -> tuple[Draw, Draw]:
        sources, targets = self.source.draw(batch, learning), self.target.draw(batch, learning)
        if batch.candidates is not None:
            sources = replace(sources, tokens=with_candidates(batch, sources.tokens))
        return sources, targets

    @property
    def teaches(self) -> bool:
        real = torch.is_grad_enabled() and not self.progress.dummy_batch
        return real and self.stages.augmenters_turn

    def pretrain(self, batch: Batch) -> None:
        if self.teaches:
            with self.randomness(batch.target.device), full_precision(batch.target.device):
                for side in self.sides:
                    side.pretrain(batch)

    def end_update(self, model: Any) -> None:
        if self.held_batches:
            self.alternate(unwrapped(model))
        if self.stages.augmenters_turn:
            for side in self.sides:
                side.end_update(self.stages.matching)
        self.stages.updates += 1

    def abandon_update(self) -> None:
        self.held_batches.clear()
        for side in self.sides:
            side.abandon_update()

    def alternate(self, model: Any) -> None:
        """The augmenters' half of Algorithm 1: fresh samples, scored by the updated model."""
        key = (self.cfg.seed, self.progress.update, "alternate", rank())
        with utils.model_eval(model), private_randomness(self.held_batches[0].target.device, *key):
            for batch in self.held_batches:
                sources, targets = self.draw(batch, learning=True)
                with torch.set_grad_enabled(self.source.pathwise):
                    outcome = score_pairs(model, batch, sources, targets, self.cfg)
                self.source.learn(outcome)
                self.target.learn(outcome)
                if self.source.pathwise:  # it leaves the model's own gradients as they are
                    (batch.loss_scale * outcome.loss).backward(inputs=[sources.tokens])
        self.held_batches.clear()

    def paraphrase(self, side: str, reference: Tensor) -> Tensor:
        """One paraphrase of each row of (batch, time), for the log."""
        return getattr(self, side).augmenter.to(reference.device).sample(reference, 1).tokens[:, 0]

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        sides = {side.name: side.state_dict() for side in self.sides}
        return {VERSION_KEY: FORMAT_VERSION, **self.stages.state_dict(), **sides}

    def load_state_dict(self, state_dict: dict[str, Any] | None, strict: bool = True) -> None:
        """A checkpoint without augmenters that fit gives its model alone."""
        self.stages.fine_tuning = True
        try:
            if state_dict is None or not holds_augmenters(state_dict):
                return
        except UserError as error:
            # fairseq would answer any Exception here with advice about architectures.
            raise SystemExit(str(error)) from None
        self.take_over_kinds(state_dict)
        for side in self.learning_sides:
            if not fits(state_dict[side.name], side.augmenter):
                logger.warning(
                    f"the checkpoint's {side.name} augmenter is of another kind, width or "
                    "dictionary, so the augmenters start afresh"
                )
                return
        for side in self.learning_sides:
            side.load_state_dict(state_dict[side.name])
        self.stages.load_state_dict(state_dict)
        self.stages.fine_tuning = False
        if self.stages.matching:
            logger.info("the checkpoint's augmenters have warmed up already, so matching goes on")

    def take_over_kinds(self, state: dict[str, Any]) -> None:
        """A checkpoint's trained augmenter is not thrown away for a default of another kind."""
        for side in list(self.sides):
            saved, flag = state[side.name], f"dm_{side.name}_augmenter"
            kind = saved["settings"]["kind"]
            trained = "optimiser" in saved and kind in AUGMENTERS
            same_input = saved["dictionary"] == side.augmenter.identify_input()
            if (
                flag in self.left_open
                and trained
                and same_input
                and kind != getattr(self.cfg, flag)
            ):
                logger.info(f"the {side.name} augmenter stays {kind}, as in the checkpoint")
                setattr(self.cfg, flag, kind)
                if (rate := f"dm_{side.name}_edit_rate") in self.left_open:
                    setattr(self.cfg, rate, saved["settings"]["edit_rate"])
                self.build_sides()


def with_candidates(batch: Batch, drawn: Tensor) -> Tensor:
    """A back-translated target has several sources already. They take the place of the `drawn`
    ones, (batch, sources, time), unless a pair augmenter has changed the pair."""
    assert batch.candidates is not None
    in_turn = torch.arange(drawn.size(1), device=drawn.device) % batch.candidates.size(1)
    parts = batch.candidates[:, in_turn], batch.source, drawn
    width = max(part.size(-1) for part in parts)
    candidates, source, drawn = (F.pad(p, (0, width - p.size(-1)), value=batch.pad) for p in parts)
    differs = candidates.ne(source.unsqueeze(1)).any(dim=2)  # (batch, sources)
    used = differs.any(dim=1) & ~differs[:, 0]
    return torch.where(used.view(-1, 1, 1), candidates, drawn)


def figures_of(outcome: Outcome) -> Log:
    """For the log. Every figure is a sum, so that ranks can add them up."""
    marginal, found = log_marginal(outcome.pair_scores), outcome.figures
    source, target = outcome.source, outcome.target
    figures: Log = {
        **summed_means(
            nll_loss=-marginal,
            ess=effective_sample_size(outcome.powers * outcome.pair_scores),
            matching=BITS * (target.penalty - marginal),
            target_fidelity=target.fidelity,
        ),
        **summed_means(source_regulariser=BITS * source.penalty, source_fidelity=source.fidelity),
        "strength": outcome.batch.strength * len(marginal),
        "disagreement": BITS * found["disagreement"],
        "swapped": outcome.batch.swapped,
        "made_up": outcome.batch.made_up,
        "source_tokens": source.lengths.sum(),
        **{name: found[name] for name in ("n_correct", "total") if name in found},
    }
    for side, draw in (("source", source), ("target", target)):
        figures[f"{side}_edit_rate"] = draw.paraphrases.edits.sum()
        figures[f"{side}_editable"] = draw.editable
    return figures


def summed_means(**figures: Tensor) -> Log:
    """From (batch, samples) each. They are stacked so that a GPU launches fewer kernels."""
    sums = torch.stack(list(figures.values())).mean(dim=2).sum(dim=1)
    return dict(zip(figures, sums, strict=True))
