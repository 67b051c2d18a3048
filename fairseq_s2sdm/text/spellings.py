"""What the letters of a corpus show: which side a line belongs to, and text of a third language.

All is learnt from the corpus itself, so it holds for languages that no library knows.
"""

import math
import random
import sys
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, TypeVar

import numpy
import regex
from numpy import ndarray
from scipy.sparse import csr_matrix, diags

from fairseq_s2sdm.text.cleaning import ContentError, is_copy, letter_count, usual_words, word_count
from fairseq_s2sdm.text.languages import language_meant
from fairseq_s2sdm.text.text import Example

Item = TypeVar("Item")

LEARNT_PAIRS = 5000
LINE_CHARACTERS = 200  # the start of a line tells enough
LINES_AT_ONCE = 10_000
BUCKETS = 262_139  # a prime
SURE_ODDS, LIKELY_ODDS = 15, 10  # natural logarithms, for a line to count as one language's
# On pairs that were not learnt from, for a verdict on single lines, and on whole files.
MIN_RIGHT_LINES, MIN_RIGHT_PAIRS = 0.9, 0.8
MIXED_SHARE = 0.01  # of pairs that are surely reversed, beyond which likely ones are too
ALIKE_SENTENCES = 0.6  # two spellings of one text; German and English have a likeness of 0.1
PLAIN_RUNS = 40  # two a letter; a single word may be a loan
PLAIN_SHARE = 0.75  # of a usual line's odds a letter; a line full of names has less

PROFILE_CHARACTERS = 50_000
MIN_PROFILE_CHARACTERS, SURE_CHARACTERS = 600, 10_000
RARE_SCRIPT, HAN_SHARE = 0.01, 0.15
# The closeness under which a text is in another language. Another subject has 0.95 or more,
# Portuguese has 0.8 beside Spanish, two spellings of Otomí have 0.7, and most languages under 0.65.
CLOSE, FAR = 0.84, 0.7
FEW_WORDS, MANY_WORDS = 100, 500
FAR_FROM_FEW_WORDS = 0.32  # text from a few templates is far closer to itself than to any other
FAR_IF_NARROW = 0.47  # such text has over 0.55 beside its language, and Dutch 0.4 beside German
NAME_WORDS = 3
HAN_CLOSENESS = 0.6  # its characters are words, so another subject has other ones

NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}]+")
ACCENT = regex.compile(r"\p{Mn}")


def may_be_one_language(first: str, second: str) -> bool:
    """True of `de` and `deu`, of `pt` and `pt-BR`, and of a code such as `src` with any other."""
    one, other = language_meant(first), language_meant(second)
    return not (one and other) or one.language == other.language


class Verdicts(NamedTuple):
    """For each pair."""

    are_reversed: ndarray
    are_one_language: ndarray


