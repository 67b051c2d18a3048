"""Makes a model's output hold what its sentence must keep, and no loop or number of its own.

`draft` is quick, and is run on every candidate of a search. `finish` asks the model where anything
that is still missing belongs.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import regex
from rapidfuzz.distance import Indel

from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.habits import APOSTROPHE, Habits, Spellings
from fairseq_s2sdm.text.languages import WRITTEN_WITHOUT_SPACES
from fairseq_s2sdm.text.literals import (
    MARKUP,
    NUMBER,
    SPACED,
    UNSPACED,
    WORD,
    is_capitalised,
    value_of,
)
from fairseq_s2sdm.text.loops import echoes, loops, without_loops
from fairseq_s2sdm.translating.reading import Kept, Sentence

GARBLED = 0.55  # a word that shares this much with a name is the model's try at it
GOOD_START = 0.1
SAID_AGAIN = 0.8  # and one that shares this much with a name already written, a second try
RENDERED = 3.0  # nats that a word loses without an item of the source, if it stands for that item
NEARNESS = 6.0  # nats that a place loses for being a whole sentence away from the source's
MOST_PLACES, MOST_ASKED = 24, 6  # for an item, and lost items that the model is asked about
ATTACHED = rf"(?:(?!\d){SPACED}|[\p{{Sc}}%-])*+"
BEFORE_A_NUMBER = regex.compile(rf"(?<!\d){ATTACHED}|", regex.REVERSE)
AFTER_A_NUMBER = regex.compile(rf"{ATTACHED}(?!\d)|")
PLACE = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[^\s{UNSPACED}]*{SPACED}")  # a word, less its comma
DIGIT = regex.compile(r"\d")
SIDE_BY_SIDE = regex.compile(r"(\D)")
FIRST_LETTER = regex.compile(r"(?<=^\W*)\p{L}")
PAIRED = {"(": ")", "[": "]", "«": "»", "“": "”", "（": "）", "「": "」"}
LEFT_OVER = regex.compile(r" ?(?:\( ?\)|\[ ?\]|“ ?”)|(?<=[,;:]) ?[,;:]|^[,;:] ?")  # of what was cut
ASCII_END = regex.compile(r"[!-~]$")
STRAY_SPACE = regex.compile(r" (?= |$)|^ ")

Edit = tuple[int, int, str]  # characters, and what replaces them
Scorer = Callable[[list[str], Sequence[list[str]]], list[list[float]]]


@dataclass(frozen=True)
class Draft:
    text: str  # with stand-ins
    looped: bool
    echoes: int
    invented: int  # numbers that were taken out
    lost_numbers: list[Kept]
    lost_names: list[Kept]


class Mender:
    def __init__(self, data: DataFolder, habits: Habits, scorer: Scorer, longest: int) -> None:
        """longest: the most subwords of a target that the `scorer` takes."""
        self.source, self.target = data.source_pipeline, data.target_pipeline
        self.habits, self.scorer, self.longest = habits, scorer, longest
        self.space = "" if self.target.language in WRITTEN_WITHOUT_SPACES else " "
        self.stops = {*".!?;:,"} & {*"".join(self.target.vocabulary)} if self.space else set()
        self.has_capitals = any(is_capitalised(s.lstrip("▁")) for s in self.target.vocabulary)
        self.whole_words = {symbol.removeprefix("▁") for symbol in self.target.vocabulary}

    def draft(self, output: str, sentence: Sentence) -> Draft:
        straight = without_loops(output, sentence.repetition)
        text, lost_numbers, invented = self._with_numbers(straight, sentence)
        text, lost_names, surplus = self._with_names(text, sentence)
        if text != straight and loops(text, sentence.repetition):  # what was cut out had hidden it
            again = self.draft(without_loops(text, sentence.repetition), sentence)
            return replace(again, looped=True, invented=invented + again.invented)
        repeats = surplus + echoes(text, sentence.repetition)
        return Draft(text, straight != output, repeats, invented, lost_numbers, lost_names)

    def finish(self, draft: Draft, sentence: Sentence) -> str:
        text = draft.text
        lost = sorted([*draft.lost_numbers, *draft.lost_names], key=lambda item: item.place)
        for item in lost:
            text = self._with_item(text, item, sentence, ask=len(lost) <= MOST_ASKED)
        text = self._with_one_apostrophe(_tidied(text, sentence.shown), sentence.shown)
        if sentence.in_capitals:
            text = self._upper(text)
        elif sentence.lost_its_capital:
            text = FIRST_LETTER.sub(lambda letter: self._upper(letter[0]), text)
        numbers = {value_of(item.shown): item.text for item in sentence.numbers}
        names = {item.shown.casefold(): item.text for item in sentence.names if item.hidden}
        edits: list[Edit] = []
        for found in NUMBER.finditer(text):
            # Mending may have left two numbers side by side, which then read as one.
            parts = [found[0]] if value_of(found[0]) in numbers else SIDE_BY_SIDE.split(found[0])
            written = "".join(numbers.get(value_of(part), part) for part in parts)
            edits.append((found.start(), found.end(), written))
        edits += [
            (w.start(), w.end(), names[k])
            for w in WORD.finditer(text)
            if (k := w[0].casefold()) in names
        ]
        for mark in sentence.marks:
            place = min(_places(text), key=lambda place: abs(place - mark.place * len(text)))
            edits.append(self._insertion(place, mark.text))
        return sentence.before + _edited(text, edits) + sentence.after

    def joined(self, texts: Sequence[str], sentences: Sequence[Sentence]) -> str:
        """One line. A sentence that the model left open gets its source's mark, if more follows."""
        marks = [each.shown[-1:] * (each.shown[-1:] in self.stops) for each in sentences[:-1]]
        ended = (t + m * t[-1:].isalnum() for t, m in zip(texts, [*marks, ""], strict=False))
        # Even without spaces, two addresses or numbers must not run together.
        spaced = (t + " " * bool(not self.space and ASCII_END.search(t)) for t in ended)
        return self.space.join(filter(None, spaced)).rstrip(" ")

    def _with_numbers(self, text: str, sentence: Sentence) -> tuple[str, list[Kept], int]:
        """The text, the numbers that it lacks, and how many of its own were taken out."""
        wanted, strays, edits = defaultdict(list), [], list[Edit]()
        for item in sentence.numbers:
            wanted[value_of(item.shown)].append(item)
        for found in NUMBER.finditer(text):
            if items := wanted.get(value := value_of(found[0])):
                if (item := items.pop(0)).hidden:
                    edits.append((*_with_attached(found), item.shown))
            elif not _spells(sentence.shown, value, self.habits.spelt_in_sources):
                strays += [found] * (not self.habits.writes_with_digits)
        lost = [
            item
            for value, items in wanted.items()
            for item in items
            if item.hidden or not _spells(text, value, self.habits.spelt_in_targets)
            if not (MARKUP.fullmatch(item.text) and item.text in text)  # written out of habit
        ]
        # A stray is the model's try at the lost number that it is most like, or nearest to.
        while lost and strays:
            item, stray = max(
                ((item, stray) for item in lost for stray in strays),
                key=lambda pair: _likeness(*pair),
            )
            start, stop = _with_attached(stray) if item.hidden else stray.span()
            edits.append((start, stop, item.shown))
            lost.remove(item)
            strays.remove(stray)
        edits += [_removal(text, *_with_attached(stray)) for stray in strays]
        return _edited(text, edits), lost, len(strays)

    def _with_names(self, text: str, sentence: Sentence) -> tuple[str, list[Kept], int]:
        """The text with its names spelt right, those that it lacks, and how many came too often."""
        if not sentence.names:
            return text, [], 0
        spare = Counter(WORD.findall(sentence.shown.casefold()))
        names = {name.shown.casefold(): name for name in sentence.names}
        lost, others, surplus = dict(names), [], []
        for word in WORD.finditer(text):
            if (key := word[0].casefold()) in names:
                lost.pop(key, None)
                spare[key] -= 1
                surplus += [word] * (spare[key] < -1)  # once more may be for a pronoun
            elif key not in spare and (is_capitalised(word[0]) or not self.has_capitals):
                others.append(word)
        tries = [
            (likeness, key, word)
            for key in names
            for word in others
            if (likeness := _resemblance(key, word[0].casefold())) >= GARBLED
        ]
        edits: list[Edit] = []
        for likeness, key, word in sorted(tries, key=lambda each: -each[0]):
            if word not in others or not (key in lost or likeness >= SAID_AGAIN):
                continue
            others.remove(word)
            if _is_inflected(key, word[0].casefold()):
                lost.pop(key, None)
            elif key in lost:
                edits.append((word.start(), word.end(), lost.pop(key).shown))
            elif self.has_capitals:
                surplus.append(word)
        # One may have an affix, but Niger is not in Nigeria.
        rest = WORD.sub(lambda word: word[0] * (word[0] not in names), text.casefold())
        missing = [name for key, name in lost.items() if key not in rest]
        again = sum(spare[key] < 0 for key in names)
        return (
            _edited(text, [*edits, *(_removal(text, *w.span()) for w in surplus)]),
            missing,
            len(surplus) + again,
        )

    def _with_item(self, text: str, item: Kept, sentence: Sentence, *, ask: bool) -> str:
        """In place of the word that the model wrote for it, or else where it reads best."""
        places = sorted(_places(text), key=lambda place: abs(place - item.place * len(text)))
        # Beside another number, it could be read as its thousands.
        places = [p for p in places if not DIGIT.search(text, max(p - 1, 0), p + 2)] or places
        options = [
            _edited(text, [self._insertion(p, item.shown)])
            for p in places[: MOST_PLACES if ask else 1]
        ]
        options = _beside_its_other_part(text, item, sentence) or options
        if not (text and ask) or self.target.lacks_subword_model:
            return options[0]
        source = sentence.subwords
        target, *encoded = (self.target.encode(each).split() for each in (text, *options))
        if max(map(len, encoded)) > self.longest:
            return options[0]
        if span := self._rendering(text, target, item, sentence):
            return _edited(text, [(*span, item.shown)])
        fits = [
            sum(scores) - NEARNESS * abs(place / len(text) - item.place)
            for scores, place in zip(self.scorer(source, encoded), places, strict=False)
        ]
        return options[fits.index(max(fits))]

    def _rendering(
        self, text: str, target: list[str], item: Kept, sentence: Sentence
    ) -> tuple[int, int] | None:
        """The word of the text that the model would not have written without the item."""
        without = self.source.encode(sentence.shown.replace(item.shown, " ")).split()
        if not 0 < len(without) <= len(sentence.subwords):
            return None
        (given,), (spared,) = (self.scorer(s, [target]) for s in (sentence.subwords, without))
        gains = [a - b for a, b in zip(given, spared, strict=True)]
        words = list(PLACE.finditer(text))
        ends = [0, *(len(self.target.encode(text[: word.end()]).split()) for word in words)]
        carried = {*WORD.findall(sentence.shown.casefold())}
        found = [
            (sum(gains[start:stop]), word.span())
            for word, (start, stop) in zip(words, pairwise(ends), strict=True)
            if not carried & {*WORD.findall(word[0].casefold())}
            if not NUMBER.search(text, max(word.start() - 2, 0), word.end() + 2)
        ]
        gain, span = max(found, default=(0.0, (0, 0)))
        return span if gain >= RENDERED else None

    def _with_one_apostrophe(self, text: str, source: str) -> str:
        """A word that is copied keeps its own."""
        if not (mark := self.habits.apostrophe):
            return text
        return PLACE.sub(lambda w: w[0] if w[0] in source else APOSTROPHE.sub(mark, w[0]), text)

    def _upper(self, text: str) -> str:
        dotted = text.replace("i", "İ") if self.target.language in ("tr", "az") else text
        return dotted.upper() if self.has_capitals else text

    def _insertion(self, place: int, item: str) -> Edit:
        space = self.space or " " * item[:1].isdigit()  # lest two numbers join
        return place, place, f"{space}{item}" if place else f"{item}{space}"


