"""Which pairs are fit to train on, and which are held out, with no sentence in two splits."""

import hashlib
import html
import logging
import random
import statistics
import string
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate

import regex

from fairseq_s2sdm.text.text import Example, Pair
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

MAX_CHARACTERS = 5000
MAX_SUBWORDS = 250
MAX_LENGTH_RATIO = 9
EMPTY = "a side is empty"
TOO_LONG = f"a side is over {MAX_SUBWORDS} subwords or {MAX_CHARACTERS:,} characters"
UNEVEN = f"one side is over {MAX_LENGTH_RATIO} times as long as is usual beside the other"

HELD_OUT_SHARE = 0.05
MAX_HELD_OUT_PAIRS = 2000
# In letters of an alphabet. A shorter sentence may well be part of another by chance, and one that
# is shorter still, as "Thank you." is, is no reason to lose a pair that has more to say.
SHORTEST_QUOTED, SHORTEST_IN_PAIR = 25, 12
# Cut a text into such blocks, and a quotation has a whole one. Chinese needs the small ones.
BLOCKS = (13, 5)
LABEL_SHARE = 0.2  # references with fewer different ones are labels, which training must have too
WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")
NOT_SPELLING = regex.compile(r"[^\p{L}\p{M}\p{N}]+|(?<=i)\u0307")  # İ folds to i and a dot
# Greek capitals go without accents. The last two are an apostrophe and the Arabic filler.
SAME_LETTERS = str.maketrans("ıάέήίόύώ", "iαεηιουω", "ʼـ")
ASCII_MARKS = f" {string.punctuation}".encode()
SENTENCE_BREAK = regex.compile(r"[\p{Sentence_Terminal}…]+")
SYLLABLE = regex.compile(r"[\p{Han}\p{Hang}\p{Hira}\p{Kana}\p{Ethi}\p{Cher}\p{Cans}\p{Yi}]")
HAN = regex.compile(r"\p{Han}")
UNSPACED_WORD = regex.compile(
    r"[\p{Han}\p{Hira}\p{Kana}]{2}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibt}]{5}"
)


