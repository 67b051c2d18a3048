"""From a line of raw text to the sentences that the model reads, and what each must keep.

What a model would garble is hidden from it behind a stand-in, a short number that it need only
copy. `mending.py` puts it back.
"""

import math
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from itertools import count

import regex

from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.habits import Habits
from fairseq_s2sdm.text.languages import lowercase
from fairseq_s2sdm.text.literals import (
    AMOUNT,
    CODE,
    LETTER,
    MARKUP,
    NUMBER,
    SPACED,
    VERBATIM,
    WORD,
    is_capitalised,
    numbers_in,
)
from fairseq_s2sdm.text.loops import Repetition
from fairseq_s2sdm.text.sentences import ORDINALS_WITH_A_DOT, clauses_of, sentences_of
from fairseq_s2sdm.text.text import normalize

LIST_MARK = regex.compile(r"(?:[-–—*•·#>]+ |\(?(?:\d{1,3}(?:\.\d{1,3})*|[a-z])\) )")
NUMBERED = regex.compile(r"\d{1,3}(?:\.\d{1,3})*\. (?=\p{Lu})")
UNIT = regex.compile(rf"{SPACED}+|[^ ]\p{{M}}*")  # of a text that is tried on the dictionary
HIDDEN_RUN = regex.compile(r"(?<!0)(?:0++ ?)*+h(?: ?[h0])*+")  # over `_kind_of` each character
JOINS = regex.compile(SPACED)  # what would make one word with a stand-in
WITH_A_DIGIT = regex.compile(rf"(?<!{SPACED}){SPACED}*?\p{{Ll}}\d{SPACED}*")  # as mp3 or covid19
TONAL_SHARE = 0.1  # of a language's words have a digit, if its spelling marks tones by them
FIRST_WORD = regex.compile(r"\W*(\p{Lu}[\p{Ll}\p{M}]+)\b(?![ -]\p{Lu})")  # unless a name goes on
FAMILIAR = 3  # characters for each subword: the model has often seen such a code, or such words
HEADING_WORDS, HEADING_SHARE = 4, 0.8
CACHED_WORDS = 100_000


@dataclass(frozen=True)
class Kept:
    """A number, a name or a stand-in that the model reads, or a mark that it is spared."""

    shown: str  # empty for a mark
    text: str  # what the translation gets
    place: float  # from 0 to 1, in its sentence
    hidden: bool = False  # `shown` stands in for it


@dataclass(frozen=True)
class Sentence:
    shown: str  # what the model reads. If it is empty, the sentence stays as `before` has it
    subwords: list[str] = field(default_factory=list)
    before: str = ""
    after: str = ""
    numbers: list[Kept] = field(default_factory=list)
    names: list[Kept] = field(default_factory=list)
    marks: list[Kept] = field(default_factory=list)
    in_capitals: bool = False
    lost_its_capital: bool = False  # its first word is shown in small letters
    unknown_letters: int = 0
    ordinary_words: int = 0  # those that are no names
    novelty: float = 0.0  # the share of them that the training text lacks

    @cached_property
    def repetition(self) -> Repetition:
        return Repetition.of(self.shown)