def _tidied(text: str, source: str) -> str:
    """Without empty or unmatched brackets and doubled commas, unless the source has such."""
    for opening, closing in PAIRED.items():
        if text.count(opening) != text.count(closing) and "„" not in text:
            theirs = source.count(opening) - source.count(closing)
            odd = [] if theirs or source.count('"') % 2 else _unmatched(text, opening, closing)
            if odd and text[odd[0]] == opening and source.rstrip(".,").endswith(closing):
                text, odd = text.removesuffix('"') + closing, odd[1:]
            text = _edited(text, [(place, place + 1, "") for place in odd])
    return text if LEFT_OVER.search(source) else LEFT_OVER.sub("", text)


def _unmatched(text: str, opening: str, closing: str) -> list[int]:
    odd: list[int] = []
    for place, sign in enumerate(text):
        if sign == closing and odd and text[odd[-1]] == opening:
            odd.pop()
        elif sign in (opening, closing):
            odd.append(place)
    return odd


def _places(text: str) -> list[int]:
    """Where something can be put in: at the start, and after each word."""
    return [0, *(word.end() for word in PLACE.finditer(text))]


def _beside_its_other_part(text: str, item: Kept, sentence: Sentence) -> list[str]:
    """The one text that keeps a name of several words together and in order, if it is such."""
    names = {name.shown for name in sentence.names}
    written = {word[0]: word for word in WORD.finditer(text)}
    for first, second in pairwise(WORD.finditer(sentence.shown)):
        if {first[0], second[0]} <= names and sentence.shown[first.end() : second.start()] == " ":
            if second[0] == item.shown and (before := written.get(first[0])):
                end = min(place for place in (*_places(text), len(text)) if place >= before.end())
                return [f"{text[:end]} {item.shown}{text[end:]}"]
            if first[0] == item.shown and (after := written.get(second[0])):
                return [f"{text[: after.start()]}{item.shown} {text[after.start() :]}"]
    return []