class ContentError(UserError):
    """The letters or lengths of a file speak against it, and its owner may know better."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem} If the file is right as it is, name it in --trust too.")


def word_count(text: str) -> int:
    """Roughly, in a script that has no spaces."""
    return max(len(text.split()), len(UNSPACED_WORD.findall(text)))


def usual_words(lines: Sequence[str]) -> float:
    return statistics.median([*map(word_count, lines[:: len(lines) // 500 + 1])] or [0])


def letter_count(text: str) -> int:
    """What an alphabet would need: two for a syllable, and three for a Chinese character."""
    return len(text) + len(SYLLABLE.findall(text)) + len(HAN.findall(text))


def is_copy(source: str, target: str) -> bool:
    """But for case and punctuation. Spaces count, since `b i s` spells out the sounds of `bis`."""
    first = WORD.search(target)
    if not (source and target) or (first and first[0].casefold() not in source.casefold()):
        return False  # far quicker than the whole test
    return WORD.findall(source.casefold()) == WORD.findall(target.casefold())


def fault_of_text(pair: Pair) -> str | None:
    if not all(pair):
        return EMPTY
    return TOO_LONG if max(map(len, pair)) > MAX_CHARACTERS else None


def fault_of_subwords(source: str, target: str, longest: int) -> str | None:
    shorter, longer = sorted((len(source.split()), len(target.split())))
    if longer > longest:
        return TOO_LONG.replace(f"{MAX_SUBWORDS} subwords", f"{longest:,} subwords")
    return None if shorter else EMPTY


def sound_pairs(given: Sequence[Pair], faults: Counter[str]) -> list[Pair]:
    """Counts the rest in `faults`. A summary is short beside its text, so the ratio is learnt."""
    faults.update(filter(None, map(fault_of_text, given)))
    pairs = [pair for pair in given if not fault_of_text(pair)]
    require_some(pairs, faults)
    usual = statistics.median_low(len(source) / len(target) for source, target in pairs)
    low, high = usual / MAX_LENGTH_RATIO, usual * MAX_LENGTH_RATIO
    even = [pair for pair in pairs if low <= len(pair[0]) / len(pair[1]) <= high]
    faults += Counter({UNEVEN: len(pairs) - len(even)})
    return even


def require_some(pairs: Sequence[Pair], faults: Counter[str]) -> None:
    if not pairs:
        causes = "".join(f"; in {count:,}, {fault}" for fault, count in faults.items())
        raise UserError(f"no training pair is left{causes}")


def into_splits(
    train: list[Pair], given: Mapping[str, Sequence[Example]], is_published: bool, is_trial: bool
) -> dict[str, Sequence[Example]]:
    """`given` has the user's own held-out sets. Without "valid", it is split off.

    A published corpus keeps its duplicates. A trial is validated on its training set on purpose,
    to see whether a model can learn it at all.
    """
    if not is_published and len(distinct := list(dict.fromkeys(train))) < len(train):
        logger.info(f"dropped {len(train) - len(distinct):,} duplicate training pairs")
        train = distinct
    if is_trial:
        logger.warning("valid is the training set itself, so its scores say nothing of new text")
        return {"train": train, **given}
    train, chosen = without_held_out(train, given), {}
    if "valid" not in given:
        chosen = split_off(train, [split for split in ("valid", "test") if split not in given])
        train = without_held_out(chosen.pop("train"), chosen)
    return {"train": train, **chosen, **given}


def split_off(pairs: Sequence[Pair], splits: Sequence[str]) -> dict[str, list[Pair]]:
    """Returns "train" and each of `splits`, in the order of `pairs`. The choice is seeded."""
    usable = sum(not fault_of_text(pair) for pair in pairs)
    size = min(max(round(HELD_OUT_SHARE * usable), 1), MAX_HELD_OUT_PAIRS)
    leaders = _group_leaders(pairs)
    groups = defaultdict(list)
    for index, leader in enumerate(leaders):
        if not fault_of_text(pairs[index]):
            groups[leader].append(index)
    candidates = list(groups.values())
    random.Random(1).shuffle(candidates)
    # One sentence with many translations must not fill a split, so large groups come last.
    candidates.sort(key=lambda group: len(group) if len(group) > size / 10 else 0, reverse=True)
    held_out: dict[str, list[Pair]] = {}
    taken: set[int] = set()
    for split in splits:
        chosen: list[int] = []
        while len(candidates) > 1 and (not chosen or len(chosen) + len(candidates[-1]) <= size):
            taken.add(leaders[candidates[-1][0]])
            chosen += candidates.pop()
        if not chosen:
            raise UserError(
                f"the {usable:,} pairs have too few different sentences to split off "
                f"{' and '.join(splits)}. Add pairs, or give --valid and --test."
            )
        held_out[split] = [pairs[index] for index in sorted(chosen)]
        logger.info(f"split off {len(chosen):,} pairs as {split}")
    train = [pair for pair, leader in zip(pairs, leaders, strict=True) if leader not in taken]
    return {"train": train, **held_out}


def without_held_out(
    train: list[Pair], held_out: Mapping[str, Sequence[Example]], kind: str = "training"
) -> list[Pair]:
    """The held-out sets stay whole, so that scores compare with published ones."""
    if not held_out:
        return train
    # Two words may share their translation or their sounds, and still be two things to learn.
    is_word_list = usual_words([source for source, _ in train]) <= 1

    def compared(row: Example) -> Example:
        is_word = is_word_list and word_count(row[0]) <= 1
        return (row[0], *("" for _ in row[1:])) if is_word else row

    rows = {split: list(map(compared, rows)) for split, rows in held_out.items()}
    spoilt = HeldOutText(rows, ()).rows_holding(list(map(compared, train)))
    spoilt = {number for number in spoilt if all(train[number])}  # the rest are counted as empty
    kept = [pair for number, pair in enumerate(train) if number not in spoilt]
    cause = f"a sentence of {' or '.join(held_out)}"
    if not kept:
        raise UserError(f"every {kind} pair holds {cause}, so a score would mean nothing")
    if spoilt:
        logger.warning(f"left out {len(spoilt):,} {kind} pairs that hold {cause}")
    return kept


class HeldOutText:
    """Finds the validation and test sets in other text, whatever its case and punctuation."""

    def __init__(self, corpus: Mapping[str, Sequence[Example]], own: Collection[str]) -> None:
        """`own` names the splits that the user gave."""
        splits = {split: _without_labels(corpus[split]) for split in corpus if split != "train"}
        self._own = {
            split: [tuple(map(spelling_of, row)) for row in rows]
            for split, rows in splits.items()
            if split in own
        }
        lines = {line for rows in splits.values() for row in rows for line in row if line}
        parts = (spelling_of(part) for line in lines for part in SENTENCE_BREAK.split(line))
        self._sentences = {*map(spelling_of, lines), *filter(_is_quotable, parts)}
        self._blocks: dict[int, dict[str, list[tuple[str, int]]]] = defaultdict(dict)
        for sentence in filter(_is_quotable, self._sentences):
            size = next(size for size in BLOCKS if len(sentence) >= 2 * size - 1)
            for offset in range(size):
                block = sentence[offset : offset + size]
                self._blocks[size].setdefault(block, []).append((sentence, offset))

    def has(self, sentence: str) -> bool:
        return spelling_of(sentence) in self._sentences

    def rows_holding(self, rows: Sequence[Example]) -> set[int]:
        found = (self.found_in(side, SHORTEST_IN_PAIR) for side in zip(*rows, strict=True))
        return {number for side in found for numbers in side.values() for number in numbers}

    def found_in(self, lines: Sequence[str], shortest: int = 0) -> dict[str, set[int]]:
        """Each held-out sentence in the text, and its lines: several, if the text is wrapped.

        One of fewer letters than `shortest` must be a whole line.
        """
        spellings, found = list(map(spelling_of, lines)), defaultdict(set)
        for number, (line, spelling) in enumerate(zip(lines, spellings, strict=True)):
            if spelling in self._sentences:
                found[spelling].add(number)
            if SENTENCE_BREAK.search(line, 0, len(line) - 2):
                for sentence in self._sentences.intersection(_passages(line)):
                    if letter_count(sentence) >= shortest:
                        found[sentence].add(number)
        text, ends = "".join(spellings), list(accumulate(map(len, spellings)))
        for size, by_block in self._blocks.items():
            for block in range(0, len(text), size):
                for sentence, offset in by_block.get(text[block : block + size], ()):
                    if text.startswith(sentence, start := block - offset):
                        last = bisect_left(ends, start + len(sentence))
                        found[sentence].update(range(bisect_right(ends, start), last + 1))
        return found

    def split_within(self, found: Collection[str]) -> str | None:
        """One of the user's own splits, if most of its sentences are among those found."""
        for split, rows in self._own.items():
            if 2 * sum(any(sentence in found for sentence in row) for row in rows) > len(rows):
                return split
        return None