class Spellings:
    """Tells a corpus's two languages apart, by naive Bayes on letters and runs of three.

    It gives no verdict on two varieties of one language, which it cannot tell apart.
    """

    def __init__(self, train: Sequence[Example], languages: Sequence[str]) -> None:
        self.languages = languages
        pairs = sample_of([row for row in train if all(row[:2]) and row[0] != row[1]], LEARNT_PAIRS)
        pairs = [row for row in pairs if not is_copy(*row[:2])]
        sources, targets = (_run_counts([row[side] for row in pairs]) for side in (0, 1))
        self._odds, self.tells_lines = numpy.zeros(BUCKETS), False
        self.texts = [[row[side] for row in pairs or train] for side in (0, 1)]
        is_one = language_meant(languages[0]) == (language_meant(languages[1]) or "")
        if len(pairs) < 2 or is_one or likeness(pairs) > ALIKE_SENTENCES:
            return
        moved = diags(_are_against_the_rest(sources, targets) * 1.0) @ (targets - sources)
        turned = sources + moved, targets - moved
        unseen = _odds_when_unseen(*turned)
        if numpy.mean([unseen[0] < 0, unseen[1] > 0]) >= MIN_RIGHT_LINES:
            self._odds, self.tells_lines = _learn(*turned), True
            self._usual = numpy.median(unseen / [*map(_sizes, turned)], axis=1)
        elif numpy.mean(numpy.less(*_odds_when_unseen(sources, targets))) >= MIN_RIGHT_PAIRS:
            self._odds = _learn(sources, targets)

    def sides_of(self, lines: Sequence[str]) -> ndarray:
        """For each line, 0 for the source language, 1 for the target, or -1 in doubt."""
        odds = self._odds_of(lines)[0] * self.tells_lines
        return numpy.where(abs(odds) > SURE_ODDS, odds > 0, -1)

    def direction_of(self, pairs: Sequence[Example]) -> int:
        """1 if most are the way round of the corpus, -1 if most are not, and 0 in doubt."""
        pairs = sample_of(pairs, LEARNT_PAIRS)
        sources, targets = (self._odds_of([row[side] for row in pairs])[0] for side in (0, 1))
        for direction in (1, -1):
            leads = direction * (targets - sources)
            if leads.sum() > SURE_ODDS and (leads > 0).sum() > 2 * (leads < 0).sum():
                return direction
        return 0

    def judge(self, pairs: Sequence[Example]) -> Verdicts:
        if not self.tells_lines:
            return Verdicts(*numpy.zeros((2, len(pairs)), dtype=bool))
        sides = [self._odds_of([row[side] for row in pairs]) for side in (0, 1)]
        odds, sizes = numpy.stack(sides, axis=1)  # (sides, pairs)
        are_reversed = (odds[0] > SURE_ODDS) & (odds[1] < -SURE_ODDS)
        if are_reversed.mean() > MIXED_SHARE:
            are_reversed = (odds[0] > 0) & (odds[1] < 0) & (odds[0] - odds[1] > LIKELY_ODDS)
        is_plain = (abs(odds) > SURE_ODDS) & (sizes > PLAIN_RUNS)
        is_plain &= odds / sizes / self._usual[(odds > 0) * 1] > PLAIN_SHARE
        return Verdicts(are_reversed, is_plain.all(axis=0) & (odds.prod(axis=0) > 0))

    def _odds_of(self, lines: Sequence[str]) -> tuple[ndarray, ndarray]:
        """Of the target language against the source language, and each line's count of runs."""
        odds, sizes = numpy.zeros(len(lines)), numpy.ones(len(lines))
        for start in range(0, len(lines), LINES_AT_ONCE):
            rows, runs = _runs(lines[start : start + LINES_AT_ONCE])
            for totals, values in ((odds, self._odds[runs]), (sizes, None)):
                sums = numpy.bincount(rows, values)
                totals[start : start + len(sums)] += sums
        return odds, sizes


def _are_against_the_rest(sources: csr_matrix, targets: csr_matrix) -> ndarray:
    """The pairs that are the other way round, even if half of them are.

    Whichever way round a pair is, its sides differ along one axis. Power iteration finds it.
    """
    shares = [diags(_sizes(side) ** -0.5) @ side.sqrt() for side in (sources, targets)]
    differences = shares[1] - shares[0]
    along = numpy.random.default_rng(1).normal(1, 1, sources.shape[0])
    for _ in range(10):
        along = differences @ (differences.T @ along)
        along /= abs(along).max() + 1e-30
    return along * numpy.median(along) < 0


def _odds_when_unseen(sources: csr_matrix, targets: csr_matrix) -> ndarray:
    """(sides, pairs). Each half of the pairs is judged by the other."""
    odds = numpy.zeros((2, sources.shape[0]))
    for half in (0, 1):
        learnt = _learn(sources[1 - half :: 2], targets[1 - half :: 2])
        odds[:, half::2] = sources[half::2] @ learnt, targets[half::2] @ learnt
    return odds