def _spells(text: str, value: str, spellings: Spellings) -> bool:
    """With no other number's word beside them, since "twenty one" does not spell 20."""
    if value not in spellings:
        return False
    words, ways = WORD.findall(text.casefold()), [way for own in spellings.values() for way in own]
    # A word that is in one longer spelling alone may be there by chance.
    uses = Counter(word for way in ways for word in way * (1 + (len(way) == 1)))
    joined = [{*pair} for pair in pairwise(words) if min(uses[word] for word in pair) > 1]
    return any(
        own.issubset(words) and not any(pair & own and pair - own for pair in joined)
        for own in map(set, spellings[value])
    )


def _resemblance(name: str, word: str) -> float:
    """A model that garbles a name has mostly begun it well."""
    return Indel.normalized_similarity(name, word) + GOOD_START * (name[:3] == word[:3])


def _is_inflected(name: str, word: str) -> bool:
    """With an affix, as many languages give to names. A letter or a piece again is a slip."""
    affix = word.replace(name, "", 1)
    return name in word and len(affix) > 1 and affix not in name


def _removal(text: str, start: int, stop: int) -> Edit:
    return start - text[:start].endswith(" "), stop, ""


def _likeness(item: Kept, stray: regex.Match[str]) -> float:
    distance = abs(item.place - stray.start() / len(stray.string))
    return Indel.normalized_similarity(item.shown, stray[0]) - distance


def _with_attached(number: regex.Match[str]) -> tuple[int, int]:
    """With the letters and signs that touch it and no other, as in GH¢150 or 19-year."""
    before = next(BEFORE_A_NUMBER.finditer(number.string, 0, number.start()))
    after = next(AFTER_A_NUMBER.finditer(number.string, number.end()))
    return before.start(), after.end()


def _edited(text: str, edits: Sequence[Edit]) -> str:
    """Of two edits that overlap, the second only adds its text."""
    parts, done = [], 0
    for start, stop, new in sorted(edits):
        parts += [text[done:start], new]
        done = max(done, stop)
    return STRAY_SPACE.sub("", "".join([*parts, text[done:]])) if edits else text