class Reader:
    def __init__(self, data: DataFolder, habits: Habits, limit: int) -> None:
        """limit: the most subwords that the model takes."""
        self.habits, self.limit, self.pipeline = habits, limit, data.source_pipeline
        self.dictionary = data.source_dictionary
        self.usual_case = {word.casefold(): word for word in habits.words}
        spelt_with_digits = sum(bool(WITH_A_DIGIT.match(word)) for word in habits.words)
        self.digits_are_rare = spelt_with_digits <= TONAL_SHARE * len(habits.words)
        self.subwords = lru_cache(CACHED_WORDS)(lambda text: self.pipeline.encode(text).split())

    def read(self, line: str) -> list[Sentence]:
        return [read for part in self.parts(line) for read in self._read_to_fit(part)]

    def parts(self, line: str) -> list[str]:
        line, habits = normalize(line), self.habits
        parts: list[str] = []
        for sentence in sentences_of(line, self.pipeline.language) if line else ():
            if parts and len(joined := parts[-1] + sentence) <= habits.paragraph:
                parts[-1] = joined  # as the corpus has them
            else:
                parts.append(sentence)
        return parts

    def from_subwords(self, subwords: list[str]) -> Sentence:
        """Where there is no raw text, nothing can be hidden."""
        shown = self.pipeline.decode(" ".join(subwords))
        return self._described(Sentence(shown, subwords), [])

    def _read_to_fit(self, text: str) -> list[Sentence]:
        read = cache(lambda part: self._sentence(part.strip()))
        usual = max(self.habits.sentence, self.habits.paragraph) or len(text)
        clauses = clauses_of(text, usual, lambda part: len(read(part).subwords) <= self.limit)
        return list(map(read, clauses))

    def _sentence(self, text: str) -> Sentence:
        mark = LIST_MARK.match(text)
        if self.pipeline.language not in ORDINALS_WITH_A_DOT:
            mark = mark or NUMBERED.match(text)
        before, rest = (mark[0], text[mark.end() :]) if mark else ("", text)
        spans, unknown_letters = self._spans_to_hide(rest)
        edges = [0, *(edge for span in spans for edge in span), len(rest)]
        plain = [rest[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)]
        if not LETTER.search("".join(plain)):
            return Sentence("", before=text, unknown_letters=unknown_letters)

        recased, in_capitals = self._as_in_a_sentence(plain)
        stand_ins, shown, after, hidden = self._stand_ins(rest), recased[0], "", []
        for (start, stop), following in zip(spans, recased[1:], strict=True):
            item, place = rest[start:stop], _place(rest, start, stop)
            is_mark = not any(map(str.isalnum, item))
            if is_mark and not shown.strip():
                before += shown + item + " " * following.startswith(" ")
                shown, following = "", following.lstrip()
            elif is_mark and stop == len(rest):
                after = " " * shown.endswith(" ") + item
            else:
                if AMOUNT.fullmatch(item):
                    item = NUMBER.sub(lambda number: self.habits.written(number[0]), item)
                stand_in = "" if is_mark else self._without_accents(item) or next(stand_ins)
                hidden.append(Kept(stand_in, item, place, hidden=True))
                spaces = [" " * bool(JOINS.match(sign)) for sign in (shown[-1:], following)]
                shown += stand_in.join(spaces) or " "
            shown += following
        shown, lowered = self._with_familiar_start(" ".join(shown.split()))
        sentence = Sentence(shown, self.subwords(shown), before, after, in_capitals=in_capitals)
        sentence = replace(sentence, lost_its_capital=lowered, unknown_letters=unknown_letters)
        return self._described(sentence, hidden)

    def _with_familiar_start(self, text: str) -> tuple[str, bool]:
        """A common word that has seldom begun a sentence looks like a name, and would be copied."""
        if self.habits.copies_names and (first := FIRST_WORD.match(text)):
            usual = self.usual_case.get(first[1].casefold(), first[1])
            if usual.islower() and len(self.subwords(usual)) < len(self.subwords(first[1])):
                return text.replace(first[1], usual, 1), True
        return text, False

    def _described(self, sentence: Sentence, hidden: list[Kept]) -> Sentence:
        shown, behind = sentence.shown, {each.shown: each for each in hidden}
        numbers = [
            behind.get(found[0])
            or Kept(found[0], self.habits.written(found[0]), _place(shown, *found.span()))
            for found in NUMBER.finditer(shown)
        ]
        names = [each for each in hidden if LETTER.search(each.shown)]
        names += [Kept(t[0], t[0], _place(shown, *t.span())) for t in MARKUP.finditer(shown)]
        ordinary = unseen = 0
        for found in WORD.finditer(shown):
            if (word := found[0]) in behind or word.isdecimal():
                continue
            known = word.casefold() in self.usual_case
            if not known and self._is_name(word, first=not (ordinary or names)):
                names.append(Kept(word, word, _place(shown, *found.span())))
            else:
                ordinary, unseen = ordinary + 1, unseen + (not known)
        marks = [each for each in hidden if not each.shown]
        novelty = unseen / ordinary if ordinary and self.usual_case else 0.0
        sentence = replace(sentence, ordinary_words=ordinary, novelty=novelty)
        return replace(sentence, numbers=numbers, names=names, marks=marks)

    def _is_name(self, word: str, *, first: bool) -> bool:
        """Of a word that the training text does not translate. Any first word has a capital."""
        if not (self.habits.copies_names and is_capitalised(word) and word.isalpha()):
            return False
        return not (first and self._is_familiar(lowercase(word, self.pipeline.language)))

    def _is_familiar(self, text: str) -> bool:
        return len(text) >= FAMILIAR * len(self.subwords(text))

    def _spans_to_hide(self, text: str) -> tuple[list[tuple[int, int]], int]:
        """In order. Then how many letters are hidden because the model has never seen them."""
        taken, unknown_letters = [False] * len(text), 0

        def take(found: regex.Match[str]) -> None:
            taken[found.start() : found.end()] = [True] * len(found[0])

        for found in (*VERBATIM.finditer(text), *AMOUNT.finditer(text)):
            if found[0] not in self.habits.markup:
                take(found)
        for found in (*CODE.finditer(text), *WITH_A_DIGIT.finditer(text * self.digits_are_rare)):
            if not self._is_familiar(found[0]):
                take(found)
        if not self._is_known(text):
            for found in (*NUMBER.finditer(text), *UNIT.finditer(text)):
                spellings = found[0], self._usual_spelling(found[0]) * found[0].isupper()
                if not any(map(self._is_known, filter(None, spellings))):
                    is_free = not all(taken[found.start() : found.end()])
                    unknown_letters += is_free * len(LETTER.findall(found[0]))
                    take(found)
        # A stand-in that is only a space or a mark from another number would read as part of it.
        kinds = (
            "h" if hidden else _kind_of(sign) for hidden, sign in zip(taken, text, strict=True)
        )
        runs = HIDDEN_RUN.finditer("".join(kinds))
        return [run.span() for run in runs], unknown_letters

    def _is_known(self, text: str) -> bool:
        return self.dictionary.unk() not in map(self.dictionary.index, self.subwords(text))

    def _without_accents(self, word: str) -> str:
        """A name with a letter that the model lacks is best shown as a name."""
        plain = regex.sub(r"\p{M}", "", unicodedata.normalize("NFD", word))
        return plain if plain != word and plain.isalpha() and self._is_known(plain) else ""

    def _stand_ins(self, text: str) -> Iterator[str]:
        """Too long to be spelt out. They are empty for a model that has seen no digits."""
        used = set(numbers_in(text))
        for number in (str(100 + 137 * step % 900 + 900 * (step // 900)) for step in count(2)):
            if number not in used and number not in self.habits.spelt_in_targets:
                yield number * self._is_known(number)

    def _as_in_a_sentence(self, texts: list[str]) -> tuple[list[str], bool]:
        """The parts of a heading with its words' usual case, and whether it was all in capitals."""
        words = [word for text in texts for word in WORD.findall(text) if word.isalpha()]
        cased = [word for word in words if len(word) > 3] or words
        in_capitals = sum(map(str.isupper, cased)) >= HEADING_SHARE * len(cased)
        is_open = texts[-1].rstrip()[-1:] != "."
        as_title = is_open and len(words) >= HEADING_WORDS and all(map(is_capitalised, cased))
        if not (in_capitals or as_title) or not any(map(is_capitalised, words)):
            return texts, False

        def respelt(word: regex.Match[str]) -> str:
            """In a title, a word that is not known to be common may be a name."""
            usual = self._usual_spelling(word[0])
            is_common = word[0].casefold() in self.usual_case or len(self.subwords(usual)) == 1
            return usual if in_capitals or is_common or all(map(is_capitalised, words)) else word[0]

        recased = [WORD.sub(respelt, text) for text in texts]
        if first := LETTER.search(recased[0]):
            start = first.start()
            recased[0] = recased[0][:start] + texts[0][start] + recased[0][start + 1 :]
        return recased, in_capitals and recased != texts

    def _usual_spelling(self, word: str) -> str:
        """By the training text's words or, without them, by how common its subwords are."""
        small = lowercase(word, self.pipeline.language)
        if (usual := self.usual_case.get(small.casefold())) or not word.isalpha():
            return usual or word
        spellings = [word, word[0] + small[1:], *[small] * (not self.habits.copies_names)]
        return max(spellings, key=self._log_frequency)

    def _log_frequency(self, word: str) -> float:
        counts = (self.dictionary.count[self.dictionary.index(s)] for s in self.subwords(word))
        return sum(math.log((each + 0.1) / self._subwords_seen) for each in counts)

    @cached_property
    def _subwords_seen(self) -> int:
        return sum(self.dictionary.count)


def _place(text: str, start: int, stop: int) -> float:
    return start / max(start + len(text) - stop, 1)


def _kind_of(sign: str) -> str:
    return "0" if sign.isdecimal() else " " if sign in " .,:/-–" else "x"
