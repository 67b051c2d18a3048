"""Finding where one side of a corpus has slipped by a few lines against the other.

Each source line is compared with the target lines around its own, by length and by the words that
occur together in this corpus. A shift is a stretch in which one wrong neighbour keeps winning.
Where neither sign says anything, no neighbour wins, and nothing is found.
"""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, repeat

import numpy
from numpy import ndarray

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.text import Example

logger = logging.getLogger(__name__)

# Published corpora have short shifted stretches. More than this is a mistake in making the files.
MAX_SHIFTED_LINES = 300
MAX_SHIFTED_SHARE = 0.03

MAX_OFFSET = 8
OFFSETS = range(-MAX_OFFSET, MAX_OFFSET + 1)
BLOCK_LINES = 20_000  # examined at a time, to bound memory
COMMON_WORDS = 256
# Fits are in standard deviations of what unrelated lines score.
MIN_GAIN = 0.25  # on each line
MIN_EVIDENCE = 6.0  # over a stretch: chance does not reach it in ten million lines
TELLING_FIT = 0.8


@dataclass(frozen=True)
class Shift:
    """Each source line i of `lines`, counted from 0, belongs with target line i + offset."""

    lines: range
    offset: int

    @property
    def spoilt(self) -> range:
        """The lines on which either side is out of place."""
        return range(max(self.lines.start + min(self.offset, 0), 0), self.lines.stop)


def in_step(
    examples: Sequence[Example], lines: Sequence[int], name: str, *, is_training: bool
) -> Sequence[Example]:
    """Refuses sides that have slipped. Training goes without a short stretch that has.

    `lines` has each example's line in its file.
    """
    shifts = find_shifts(examples)
    if not shifts:
        return examples
    spoilt = {line for shift in shifts for line in shift.spoilt}
    longest = max(len(shift.lines) for shift in shifts)
    found = f"{name}: {_describe(shifts[0], examples, lines)}"
    if longest > MAX_SHIFTED_LINES or len(spoilt) > MAX_SHIFTED_SHARE * len(examples):
        raise UserError(
            f"{found}. {len(spoilt):,} of {len(examples):,} pairs are shifted in all. "
            "Look there for a line that was lost, added or split."
        )
    # A held-out set stays whole, so that its scores compare with published ones.
    fate = "are left out" if is_training else "are kept"
    logger.warning(f"{found}. The {len(spoilt):,} shifted pairs {fate}")
    return [e for line, e in enumerate(examples) if not (is_training and line in spoilt)]


def _describe(shift: Shift, examples: Sequence[Example], lines: Sequence[int]) -> str:
    unit = "line"
    if lines[0] == lines[-1]:  # one JSON document, or XML on one line
        unit, lines = "pair", range(1, len(examples) + 1)
    start, distance = shift.spoilt.start, abs(shift.offset)
    return (
        f"the sides part at about {unit} {lines[start]} ({examples[start][0][:50]!r}). "
        f"Up to {unit} {lines[shift.lines.stop - 1]}, each target stands {distance} "
        f"{unit}{'s' * (distance > 1)} {'below' if shift.offset > 0 else 'above'} its source"
    )


