"""Finds where a translation goes round in circles, and cuts the repeats out.

Saying a word or two twice is reduplication, which many languages use, and is no loop. Nor is a
repeat that the source has too.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import regex

from fairseq_s2sdm.text.literals import LETTER, WORD

TOKEN = regex.compile(r"\S*\w|\S+")
EDGES = "\"'“‘„«([¿¡"
# Inside a word, or in a script without spaces: the shorter the piece, the more often it must come.
STUTTER = regex.compile(
    r"(?|(\D)\1{7,}|(\D{2,3}?)\1{4,}|\b(\D{2,3}?)\1{3}\b|(\D{4,11}?)\1{2,}|(\D{12,40}?)\1+)"
)
LONG_WORD = regex.compile(r"\S{8,}")
LONGEST_PHRASE = 20  # words
PHRASE_LETTERS = 12  # fewer may be one reduplicated word, written as phones or syllables
APART = ((3, 3), (6, 2))  # so many words, so many times, loop even with others between them
CONTENT_LETTERS = 4

Span = tuple[int, int]


@dataclass(frozen=True)
class Repetition:
    """How much a source repeats itself, which its translation may do too."""

    in_a_row: int = 1
    apart: int = 1
    stutters: bool = False

    @classmethod
    def of(cls, source: str) -> "Repetition":
        words = WORD.findall(source.casefold())
        content = [word for word in words if len(word) >= CONTENT_LETTERS]
        counts = [*Counter(content).values(), *Counter(_grams(words, 2)).values()]
        in_a_row = max((times for _, _, times in _runs(words)), default=1)
        return cls(in_a_row, max(counts, default=1), _stutter(source) is not None)


def loops(text: str, source: Repetition) -> bool:
    return _repeat_in(text, source) is not None


def without_loops(text: str, source: Repetition) -> str:
    while span := _repeat_in(text, source):
        text = text[: span[0]] + text[span[1] :]
    return text


def echoes(text: str, source: Repetition) -> int:
    """Phrases that come more often than any does in the source. Real text has a few of them."""
    counts = Counter(_grams(text.casefold().split(), 3))
    return sum(
        times - source.apart
        for phrase, times in counts.items()
        if times > source.apart and len("".join(phrase)) > 3
    )


def repeated_share(text: str, source: Repetition) -> float:
    """Of its characters, in long words that come more often than any does in the source."""
    counts = Counter(word for word in WORD.findall(text.casefold()) if len(word) > CONTENT_LETTERS)
    repeated = (len(word) * max(times - source.apart, 0) for word, times in counts.items())
    return sum(repeated) / max(len(text), 1)


def _repeat_in(text: str, source: Repetition) -> Span | None:
    """The characters that a loop could do without."""
    if not source.stutters and (span := _stutter(text)):
        return span
    found = list(TOKEN.finditer(text))
    found = [each for each in found if each[0][-1].isalnum() or LETTER.search(each[0])]
    words = [each[0].lstrip(EDGES).casefold() for each in found]
    if len(set(_grams(words, 2))) >= len(words) - 1:
        return None

    def span_of(first: int, stop: int) -> Span:
        return found[first - 1].end(), found[stop - 1].end()

    for first, size, times in _runs(words):
        is_phrase = size > 2 and len("".join(words[first : first + size])) >= PHRASE_LETTERS
        if times > max(source.in_a_row, 1 if is_phrase else 2):
            kept = 2 if (size, times) == (1, 3) else 1  # it may be meant, for emphasis
            return span_of(first + size * kept, first + size * times)
    for size, too_often in APART:
        grams = list(_grams(words, size))
        for gram, times in Counter(grams).items():
            if times >= max(too_often, source.apart + 1) and len("".join(gram)) > 2 * size:
                last = len(grams) - 1 - grams[::-1].index(gram)
                return span_of(last, last + size)
    return None


def _stutter(text: str) -> Span | None:
    for word in LONG_WORD.finditer(text):
        if (found := STUTTER.search(text, *word.span())) and LETTER.search(found[1]):
            return found.end(1), found.end()
    return None


def _runs(words: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    """Each phrase that comes again at once: its first word, its size, and how often it comes."""
    for size in range(1, min(len(words) // 2, LONGEST_PHRASE) + 1):
        matched = 0
        for place in range(size, len(words) + 1):
            if place < len(words) and words[place] == words[place - size]:
                matched += 1
                continue
            if matched >= size:
                yield place - matched - size, size, 1 + matched // size
            matched = 0


def _grams(words: Sequence[str], size: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(size)), strict=False)
