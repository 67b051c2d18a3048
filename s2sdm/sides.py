"""One side of the pair: it draws from its augmenter, and trains it by the gradient that suits it.

Gradients gather over the batches of an update, and `end_update` steps. `SIDE_CLASSES` says
which class an augmenter gets.
"""

import copy
import math
from collections import Counter
from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from s2sdm import estimator
from s2sdm.augmenters.base import (
    AUGMENTERS,
    Augmenter,
    AugmenterSettings,
    FeatureAugmenter,
    LearntAugmenter,
    Paraphrases,
    build_augmenter,
    build_feature_augmenter,
)
from s2sdm.augmenters.lexical import LexicalAugmenter
from s2sdm.augmenters.storage import describe
from s2sdm.batch import Batch
from s2sdm.corpus import Corpus
from s2sdm.distributed import private_randomness, sum_over_ranks
from s2sdm.estimator import Draw, Outcome
from s2sdm.optimiser import AugmenterOptimiser, HealthWatch
from s2sdm.protocols import Vocabulary
from s2sdm.settings import Settings

TALLIES = ("tokens", "edits", "editable", "cost", "costed_tokens")
BASELINE_MEMORY = 0.9
MULTIPLIER_GAIN = 0.05
LARGEST_EXCESS = 4.0
SAMPLED_GRADIENT_LR = 0.1  # a score-function gradient is far noisier than an exact one
# How far one edit lowers a sentence's fidelity times its length. For BLEU it spoils 1 to 4 n-grams.
FIDELITY_PER_EDIT = {"bleu": 2.5, "edit": 1.0}


class Side:
    """The interface, and all that an augmenter needs if it learns nothing."""

    learns: ClassVar[bool] = False
    pretrains: ClassVar[bool] = False
    pathwise: ClassVar[bool] = False  # it learns during the model's backward pass

    def __init__(self, name: str, augmenter: Any, settings: Settings) -> None:
        self.name, self.augmenter, self.settings = name, augmenter, settings
        self.samples: int = getattr(settings, f"{name}_samples")  # `Matcher.draw` may lower it

    def fit(self, corpus: Corpus) -> None:
        self.augmenter.fit(corpus, self.name)

    def draw(self, batch: Batch, learning: bool = False) -> Draw:
        """`learning` says that `learn` will be called with the outcome."""
        reference = getattr(batch, self.name)
        return self.described(reference, self.augmenter.sample(reference, self.samples))

    def described(self, reference: Tensor, drawn: Paraphrases) -> Draw:
        measures = self.augmenter.measure(reference, drawn, self.settings.fidelity)
        return Draw(reference, drawn, drawn.tokens.detach(), drawn.log_prob.detach(), *measures)

    def pretrain(self, batch: Batch) -> None:
        """Takes the place of `draw` and `learn` during the warm-up."""

    def begin_matching(self) -> None:
        """Called when the warm-up ends."""

    def learn(self, outcome: Outcome) -> None:
        """Adds to the augmenter's gradient, before the model's backward pass."""

    def end_update(self, matching: bool) -> None:
        """Called after the model's step."""

    def abandon_update(self) -> None:
        """Called instead when the host throws the update away."""

    def state_dict(self) -> dict[str, Any]:
        return describe(self.augmenter)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Called only if the augmenter learns, and the state is that of one like it."""


class LearningSide(Side):
    learns = True

    def __init__(self, name: str, augmenter: Any, settings: Settings) -> None:
        super().__init__(name, augmenter, settings)
        self.optimiser = AugmenterOptimiser(augmenter)
        self.tally: Any = Counter()  # of `TALLIES`, over this rank's batches of the update

    def fit(self, corpus: Corpus) -> None:
        super().fit(corpus)
        self.optimiser.restore(self.optimiser.state_dict()["state"])

    def take_tallies(self) -> list[float]:
        like = self.optimiser.weights[0]
        sums = torch.stack([torch.as_tensor(self.tally[name]).to(like) for name in TALLIES])
        self.tally.clear()
        sum_over_ranks([sums])
        return sums.tolist()

    def abandon_update(self) -> None:
        self.tally.clear()
        self.optimiser.zero_grad()

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "optimiser": self.optimiser.state_dict()["state"]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.augmenter.load_state_dict(state["weights"])
        self.optimiser.restore(state["optimiser"])


class PathwiseSource(LearningSide):
    """Noise on features learns by the model's own gradient and by its entropy. It starts even, and
    so needs no pre-training."""

    pathwise = True

    def draw(self, batch: Batch, learning: bool = False) -> Draw:
        draw = super().draw(batch)
        draw.tokens.requires_grad_(learning)
        return draw

    def learn(self, outcome: Outcome) -> None:
        # The hook must not hold the outcome, which holds the tensor that holds the hook.
        drawn, loss_scale = outcome.source.paraphrases, outcome.batch.loss_scale
        weight = self.settings.source_regulariser_weight / self.samples

        def pass_on(gradient: Tensor) -> None:
            gradients = [gradient / loss_scale, torch.full_like(drawn.log_prob, weight)]
            torch.autograd.backward([drawn.tokens, drawn.log_prob], gradients)
            self.tally["tokens"] += len(gradient)

        outcome.source.tokens.register_hook(pass_on)

    def end_update(self, matching: bool) -> None:
        if matching:
            self.optimiser.update(self.settings.augmenter_lr, self.take_tallies()[0])


class LexicalSide(Side):
    """Its edit rate follows the batch's strength. On the target side it learns nothing."""

    augmenter: LexicalAugmenter

    def draw(self, batch: Batch, learning: bool = False) -> Draw:
        reference = getattr(batch, self.name)
        with torch.set_grad_enabled(learning and self.learns):
            drawn = self.augmenter.sample(reference, self.samples, batch.strength)
        draw = self.described(reference, drawn)
        return replace(draw, penalty=draw.penalty - drawn.prior_log_prob)