def find_shifts(examples: Sequence[Example]) -> list[Shift]:
    """In the order of their lines."""
    if len(examples) <= len(OFFSETS):
        return []
    blocks = -(-len(examples) // BLOCK_LINES)
    edges = numpy.linspace(0, len(examples), blocks + 1).astype(int)
    fits = numpy.hstack([_fits(examples[a:b], blocks > 1) for a, b in pairwise(edges)])
    shifts = (shift for offset in OFFSETS if offset for shift in _stretches(fits, offset))
    return sorted(shifts, key=lambda shift: shift.lines.start)


def _stretches(fits: ndarray, offset: int) -> Iterator[Shift]:
    row = MAX_OFFSET + offset
    gain = numpy.append(0, numpy.cumsum(fits[row] - fits[MAX_OFFSET] - MIN_GAIN, dtype=float))
    pending = [(0, fits.shape[1])]
    while pending:
        first, last = pending.pop()
        part = gain[first : last + 1]
        stop = first + int((part - numpy.minimum.accumulate(part)).argmax())
        start = first + int(gain[first : stop + 1].argmin())
        if gain[stop] - gain[start] < MIN_EVIDENCE**2 / 2:
            continue
        pending += [(first, start), (stop, last)]
        evidence = fits[:, start:stop].sum(axis=1) / (stop - start) ** 0.5
        # A shift favours one offset alone. A trend in a sorted corpus favours the next ones too.
        others = max(evidence[MAX_OFFSET], *evidence[row - 1 : row], *evidence[row + 1 : row + 2])
        if evidence[row] > max(MIN_EVIDENCE, 2 * others):
            yield Shift(range(start, stop), offset)


def _fits(examples: Sequence[Example], is_large: bool) -> ndarray:
    """How well each source line fits the target line at each offset, as (offsets, lines)."""
    sources, targets = [e[0] for e in examples], [e[1] for e in examples]
    source_ids, target_ids = (numpy.array([*map(hash, side)]) for side in (sources, targets))
    # A repeated passage is no new evidence.
    is_new = numpy.zeros(len(sources), dtype=bool)
    is_new[numpy.unique(source_ids, return_index=True)[1]] = True

    fits = _standardised(-abs(_lengths(sources) - _neighbours(_lengths(targets))))
    # Words take far longer than lengths, so a large corpus has them counted only at need.
    if not is_large or fits.mean(axis=1).max() < TELLING_FIT:
        by_words = _word_fits(_words(sources) * is_new[:, None], _words(targets))
        fits = _standardised(fits + _standardised(by_words))
    # In a dialogue each reply is the next line's source, and that is no shift.
    is_echo = _neighbours(target_ids) == source_ids
    is_echo[MAX_OFFSET] = False
    return (fits * (is_new & ~is_echo)).astype(numpy.float32)


def _lengths(lines: Sequence[str]) -> ndarray:
    """Each line's length against those around it, so that sorting by length tells nothing."""
    lengths = numpy.sqrt([*map(len, lines)])
    lengths -= _neighbours(lengths).mean(axis=0)
    return lengths / (lengths.std() + 1e-6)


def _words(lines: Sequence[str]) -> ndarray:
    """Which of the commonest words each line has, as (lines, words), in standard deviations."""
    words: Sequence[Sequence[str]] = [line.lower().split() for line in lines]
    if sum(map(len, words)) < 2 * len(lines):  # a word list, or a script with no spaces
        words = lines
    common = Counter(chain.from_iterable(words)).most_common(COMMON_WORDS)
    column_of = {word: column for column, (word, _) in enumerate(common)}
    rows = numpy.repeat(numpy.arange(len(lines)), [*map(len, words)])
    columns = [*map(column_of.get, chain.from_iterable(words), repeat(COMMON_WORDS))]
    table = numpy.zeros((len(lines), COMMON_WORDS + 1), dtype=numpy.float32)
    table[rows, columns] = 1
    share = table[:, :-1].mean(axis=0)
    return (table[:, :-1] - share) / numpy.sqrt(share * (1 - share) + 5 / len(lines))


def _word_fits(sources: ndarray, targets: ndarray) -> ndarray:
    """The words that go together are learnt from one half of the lines to judge the other."""
    size = len(sources)
    padded = numpy.pad(targets, ((MAX_OFFSET, MAX_OFFSET), (0, 0)), mode="wrap")
    shifted = [padded[row : row + size] for row in range(len(OFFSETS))]

    # Most lines may be shifted, so the offset at which words agree best teaches too.
    sample = slice(None, None, size // 1000 + 1)
    agreement = [numpy.square(sources[sample].T @ lines[sample]).sum() for lines in shifted]
    teachers = {MAX_OFFSET, int(numpy.argmax(agreement))}
    taught = sum(shifted[row] for row in teachers) / len(teachers) ** 0.5

    expected = numpy.empty_like(targets)
    odd = numpy.arange(size) // len(OFFSETS) % 2 == 1
    for half in (odd, ~odd):
        together = sources[~half].T @ taught[~half] / (size / 2) ** 0.5
        expected[half] = sources[half] @ numpy.maximum(together - 2, 0)  # above chance
    return numpy.stack([numpy.einsum("iw,iw->i", expected, lines) for lines in shifted])


def _neighbours(values: ndarray) -> ndarray:
    """(lines) to (offsets, lines)"""
    padded = numpy.pad(values, MAX_OFFSET, mode="reflect")
    return numpy.lib.stride_tricks.sliding_window_view(padded, len(values))


def _standardised(fits: ndarray) -> ndarray:
    return (fits - fits.mean(axis=0)) / (fits.std(axis=0) + 1e-3)