def _learn(sources: csr_matrix, targets: csr_matrix) -> ndarray:
    counts = numpy.array([side.sum(axis=0).A1 for side in (sources, targets)])
    is_seen = counts.any(axis=0)
    shares = (counts + 1) / (counts.sum(axis=1, keepdims=True) + is_seen.sum() + 1)
    return numpy.log(shares[1] / shares[0]) * is_seen


def _sizes(counts: csr_matrix) -> ndarray:
    return counts.sum(axis=1).A1 + 1


def _run_counts(lines: Sequence[str]) -> csr_matrix:
    rows, runs = _runs(lines)
    return csr_matrix((numpy.ones(len(rows)), (rows, runs)), shape=(len(lines), BUCKETS))


def _runs(lines: Sequence[str]) -> tuple[ndarray, ndarray]:
    """The line and the hash of each letter, and of each letter with its two neighbours."""
    starts = [f" {line[:LINE_CHARACTERS].lower()} " for line in lines]
    codes = numpy.frombuffer("".join(starts).encode("utf-32-le", "replace"), dtype=numpy.uint32)
    letters = _letter_codes()[codes]
    places = numpy.flatnonzero(letters)
    rows = numpy.repeat(numpy.arange(len(lines)), [*map(len, starts)])[places]
    threes = (letters[places - 1] * 8191 + letters[places]) * 131_071 + letters[places + 1]
    return numpy.tile(rows, 2), numpy.append(threes, letters[places]) % BUCKETS


@cache
def _letter_codes() -> ndarray:
    """Each letter's own code, and 0 for any other character."""
    codes = numpy.arange(sys.maxunicode + 1)
    every = codes.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
    for stretch in NOT_LETTERS.finditer(every):
        codes[slice(*stretch.span())] = 0
    return codes


def likeness(pairs: Sequence[Example]) -> float:
    """How much of their spelling the two texts of a pair share: 0 as by chance, and 1 for all."""
    runs = [[_run_set(text.casefold()) for text in pair[:2]] for pair in sample_of(pairs, 200)]

    def shared(offset: int) -> float:
        sets = [(runs[n][0], runs[n - offset][1]) for n in range(len(runs))]
        return sum(2 * len(a & b) / (len(a) + len(b) or 1) for a, b in sets) / (len(sets) or 1)

    by_chance = shared(1) if len(runs) > 1 else 0
    return (shared(0) - by_chance) / (1 - by_chance + 1e-9)


def _run_set(text: str) -> set[str]:
    spaced = NOT_LETTERS.sub(" ", f" {text} ")
    run = 2 if _is_syllabic(text) else 3
    return {spaced[i : i + run] for i in range(len(spaced) - run + 1)}


def _is_syllabic(text: str) -> bool:
    """Two syllables say as much as three letters, and so do two of the many letters of Thai."""
    return letter_count(text) > 1.5 * len(text) or word_count(text) > len(text.split())


@dataclass(frozen=True)
class Kinship:
    """What a text shares with a language, where as much text of that language itself has 1."""

    scripts: float  # the share of its letters that are in the language's scripts
    size: int = 0  # the letters that were compared
    known_words: int = 0  # the different ones in the language's text
    is_narrow: bool = False  # whether the text has a few words, over and over
    letters: float = 1
    runs: float = 1
    words: float = 1  # of three letters or more, since related languages share the shorter ones

    @property
    def is_other_script(self) -> bool:
        return self.scripts < 0.5

    @property
    def is_other_spelling(self) -> bool:
        is_sure = self.size > SURE_CHARACTERS and self.known_words > MANY_WORDS
        return is_sure and not self.is_narrow and self.letters < 0.975 and self.runs < 0.82

    @property
    def closeness(self) -> float:
        """Another subject has other words, and another spelling has other runs, but not both."""
        return self.runs + min(self.words, 1) / 2

    def is_other_language(self, closeness: float, *, are_sentences: bool) -> bool:
        """Less than that `closeness` will do where the texts have less to tell."""
        if not are_sentences and self.known_words < MANY_WORDS:
            closeness = 0
        elif self.known_words < FEW_WORDS:
            closeness = min(closeness, FAR_FROM_FEW_WORDS)
        elif self.is_narrow:
            closeness = min(closeness, FAR_IF_NARROW)
        elif not are_sentences or self.size < SURE_CHARACTERS:
            closeness = min(closeness, FAR)
        return self.is_other_script or self.closeness < closeness