class LexicalSource(LexicalSide, LearningSide):
    """Moves towards the edits that keep the target likely, as far as the KL from its prior lets it.
    It learns by comparing a pair's sources, and so not from a lone one."""

    def learn(self, outcome: Outcome) -> None:
        if self.samples > 1:
            draw, credit = outcome.source, outcome.credit(self.settings.source_credit)
            cost = self.settings.source_regulariser_weight * draw.penalty
            estimator.augmenter_surrogate(draw.paraphrases.log_prob, cost, credit=credit).backward()

    def end_update(self, matching: bool) -> None:
        if matching and self.settings.source_samples > 1:
            self.optimiser.update(self.settings.augmenter_lr, tokens=1)  # Adam takes any scale


class TextSide(LearningSide):
    """What the learnt augmenters of text share: pre-training, and holding the edit rate."""

    pretrains = True
    augmenter: LearntAugmenter

    def __init__(self, name: str, augmenter: Any, settings: Settings) -> None:
        super().__init__(name, augmenter, settings)
        # λ, per token. It starts at about the price of an edit that holds the rate.
        price = 0.0 if augmenter.meets_rate_exactly else self.edit_price()
        self.multiplier = price / FIDELITY_PER_EDIT[settings.fidelity]
        self.baseline: float | None = None  # the recent cost per token
        self.health = HealthWatch(name, augmenter)

    def edit_price(self) -> float:
        return -math.log(self.augmenter.settings.edit_rate)

    def draw(self, batch: Batch, learning: bool = False) -> Draw:
        reference = getattr(batch, self.name)
        sample = self.augmenter.sample_to_learn if learning else self.augmenter.sample
        return self.described(reference, sample(reference, self.samples))

    def pretrain(self, batch: Batch) -> None:
        reference = getattr(batch, self.name)
        self.augmenter.pretraining_loss(reference).backward()
        self.tally["tokens"] += reference.ne(batch.pad).sum()
        if not self.augmenter.meets_rate_exactly:
            self.tally["edits"] += self.augmenter.sample(reference, 1).edits.sum()
            self.tally["editable"] += self.augmenter.editable(reference).sum()

    def begin_matching(self) -> None:
        self.optimiser.state.clear()  # its moments belong to another objective

    def follow_score_function(self, draw: Draw, cost: Tensor, credit: Tensor | float = 0.0) -> None:
        """cost, credit: as `augmenter_surrogate` takes them, but without the fidelity term."""
        cost = cost - self.multiplier * draw.lengths * draw.fidelity
        net_cost, tokens = (cost - credit).sum(), draw.lengths.sum() * self.samples
        baseline = (net_cost / tokens if self.baseline is None else self.baseline) * draw.lengths
        if not (log_prob := draw.paraphrases.log_prob).requires_grad:
            log_prob = self.augmenter.log_prob(draw.reference, draw.paraphrases.tokens)
        estimator.augmenter_surrogate(log_prob, cost, credit=credit, baseline=baseline).backward()
        self.tally.update(tokens=draw.lengths.sum(), cost=net_cost, costed_tokens=tokens)
        self.tally.update(edits=draw.paraphrases.edits.sum(), editable=draw.editable)
        self.health.observe(draw)

    def end_update(self, matching: bool) -> None:
        tokens, edits, editable, cost, costed_tokens = self.take_tallies()
        lr = self.settings.augmenter_lr * (SAMPLED_GRADIENT_LR if costed_tokens else 1)
        stepped = self.optimiser.update(lr, tokens)
        if matching:
            self.health.end_update(stepped)
        if costed_tokens and math.isfinite(latest := cost / costed_tokens):
            earlier = latest if self.baseline is None else self.baseline
            self.baseline = BASELINE_MEMORY * earlier + (1 - BASELINE_MEMORY) * latest
        if editable and not self.augmenter.meets_rate_exactly:
            rate = self.augmenter.settings.edit_rate
            # Linear in the observed rate, so that small batches leave no bias.
            excess = (edits / editable - rate) / max(rate * (1 - rate), 0.01)
            excess = min(max(excess, -LARGEST_EXCESS), LARGEST_EXCESS)
            self.augmenter.steer(excess)
            if matching:
                self.multiplier = max(0.0, self.multiplier + MULTIPLIER_GAIN * excess)

    def state_dict(self) -> dict[str, Any]:
        own = {"prior": None, "multiplier": self.multiplier, "baseline": self.baseline}
        return super().state_dict() | own

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.multiplier, self.baseline = state["multiplier"], state["baseline"]


