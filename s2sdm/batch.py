"""A batch, in the one layout that the method works in."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """Sentence pairs padded on the right, with what it takes to hand them back to the model."""

    source: Tensor  # (batch, source time), or an image's (batch, regions, width)
    target: Tensor  # (batch, target time)
    start: Tensor  # (batch,), the decoder's first input
    pad: int
    left_pad_source: bool = True
    left_pad_target: bool = False
    ignored_prefix: int = 0
    loss_scale: float = 1.0  # for the gradients that the kernel takes ahead of the host
    references: Tensor | None = None  # (batch, references, time), where there are several
    candidates: Tensor | None = None  # (batch, candidates, time), sources of which none is sure
    strength: float = 1.0  # from 0 to 1, the share of the rows that a pair augmenter should edit
    swapped: Tensor | int = 0  # target tokens that swaps have changed, for the log
    made_up: Tensor | int = 0  # those of made-up words, likewise

    @property
    def all_references(self) -> Tensor:
        return self.target.unsqueeze(1) if self.references is None else self.references

    def scored(self, targets: Tensor) -> Tensor:
        """Which positions of (..., time) count in the loss."""
        scored = targets.ne(self.pad)
        scored[..., : self.ignored_prefix] = False
        return scored

    def with_candidates(self, drawn: Tensor) -> Tensor:
        """A back-translated target has several sources already. They take the place of the `drawn`
        ones, (batch, sources, time), unless a pair augmenter has changed the pair."""
        assert self.candidates is not None
        in_turn = torch.arange(drawn.size(1), device=drawn.device) % self.candidates.size(1)
        parts = self.candidates[:, in_turn], self.source, drawn
        width = max(part.size(-1) for part in parts)
        candidates, source, drawn = (
            F.pad(p, (0, width - p.size(-1)), value=self.pad) for p in parts
        )
        differs = candidates.ne(source.unsqueeze(1)).any(dim=2)  # (batch, sources)
        used = differs.any(dim=1) & ~differs[:, 0]
        return torch.where(used.view(-1, 1, 1), candidates, drawn)
