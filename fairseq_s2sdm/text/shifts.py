"""Finding where the two sides of a corpus do not translate each other.

Each source line is compared with the target lines around its own, by length and by the words that
occur together in this corpus. A near shift is a stretch in which one wrong neighbour keeps winning.
Where no line wins, not even its own, the stretch's lengths and marks are looked for in the whole
other side. If they are nowhere, and sentences do not agree in length, they are no translations.
"""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise, repeat

import numpy
import regex
from numpy import ndarray
from scipy.signal import correlate

from fairseq_s2sdm.text.cleaning import ContentError, word_count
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
LOOSE_FIT = 0.3  # translations have 1 to 3
LOOSE_EVIDENCE = 8.0  # summed over a stretch
MOST_SEARCHES = 20  # each runs through the whole corpus
SEARCHED_LINES = 200
MIN_UNRELATED_LINES = 40
MIN_CORRELATION = 0.6  # of the lengths of sentences that translate each other
MARKS = [regex.compile(mark) for mark in (r"[?？؟]", r"[!！]", r"[,，،]", r"\d", r"[\"“”«»「]")]
MIN_SPREAD = 0.15  # of lengths over their mean; a corpus that is sorted by length has less


@dataclass(frozen=True)
class Shift:
    """Each source line i of `lines`, counted from 0, belongs with target line i + offset.

    With an offset of 0 it belongs with none.
    """

    lines: range
    offset: int

    @property
    def spoilt(self) -> range:
        """The lines on which either side is out of place."""
        above = self.offset if -MAX_OFFSET <= self.offset < 0 else 0  # a far shift counts them
        return range(max(self.lines.start + above, 0), self.lines.stop)


