"""One side of the pair: draws paraphrases from its augmenter, and measures them."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fairseq_s2sdm.augmenters.base import Augmenter, Paraphrases
from fairseq_s2sdm.augmenters.storage import describe
from fairseq_s2sdm.metrics.rewards import SIMILARITIES


@dataclass(frozen=True)
class Draw:
    reference: Tensor  # (batch, time)
    paraphrases: Paraphrases
    fidelity: Tensor  # (batch, samples), from 0 to 1
    lengths: Tensor  # (batch, 1), of the references
    editable: Tensor  # (), the tokens that could have been edited, over all samples


class Side:
    def __init__(self, augmenter: Augmenter, samples: int, fidelity: str) -> None:
        self.augmenter, self.samples = augmenter, samples
        self.similarity = SIMILARITIES[fidelity]

    def place(self, device: torch.device, token_counts: Tensor | None, max_length: int) -> None:
        """Fits the augmenter to the model and the training data."""
        if token_counts is not None:
            self.augmenter.restrict_to(token_counts)
        self.augmenter.to(device).max_length = max_length

    def draw(self, reference: Tensor) -> Draw:
        paraphrases, pad = self.augmenter.sample(reference, self.samples), self.augmenter.pad
        repeated = reference.repeat_interleave(self.samples, dim=0)
        fidelity = self.similarity(paraphrases.tokens.flatten(0, 1), repeated, pad)
        return Draw(
            reference,
            paraphrases,
            fidelity.view(-1, self.samples),
            lengths=reference.ne(pad).sum(dim=1, keepdim=True),
            editable=self.augmenter.editable(repeated).sum(),
        )

    def state_dict(self) -> dict[str, Any]:
        return describe(self.augmenter)