class ScoreFunctionSource(TextSide):
    """Its regulariser is the KL from its prior, the pre-trained augmenter, or else its entropy."""

    def __init__(self, name: str, augmenter: Any, settings: Settings) -> None:
        keeps_prior = settings.source_regulariser == "prior"
        self.prior = copy.deepcopy(augmenter).requires_grad_(False) if keeps_prior else None
        super().__init__(name, augmenter, settings)

    def edit_price(self) -> float:
        entropy = super().edit_price() + math.log(len(self.augmenter.dictionary))
        return self.settings.source_regulariser_weight * entropy if self.prior is None else 0.0

    def fit(self, corpus: Corpus) -> None:
        super().fit(corpus)
        if self.prior is not None:
            self.prior.fit(corpus, self.name)

    def begin_matching(self) -> None:
        super().begin_matching()
        if self.prior is not None:
            self.prior.load_state_dict(self.augmenter.state_dict())

    def draw(self, batch: Batch, learning: bool = False) -> Draw:
        draw = super().draw(batch, learning)
        if self.prior is None:
            return draw
        return replace(draw, penalty=draw.penalty - self.prior.log_prob(batch.source, draw.tokens))

    def learn(self, outcome: Outcome) -> None:
        cost = self.settings.source_regulariser_weight * outcome.source.penalty
        self.follow_score_function(
            outcome.source, cost, outcome.credit(self.settings.source_credit)
        )

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"prior": self.prior and self.prior.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if self.prior is not None:
            self.prior.load_state_dict(state["prior"] or state["weights"])


class ScoreFunctionTarget(TextSide):
    def learn(self, outcome: Outcome) -> None:
        cost = outcome.target.penalty - outcome.marginal
        self.follow_score_function(outcome.target, cost)


class SoftLabelTarget(TextSide):
    """Its positions are independent, so the model and the augmenter both learn token by token."""

    def draw(self, batch: Batch, learning: bool = False) -> Draw:
        draw = super().draw(batch)
        references = batch.target.repeat_interleave(self.samples, dim=0)
        sampled = draw.tokens.flatten(0, 1)
        with torch.set_grad_enabled(learning):
            labels = self.augmenter.soft_labels(references, sampled, batch.scored(sampled))
        return replace(draw, soft_labels=labels)

    def learn(self, outcome: Outcome) -> None:
        labels, found = outcome.target.soft_labels, outcome.figures
        assert labels is not None
        estimator.soft_divergence(labels, found["kept"], found["at_edits"]).backward()
        self.tally["tokens"] += len(labels.reference)
        self.health.observe(outcome.target)


# By an augmenter's `gradient`, and then by its side.
SIDE_CLASSES: dict[str, dict[str, type[Side]]] = {
    "none": {"source": Side, "target": Side},
    "edits": {"source": LexicalSource, "target": LexicalSide},
    "pathwise": {"source": PathwiseSource},
    "score_function": {"source": ScoreFunctionSource, "target": ScoreFunctionTarget},
    "soft_labels": {"source": ScoreFunctionSource, "target": SoftLabelTarget},
}


def pretrains(name: str, kind: str) -> bool:
    """Whether that side's augmenter would. An unknown kind is for the criterion to refuse."""
    gradient = getattr(AUGMENTERS.get(kind), "gradient", "none")
    return SIDE_CLASSES[gradient].get(name, Side).pretrains


def build_side(name: str, settings: Settings, reads: Vocabulary | int) -> Side:
    """`reads` is the side's vocabulary, or the width of an image's features."""
    own = AugmenterSettings(
        kind=getattr(settings, f"{name}_augmenter"),
        edit_rate=getattr(settings, f"{name}_edit_rate"),
        width=settings.augmenter_width,
        protected_prefix=getattr(settings, f"{name}_prefix"),
        synonyms=settings.synonyms,
    )
    augmenter: Augmenter | FeatureAugmenter
    with private_randomness(torch.device("cpu"), settings.seed, name):  # the same on every rank
        if isinstance(reads, int):
            augmenter = build_feature_augmenter(reads, own)
        else:
            augmenter = build_augmenter(reads, own)
    return SIDE_CLASSES[augmenter.gradient][name](name, augmenter, settings)