def in_step(
    examples: Sequence[Example],
    lines: Sequence[int],
    name: str,
    *,
    is_training: bool,
    is_translation: bool,
) -> Sequence[Example]:
    """Refuses sides that have slipped. Training goes without a short stretch that has.

    `lines` has each example's line in its file. The sides of a dialogue, say, need not be alike.
    """
    shifts = find_shifts(examples, is_translation=is_translation)
    if not shifts:
        return examples
    spoilt = {line for shift in shifts for line in shift.spoilt}
    longest = max(len(shift.lines) for shift in shifts)
    found = f"{name}: {_describe(shifts[0], examples, lines)}"
    if longest > MAX_SHIFTED_LINES or len(spoilt) > MAX_SHIFTED_SHARE * len(examples):
        raise ContentError(
            f"{found}. {len(spoilt):,} of {len(examples):,} pairs are out of step in all. Look "
            "there for a line that was lost, added or split, or a column that is no translation."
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
    way = f"{distance:,} {unit}{'s' * (distance > 1)} {'below' if shift.offset > 0 else 'above'}"
    fault = f"each target stands {way} its source" if distance else "they are no translations"
    return (
        f"the sides part at about {unit} {lines[start]} ({examples[start][0][:50]!r}). "
        f"Up to {unit} {lines[shift.lines.stop - 1]}, {fault}"
    )


def find_shifts(examples: Sequence[Example], *, is_translation: bool = False) -> list[Shift]:
    """In the order of their lines."""
    if len(examples) <= len(OFFSETS):
        return []
    blocks = -(-len(examples) // BLOCK_LINES)
    edges = numpy.linspace(0, len(examples), blocks + 1).astype(int)
    fits = numpy.hstack([_fits(examples[a:b], blocks > 1) for a, b in pairwise(edges)])
    shifts = [shift for offset in OFFSETS if offset for shift in _near_shifts(fits, offset)]
    own = fits[MAX_OFFSET]
    looseness = numpy.where(own == 0, 0, LOOSE_FIT - own)
    for shift in shifts:
        looseness[shift.spoilt] = -LOOSE_FIT
    loose = sorted(_stretches(looseness, LOOSE_EVIDENCE), key=len)[-MOST_SEARCHES:]
    if not shifts and looseness.sum() > 0 and len(examples) <= MAX_SHIFTED_LINES:
        loose = [range(len(examples))]  # too few lines to tell their stretches apart
    outlines = _outlines(examples) if loose else numpy.empty(0)
    for lines in loose:
        if offset := _far_offset(outlines, lines, own != 0):
            shifts.append(Shift(lines, offset))
        elif is_translation and _are_unrelated(examples, lines, own):
            shifts.append(Shift(lines, 0))
    return sorted(shifts, key=lambda shift: shift.lines.start)


def _stretches(gains: ndarray, at_least: float) -> Iterator[range]:
    """Those whose gains add up to so much, best first."""
    total = numpy.append(0, numpy.cumsum(gains, dtype=float))
    pending = [(0, len(gains))]
    while pending:
        first, last = pending.pop()
        part = total[first : last + 1]
        stop = first + int((part - numpy.minimum.accumulate(part)).argmax())
        start = first + int(total[first : stop + 1].argmin())
        if total[stop] - total[start] >= at_least:
            pending += [(first, start), (stop, last)]
            yield range(start, stop)


def _near_shifts(fits: ndarray, offset: int) -> Iterator[Shift]:
    row = MAX_OFFSET + offset
    for lines in _stretches(fits[row] - fits[MAX_OFFSET] - MIN_GAIN, MIN_EVIDENCE**2 / 2):
        evidence = fits[:, lines.start : lines.stop].sum(axis=1) / len(lines) ** 0.5
        # A shift favours one offset alone. A trend in a sorted corpus favours the next ones too.
        others = max(evidence[MAX_OFFSET], *evidence[row - 1 : row], *evidence[row + 1 : row + 2])
        if evidence[row] > max(MIN_EVIDENCE, 2 * others):
            yield Shift(lines, offset)


def _outlines(examples: Sequence[Example]) -> ndarray:
    """What a line shares with its translation in any language, as (sides, traits, lines)."""
    sides = []
    for texts in ([row[side] for row in examples] for side in (0, 1)):
        marks = numpy.array([[bool(mark.search(text)) for text in texts] for mark in MARKS])
        share = marks.mean(axis=1, keepdims=True)
        # A mark that few lines have must not outweigh all the lengths.
        marks = (marks - share) / numpy.sqrt(share * (1 - share) + 0.1)
        sides.append([numpy.tanh(_relative(numpy.array([*map(len, texts)]))), *marks])
    return numpy.array(sides, dtype=numpy.float32)


def _far_offset(outlines: ndarray, lines: range, is_telling: ndarray) -> int:
    """Where the targets have the outlines of these sources, or 0."""
    sources, targets = outlines
    for part in (lines[:SEARCHED_LINES], lines):  # a second slip may follow the first
        wanted = sources[:, part] * is_telling[part]
        wanted -= wanted.mean(axis=1, keepdims=True)  # questions come in runs
        evidence, energy = (
            sum(map(partial(correlate, method="fft"), targets**power, wanted**power))
            for power in (1, 2)
        )
        # Where a few rare marks meet by chance, the energy is as large as the evidence.
        evidence /= numpy.sqrt(numpy.maximum(energy, numpy.median(energy))) + 1e-6
        best = int(evidence.argmax())
        others = numpy.delete(evidence, best).max()  # a corpus that repeats itself has many
        offset = best + 1 - part.stop
        if abs(offset) > MAX_OFFSET and evidence[best] > max(MIN_EVIDENCE - 1, 1.4 * others):
            return offset
    return 0


def _are_unrelated(examples: Sequence[Example], lines: range, fits: ndarray) -> bool:
    """Whether lines that do not fit are sentences that would, if they were translations."""
    pairs = [examples[line][:2] for line in lines if fits[line]]
    if len(pairs) < min(MIN_UNRELATED_LINES, 0.8 * len(examples)):
        return False
    words = numpy.median([[*map(word_count, pair)] for pair in pairs], axis=0)
    if words.min() < 2 or words.max() < 3:  # a word says little of its gloss
        return False
    lengths = numpy.array([[*map(len, pair)] for pair in pairs])
    if (lengths.std(axis=0) < MIN_SPREAD * lengths.mean(axis=0)).any():
        # Words alone can tell, given enough lines, or a corpus in which they tell elsewhere.
        rest = numpy.delete(fits, lines)
        is_telling = len(pairs) > 2 * MIN_UNRELATED_LINES and rest.sum() > TELLING_FIT * len(rest)
        is_enough = is_telling or len(pairs) > MAX_SHIFTED_LINES
        return bool(is_enough and fits[lines].mean() < LOOSE_FIT / 2)
    sources, targets = _standardised(numpy.sqrt(lengths)).T
    doubt = 3 / (len(pairs) - 3) ** 0.5  # standard errors of Fisher's z
    return bool(numpy.mean(sources * targets) < numpy.tanh(numpy.arctanh(MIN_CORRELATION) - doubt))


def _fits(examples: Sequence[Example], is_large: bool) -> ndarray:
    """How well each source line fits the target line at each offset, as (offsets, lines)."""
    sources, targets = [e[0] for e in examples], [e[1] for e in examples]
    source_ids, target_ids = (numpy.array([*map(hash, side)]) for side in (sources, targets))
    # A repeated passage is no new evidence.
    is_new = numpy.zeros(len(sources), dtype=bool)
    is_new[numpy.unique(source_ids, return_index=True)[1]] = True
    lengths = numpy.array([[*map(len, side)] for side in (sources, targets)])
    is_new &= lengths.all(axis=0)  # nor is a verse that one side lacks

    fits = _standardised(-abs(_relative(lengths[0]) - _neighbours(_relative(lengths[1]))))
    # Words take far longer than lengths, so a large corpus has them counted only at need.
    if not is_large or fits.mean(axis=1).max() < TELLING_FIT:
        by_words = _word_fits(_words(sources) * is_new[:, None], _words(targets))
        fits = _standardised(fits + _standardised(by_words))
    # In a dialogue each reply is the next line's source, and that is no shift.
    is_echo = _neighbours(target_ids) == source_ids
    is_echo[MAX_OFFSET] = False
    return (fits * (is_new & ~is_echo)).astype(numpy.float32)


def _relative(lengths: ndarray) -> ndarray:
    """Each line's length against those around it, so that sorting by length tells nothing."""
    roots, is_filled = numpy.sqrt(lengths), lengths > 0
    around = _neighbours(roots).sum(axis=0) / _neighbours(is_filled).sum(axis=0).clip(1)
    relative = (roots - around) * is_filled
    return relative / (numpy.linalg.norm(relative) / max(is_filled.sum(), 1) ** 0.5 + 1e-6)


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
