"""A side of the pair whose augmenter trains."""

import copy
import math
from collections import Counter
from typing import Any

import torch
from torch import Tensor

from fairseq_s2sdm.augmenters.base import LearntAugmenter
from fairseq_s2sdm.engine.distributed import sum_over_ranks
from fairseq_s2sdm.matching.augmenter_optimiser import AugmenterOptimiser
from fairseq_s2sdm.matching.health import HealthWatch
from fairseq_s2sdm.matching.side import Draw, Side

TALLIES = ("tokens", "edits", "editable", "cost", "costed_tokens")
BASELINE_MEMORY = 0.9
MULTIPLIER_GAIN = 0.05
LARGEST_EXCESS = 4.0
SAMPLED_GRADIENT_LR = 0.1  # a score-function gradient is far noisier than an exact one


class LearningSide(Side):
    """Gradients gather over an update, and `end_update` steps."""

    augmenter: LearntAugmenter

    def __init__(
        self,
        augmenter: LearntAugmenter,
        samples: int,
        fidelity: str,
        *,
        name: str,
        lr: float,
        multiplier: float,
        keeps_prior: bool,
    ) -> None:
        super().__init__(augmenter, samples, fidelity)
        self.lr, self.optimiser = lr, AugmenterOptimiser(augmenter)
        self.prior = copy.deepcopy(augmenter).requires_grad_(False) if keeps_prior else None
        self.multiplier = 0.0 if augmenter.meets_rate_exactly else multiplier  # λ, per token
        self.baseline: float | None = None  # the recent cost per token
        self.tally: Any = Counter()
        self.health = HealthWatch(name, augmenter)

    def place(self, device: torch.device, token_counts: Tensor | None, max_length: int) -> None:
        super().place(device, token_counts, max_length)
        self.optimiser.load_state_dict(self.optimiser.state_dict())  # moves it to the device
        if self.prior is not None:
            self.prior.to(device).max_length = max_length
            self.prior.restrict_to(self.augmenter.token_counts)

    def pretrain(self, reference: Tensor) -> None:
        self.learn(self.augmenter.pretraining_loss(reference), reference.ne(self.augmenter.pad))
        if not self.augmenter.meets_rate_exactly:
            self.tally["edits"] += self.augmenter.sample(reference, 1).edits.sum()
            self.tally["editable"] += self.augmenter.editable(reference).sum()

    def begin_matching(self) -> None:
        self.optimiser.state.clear()  # its moments belong to another objective
        if self.prior is not None:
            self.prior.load_state_dict(self.augmenter.state_dict())

    def learn(self, loss: Tensor, tokens: Tensor) -> None:
        loss.backward()
        self.tally["tokens"] += tokens.sum()

    def learn_from_samples(self, draw: Draw, cost: Tensor, credit: Tensor | float = 0.0) -> None:
        """cost, credit: as `augmenter_surrogate` takes them, but without the fidelity term."""
        cost = cost - self.multiplier * draw.lengths * draw.fidelity
        net_cost, tokens = (cost - credit).sum(), draw.lengths.sum() * self.samples
        per_token = net_cost / tokens if self.baseline is None else self.baseline
        surrogate = self.augmenter.surrogate(
            draw.reference, draw.paraphrases, cost, credit=credit, baseline=per_token * draw.lengths
        )
        self.learn(surrogate, draw.lengths)
        edits = draw.paraphrases.edits.sum()
        self.tally.update(edits=edits, editable=draw.editable, cost=net_cost, costed_tokens=tokens)

    def abandon_update(self) -> None:
        self.tally.clear()
        self.optimiser.zero_grad()

    def end_update(self, matching: bool) -> None:
        like = self.augmenter.token_counts
        sums = torch.stack([torch.as_tensor(self.tally[name]).to(like) for name in TALLIES])
        self.tally.clear()
        sum_over_ranks([sums])
        tokens, edits, editable, cost, costed_tokens = sums.tolist()

        lr = self.lr * (SAMPLED_GRADIENT_LR if costed_tokens else 1)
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
        return {
            **super().state_dict(),
            "prior": None if self.prior is None else self.prior.state_dict(),
            "optimiser": self.optimiser.state_dict()["state"],
            "multiplier": self.multiplier,
            "baseline": self.baseline,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.augmenter.load_state_dict(state["weights"])
        if self.prior is not None:
            self.prior.load_state_dict(state["prior"] or state["weights"])
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": state["optimiser"]})
        self.multiplier, self.baseline = state["multiplier"], state["baseline"]
