"""An image's captions are paraphrases of each other already, and some are more typical."""

import math
from dataclasses import dataclass

import torch
from fairseq.data import Dictionary
from torch import Tensor

from fairseq_s2sdm.metrics.rewards import Reward


@dataclass(frozen=True)
class ConsensusSampler:
    """Draws a caption in proportion to exp(weight × its reward against all of the image's)."""

    reward: Reward
    weight: float
    dictionary: Dictionary

    def sample(self, references: Tensor) -> Tensor:
        """From (batch, captions, time) to (batch, time), with torch's global generator."""
        pad = self.dictionary.pad()
        absent = references[..., 0].eq(pad)
        logits = self.weight * self.reward(references, references).sum(dim=2)
        chosen = torch.multinomial(logits.masked_fill(absent, -math.inf).softmax(dim=1), 1)
        captions = references.take_along_dim(chosen.unsqueeze(2), dim=1).squeeze(1)
        captions = captions[:, : int(captions.ne(pad).sum(dim=1).max())]
        return captions.masked_fill(captions >= len(self.dictionary), self.dictionary.unk())
