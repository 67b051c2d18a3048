"""A source that is features, and not tokens."""

import dataclasses
from functools import partial
from typing import Any

import torch
from torch import Tensor

from fairseq_s2sdm.augmenters.base import AugmenterSettings, Paraphrases
from fairseq_s2sdm.augmenters.features import FeatureAugmenter
from fairseq_s2sdm.augmenters.storage import describe
from fairseq_s2sdm.engine.distributed import sum_over_ranks
from fairseq_s2sdm.matching.augmenter_optimiser import AugmenterOptimiser
from fairseq_s2sdm.matching.side import Draw


class FixedFeatures:
    """With no augmenter. In a `Draw`, an image counts as one token."""

    def __init__(self, samples: int) -> None:
        self.samples = samples

    def place(self, device: torch.device, token_counts: None, max_length: None) -> None:
        pass

    def paraphrases(self, reference: Tensor) -> Paraphrases:
        zeros = reference.new_zeros(len(reference), self.samples)
        return Paraphrases(reference.unsqueeze(1).expand(-1, self.samples, -1, -1), zeros, zeros)

    def draw(self, reference: Tensor) -> Draw:
        drawn = self.paraphrases(reference.float())
        ones = torch.ones_like(drawn.edits)
        return Draw(reference, drawn, (1 - drawn.edits).clamp_min(0), ones[:, :1], ones.sum())

    def state_dict(self) -> dict[str, Any]:
        return {"settings": dataclasses.asdict(AugmenterSettings("none", 0.0))}


class NoisyFeatures(FixedFeatures):
    """Its augmenter learns by the pathwise gradient of the model's loss, and by its entropy."""

    def __init__(
        self, augmenter: FeatureAugmenter, samples: int, *, lr: float, entropy_weight: float
    ) -> None:
        self.augmenter, self.samples, self.entropy_weight = augmenter, samples, entropy_weight
        self.lr, self.optimiser = lr, AugmenterOptimiser(augmenter)
        self.images = 0

    def place(self, device: torch.device, token_counts: None, max_length: None) -> None:
        self.augmenter.to(device)
        self.optimiser.load_state_dict(self.optimiser.state_dict())  # moves it to the device

    def paraphrases(self, reference: Tensor) -> Paraphrases:
        return self.augmenter.sample(reference, self.samples)

    def learning_from(self, draw: Draw, loss_scale: float) -> Tensor:
        """The features for the model. Its backward pass then trains the augmenter too."""
        features = draw.paraphrases.tokens.detach().requires_grad_()
        features.register_hook(partial(self._learn, draw.paraphrases, loss_scale))
        return features

    def _learn(self, drawn: Paraphrases, loss_scale: float, gradient: Tensor) -> None:
        of_entropy = torch.full_like(drawn.log_prob, self.entropy_weight / self.samples)
        torch.autograd.backward([drawn.tokens, drawn.log_prob], [gradient / loss_scale, of_entropy])
        self.images += len(gradient)

    def pretrain(self, reference: Tensor) -> None:
        """Even noise is the start, and needs no training."""

    def begin_matching(self) -> None:
        pass

    def abandon_update(self) -> None:
        self.images = 0
        self.optimiser.zero_grad()

    def end_update(self, matching: bool) -> None:
        if matching:
            sum_over_ranks([images := self.optimiser.weights[0].new_tensor([self.images])])
            self.optimiser.update(self.lr, float(images))
        self.images = 0

    def state_dict(self) -> dict[str, Any]:
        return {**describe(self.augmenter), "optimiser": self.optimiser.state_dict()["state"]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.augmenter.load_state_dict(state["weights"])
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": state["optimiser"]})
