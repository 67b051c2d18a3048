"""Follows a paraphrase through its reference as it is written, token by token."""

import torch
import torch.nn.functional as F
from torch import Tensor


class Cursor:
    """Knows, for each row, which reference token would come next in a faithful copy.

    It depends on the tokens written so far alone, so probabilities that use it stay exact. It
    never passes a protected token that has not been written, and never lets a row outgrow
    `max_length` or twice its reference.
    """

    def __init__(self, reference: Tensor, editable: Tensor, pad: int, max_length: int) -> None:
        """reference, editable: (rows, time)."""
        self.reference = F.pad(reference, (0, 2), value=pad)
        self.editable = F.pad(editable, (0, 2), value=False)
        self.lengths = reference.ne(pad).sum(dim=1)
        self.room = (2 * self.lengths).clamp_max(max_length)
        self.place = torch.zeros_like(self.lengths)
        self.after_last_match = torch.zeros_like(self.lengths)

    @property
    def expected(self) -> Tensor:
        """As (rows,). It is padding once a row is finished."""
        return at(self.reference, self.place)

    @property
    def free(self) -> Tensor:
        """Whether anything but the expected token may be written, as (rows,)."""
        return at(self.editable, self.place)

    def advance(self, written: Tensor) -> None:
        self.room -= 1
        copied = written.eq(self.expected)
        # The reference picks up where it was left: the tokens in between were insertions.
        resumed = written.eq(at(self.reference, self.after_last_match)) & ~copied
        resumed &= self.lengths - self.after_last_match - 1 <= self.room
        deleted = written.eq(at(self.reference, self.place + 1)) & ~copied & ~resumed
        deleted &= at(self.editable, self.place + 1)

        place = torch.where(resumed, self.after_last_match, self.place) + 1 + deleted
        self.place = torch.minimum(place, self.lengths)
        self.after_last_match = self.place.where(copied | resumed | deleted, self.after_last_match)


def at(rows: Tensor, places: Tensor) -> Tensor:
    return rows.gather(1, places.unsqueeze(1)).squeeze(1)