def require_language(
    name: str, lines: Sequence[str], language: str, known: Sequence[Sequence[str]], at_least: float
) -> Kinship:
    """Refuses text that is close to none of the `known` ones. `name` says where it is from."""
    found = max(
        (kinship(lines, text) for text in known), key=lambda k: (not k.is_other_script, k.closeness)
    )
    if found.is_other_language(at_least, are_sentences=are_sentences(lines)):
        kind = "script" if found.is_other_script else "language or the spelling"
        raise ContentError(
            f"{name} is not in the {kind} of the pairs' {language}: it starts with "
            f"{next(filter(None, lines))[:40]!r}."
        )
    return found


def kinship(lines: Sequence[str], language: Sequence[str]) -> Kinship:
    """`language` holds lines that are known to be in it."""
    own, known = _letters_of(lines), _letters_of(language)
    scripts = _shares(Counter(map(_script_of, known.replace(" ", ""))))
    letters = own.replace(" ", "")
    in_script = [scripts.get(_script_of(each), 0) > RARE_SCRIPT for each in letters]
    share = sum(in_script) / len(letters) if letters and scripts else 1
    size = min(len(own), len(known) // 2)
    if size < MIN_PROFILE_CHARACTERS:
        return Kinship(share)
    run = 1 if scripts.get("CJK", 0) > HAN_SHARE else 2 if _is_syllabic(known) else 3
    model, peer, text = (_profile(t, run) for t in (known[size:], known[:size], own[:size]))
    ratios = (
        (_overlap(usual, found) + 1e-3) / (_overlap(usual, expected) + 1e-3)
        for usual, expected, found in zip(model, peer, text, strict=True)
    )
    is_narrow = len(set(words := own.split())) < min(FEW_WORDS, len(words) / 4)
    found = Kinship(share, size, len(set(known.split())), is_narrow, *ratios)
    if run == 1:
        found = replace(found, runs=found.runs / HAN_CLOSENESS)
    return found if run == 3 else replace(found, letters=1)  # a large script has no usual letters


def _letters_of(lines: Sequence[str]) -> str:
    """From lines all over the text. Writers of one language differ most in their accents."""
    text = " ".join(line[:LINE_CHARACTERS] for line in sample_of(lines, LEARNT_PAIRS))
    bare = ACCENT.sub("", unicodedata.normalize("NFD", text[: 2 * PROFILE_CHARACTERS].casefold()))
    return NOT_LETTERS.sub(" ", bare)


@cache
def _script_of(letter: str) -> str:
    return unicodedata.name(letter, "?").split()[0]


def _profile(text: str, run: int) -> list[dict[str, float]]:
    runs = (text[i : i + run] for i in range(len(text) - run + 1))
    return [_shares(Counter(each)) for each in (text, runs, (w for w in text.split() if w[2:]))]


def _shares(counts: Counter[str]) -> dict[str, float]:
    total = counts.total()
    return {key: count / total for key, count in counts.items()}


def _overlap(first: dict[str, float], second: dict[str, float]) -> float:
    """Bhattacharyya's coefficient."""
    return sum(math.sqrt(share * second.get(key, 0)) for key, share in first.items())


def are_sentences(lines: Sequence[str]) -> bool:
    """As against names, or the entries of a word list."""
    return usual_words(lines) > NAME_WORDS


def sample_of(items: Sequence[Item], size: int) -> list[Item]:
    """Seeded. Every nth row could be every row of one direction."""
    return random.Random(1).sample(items, min(len(items), size))
