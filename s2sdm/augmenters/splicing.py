"""Puts text of its own length in the place of a phrase, on both sides of a batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from s2sdm.augmenters.phrases import tokens_of

GROWTH = 1.1  # of a batch's width, at the most, since time and memory grow with it


@dataclass(frozen=True)
class Insertions:
    tokens: np.ndarray  # (tokens,), both sides of each, anywhere
    starts: np.ndarray  # (insertions, 2), in `tokens`
    lengths: np.ndarray  # (insertions, 2)

    def __getitem__(self, chosen: np.ndarray) -> "Insertions":
        return Insertions(self.tokens, self.starts[chosen], self.lengths[chosen])


def splice(
    sides: list[np.ndarray],
    spans: tuple[np.ndarray, np.ndarray, np.ndarray],
    insertions: Insertions,
    pad: int,
    max_lengths: Sequence[int],
) -> tuple[list[np.ndarray], np.ndarray]:
    """The batch with an insertion in each span, and the target tokens that each put in.

    sides: (batch, time) each. spans: their rows (spans,), and their starts and lengths (spans, 2).
    A row leaves out those that would make it too long.
    """
    rows, starts, lengths = spans
    room = np.minimum([math.ceil(GROWTH * side.shape[1]) for side in sides], max_lengths)
    spare = (room - np.stack([(side != pad).sum(axis=1) for side in sides], axis=1)).tolist()
    growth, fit = insertions.lengths - lengths, np.zeros(len(rows), dtype=bool)
    for span in np.argsort(growth.max(axis=1, initial=0) > 0, kind="stable").tolist():
        left = [a - b for a, b in zip(spare[rows[span]], growth[span].tolist(), strict=True)]
        if min(left) >= 0:
            spare[rows[span]], fit[span] = left, True
    spliced = [
        _splice(tokens, side, (rows[fit], starts[fit], lengths[fit]), insertions[fit], pad)
        for side, tokens in enumerate(sides)
    ]
    return spliced, insertions.lengths[:, 1] * fit


def _splice(
    tokens: np.ndarray, side: int, spans: tuple[np.ndarray, ...], insertions: Insertions, pad: int
) -> np.ndarray:
    """Each position becomes a run of tokens: itself, nothing, or a whole insertion."""
    rows, starts, lengths = spans[0], spans[1][:, side], spans[2][:, side]
    pool = np.concatenate([insertions.tokens, tokens.ravel()])
    firsts = np.arange(len(insertions.tokens), len(pool)).reshape(tokens.shape)
    runs = (tokens != pad).astype(np.int64)
    which, offsets = tokens_of(lengths)
    runs[rows[which], starts[which] + offsets] = 0
    firsts[rows, starts] = insertions.starts[:, side]
    runs[rows, starts] = insertions.lengths[:, side]

    which, offsets = tokens_of(runs.ravel())
    totals = runs.sum(axis=1)
    spliced = np.full((len(tokens), totals.max()), pad, dtype=tokens.dtype)
    spliced[tokens_of(totals)] = pool[firsts.ravel()[which] + offsets]
    return spliced
