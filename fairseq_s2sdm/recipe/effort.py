"""How `s2sdm train --effort` spends a multiple of the default's arithmetic.

An ensemble takes about the root of it. Each member's share then goes half to its width and half
to its updates, on a log scale, since either alone soon earns little on a small corpus.
"""

import math
from dataclasses import dataclass

LEAST_EFFORT, MOST_EFFORT = 0.1, 100
MOST_MEMBERS = 4  # each slows translation
WIDENINGS = (1, 1.5, 2, 3, 4)
COST_OF_WIDTH = 1.35  # the power by which an update's time grew on a CPU, from 128 to 384
DROPOUT_A_DOUBLING = 0.04  # of a member's share


@dataclass(frozen=True)
class Spending:
    members: int
    width: float  # these two are multiples of the default's
    updates: float

    @property
    def rate(self) -> float:
        """A multiple too. A step of Muon moves a wider layer's output further."""
        return self.width**-0.5

    @property
    def more_dropout(self) -> float:
        share = self.updates * self.width**COST_OF_WIDTH
        return DROPOUT_A_DOUBLING * max(0, math.log2(share))


def spending_of(effort: float, *, can_widen: bool, can_multiply: bool) -> Spending:
    members = min(max(1, round(math.sqrt(effort))), MOST_MEMBERS) if can_multiply else 1
    share = effort / members
    width = min(
        WIDENINGS if can_widen else (1,),
        key=lambda each: abs(COST_OF_WIDTH * math.log(each) - math.log(share) / 2),
    )
    return Spending(members, width, share / width**COST_OF_WIDTH)