def _without_labels(rows: Sequence[Example]) -> Sequence[Example]:
    pairs = {row for row in rows if any(row[1:])}
    are_labels = len({row[1:] for row in pairs}) < LABEL_SHARE * len(pairs)
    return [row[:1] for row in rows] if are_labels else rows


def _is_quotable(spelling: str) -> bool:
    return letter_count(spelling) >= SHORTEST_QUOTED


def _passages(line: str) -> Iterator[str]:
    """The spelling of each sentence of the line, and of a few in a row."""
    sentences = [spelling_of(each) for each in SENTENCE_BREAK.split(line) if each.strip()]
    for first in range(len(sentences)):
        yield from accumulate(sentences[first : first + 3])


def spelling_of(sentence: str) -> str:
    """Case, spacing, punctuation, widths and a tokeniser's escapes do not make another sentence."""
    plain = unicodedata.normalize("NFKC", html.unescape(sentence)).casefold()
    plain = plain if plain.isascii() else plain.translate(SAME_LETTERS)
    # Bytes lose their spaces and common marks several times faster than the pattern finds them.
    bare = plain.encode().translate(None, ASCII_MARKS).decode()
    return (bare if bare.isalnum() else NOT_SPELLING.sub("", bare)) or sentence


def _group_leaders(pairs: Sequence[Pair]) -> list[int]:
    """Pairs that share a sentence, directly or through others, get the same number."""
    leaders = list(range(len(pairs)))

    def leader_of(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    first_seen: dict[bytes, int] = {}
    for index, pair in enumerate(pairs):
        for sentence in filter(None, pair):
            leaders[leader_of(index)] = leader_of(first_seen.setdefault(_key(sentence), index))
    return [leader_of(index) for index in range(len(pairs))]


def _key(sentence: str) -> bytes:
    """A hash saves memory."""
    return hashlib.blake2b(spelling_of(sentence).encode(), digest_size=8).digest()
