"""What the training pairs show about their translators: how they write numbers, whether they copy
names, and how much text they take at once. It holds words of the corpus, and no sentence."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import regex

from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.literals import (
    MARKUP,
    MYRIADS,
    NUMBER,
    THOUSANDS,
    WORD,
    is_capitalised,
    numbers_in,
    value_of,
)
from fairseq_s2sdm.text.sentences import sentences_of
from fairseq_s2sdm.text.text import Pair

MOST_PAIRS, MOST_WORDS = 20_000, 50_000  # spread over a larger corpus, to keep the start quick
FEWEST_CASES, FEWEST_IN_VALID, COMMON_TAG = 3, 20, 20
USUAL = 0.6  # of the cases, for a way of writing to count as the language's
LEAST_LIFT, LEAST_EVIDENCE = 3, 7.0  # how much likelier a number's word is beside it, and in nats
MOST_SPELLINGS = 5  # more words than these are a sentence that the corpus repeats
NAMES_COPIED = 0.3  # of the rare capitalised words. German's nouns, or another script, give a tenth
PARAGRAPHS = 0.2  # of the pairs have several sentences, in a corpus of verses or paragraphs
LONGEST_PARAGRAPH, LONGEST_SENTENCE = 0.9, 0.995  # quantiles
OTHER_MARK = {".": ",", ",": "."}
TONAL = 0.3  # of the targets have digits of their own, where those are letters or tones
LEAST_PRECISION = 0.1  # of the pairs with a number's words have its digits
APOSTROPHE = regex.compile(r"(?<=[\p{L}\p{M}])['’‘ʼ´`](?=\p{L})")
CONSISTENT = 0.9  # of a text's apostrophes are of one kind

Spellings = dict[str, list[list[str]]]  # as {"3": [["three"], ["march"]]}


@dataclass(frozen=True)
class Habits:
    """The defaults are for a model whose pairs are not known."""

    # The ways in which that side spells a number that the other has in digits.
    spelt_in_targets: Spellings = field(default_factory=dict)
    spelt_in_sources: Spellings = field(default_factory=dict)
    # The target's zero, and its thousands and decimal separators, where they are not the source's.
    notation: dict[str, str] = field(default_factory=dict)
    copies_names: bool = False
    words: list[str] = field(default_factory=list)  # the source's but for names, as usually cased
    novelty: float = 1.0  # the share of new text's words that should be missing from them
    length_ratio: float = 0.0  # of a target's characters to its source's
    paragraph: int = 0  # the characters that several sentences may have together
    sentence: int = 0  # those that few sentences exceed
    markup: list[str] = field(default_factory=list)  # common tags and placeholders, as <b> or %s
    writes_with_digits: bool = False  # the target language does, so they need be no numbers
    apostrophe: str = ""  # validation's one kind, where the training targets mix several

    def written(self, number: str) -> str:
        """In the target language's notation."""
        number = value_of(number) if number[-1] in MYRIADS else number
        # The notation holds only what differs, so it also shows the source's decimal mark.
        ours = OTHER_MARK.get(self.notation.get("decimal", ""), self.notation.get("thousands", ""))
        marks = {"decimal": OTHER_MARK[ours]} if ours in OTHER_MARK else {}
        for place, kind in _separators(number).items():
            kind = "decimal" if number[place] == ours and number.count(ours) == 1 else kind
            mark = (marks | self.notation).get(kind, number[place])
            number = number[:place] + mark + number[place + 1 :]
        if zero := self.notation.get("zero"):
            digits = {each: unicodedata.decimal(each) for each in number if each.isdecimal()}
            return number.translate({ord(each): ord(zero) + n for each, n in digits.items()})
        return number


def habits_in(data: DataFolder) -> Habits:
    """Of a folder's training pairs, if it has any."""
    if "train" not in data.splits:
        return Habits()
    valid = _pairs_of(data, "valid") if "valid" in data.splits else []
    return learn_habits(_pairs_of(data, "train"), data.source_pipeline.language, valid)


def _pairs_of(data: DataFolder, split: str) -> list[Pair]:
    rows = range(0, size := data.size(split), max(1, math.ceil(size / MOST_PAIRS)))
    sides = []
    for folder in (data, data.in_direction(data.target_lang, data.source_lang)):
        if data.raw_file(split, folder.source_lang).is_file():
            sides.append(folder.sources(split)[:: rows.step])
        else:  # tokenised text will do
            ids, symbols = folder.source_ids(split), folder.source_dictionary.symbols
            subwords = (" ".join(symbols[i] for i in ids[row][:-1].tolist()) for row in rows)
            sides.append(list(map(folder.source_pipeline.segmenter.join, subwords)))
    return list(zip(*sides, strict=True))


def learn_habits(pairs: Sequence[Pair], language: str, valid: Sequence[Pair] = ()) -> Habits:
    """`valid` makes two choices: which apostrophe is written, and that names are copied, which
    folk tales or a Bible may not show."""
    if not (pairs := [pair for pair in pairs if all(pair)]):
        return Habits()
    lengths = np.array([list(map(len, pair)) for pair in pairs])
    several = np.array([len(sentences_of(source, language)) > 1 for source, _ in pairs])
    of_paragraphs = several.mean() >= PARAGRAPHS
    copies_names = _copies_names(pairs, FEWEST_CASES) or _copies_names(valid, FEWEST_IN_VALID)
    words, novelty = _words(pairs, copies_names=copies_names)
    with_own_digits = [bool({*numbers_in(t)} - {*numbers_in(s)}) for s, t in pairs]
    tags = Counter(tag for source, _ in pairs for tag in MARKUP.findall(source))
    return Habits(
        spelt_in_targets=_spelt_out(pairs, USUAL),
        spelt_in_sources=_spelt_out([(target, source) for source, target in pairs], 0),
        notation=_notation(pairs),
        copies_names=copies_names,
        words=words,
        novelty=novelty,
        length_ratio=round(float(np.median(lengths[:, 1] / lengths[:, 0])), 3),
        paragraph=int(np.quantile(lengths[several, 0], LONGEST_PARAGRAPH)) if of_paragraphs else 0,
        sentence=int(np.quantile(lengths[:, 0], LONGEST_SENTENCE)),
        apostrophe=_apostrophe(pairs, valid),
        writes_with_digits=bool(np.mean(with_own_digits) >= TONAL),
        markup=sorted(tag for tag, count in tags.items() if count >= COMMON_TAG and '"' not in tag),
    )


def _apostrophe(pairs: Sequence[Pair], valid: Sequence[Pair]) -> str:
    """A glottal stop is typed in as many ways as a corpus has sources."""
    trained, wanted = (
        Counter(mark for _, target in own for mark in APOSTROPHE.findall(target))
        for own in (pairs, valid)
    )
    for mark, count in wanted.most_common(1):
        is_clear = count >= max(FEWEST_IN_VALID, CONSISTENT * wanted.total())
        if is_clear and 0 < trained[mark] < CONSISTENT * trained.total():
            return mark
    return ""


def _copies_names(pairs: Sequence[Pair], fewest: int) -> bool:
    seen, is_copied = Counter[str](), dict[str, bool]()
    for source, target in pairs:
        words, theirs = WORD.findall(source), set(WORD.findall(target.casefold()))
        seen.update(map(str.casefold, words))
        is_copied |= {w.casefold(): w.casefold() in theirs for w in words[1:] if is_capitalised(w)}
    rare = [own for key, own in is_copied.items() if seen[key] == 1]
    return len(rare) >= fewest and sum(rare) >= NAMES_COPIED * len(rare)


def _words(pairs: Sequence[Pair], *, copies_names: bool) -> tuple[list[str], float]:
    """`words` and `novelty`."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    seen, copied = Counter[str](), Counter[str]()
    for source, target in pairs:
        theirs = set(WORD.findall(target.casefold()))
        for place, word in enumerate(WORD.findall(source)):
            if word.isdecimal():
                continue
            seen[key := word.casefold()] += 1
            copied[key] += key in theirs
            # A sentence's first word, or one in capitals, says little of how it is usually cased.
            spellings[key][word] += 1 if place == 0 or word.isupper() else 100
    usual = {key: own.most_common(1)[0][0] for key, own in spellings.items()}
    ordinary = [
        key
        for key, count in seen.most_common()
        if not (copies_names and is_capitalised(usual[key]) and 2 * copied[key] >= count)
    ]
    # A word that was seen once stands for those not yet seen, as do any that are not kept.
    unseen = sum(seen[k] for place, k in enumerate(ordinary) if seen[k] == 1 or place >= MOST_WORDS)
    novelty = unseen / max(sum(seen[key] for key in ordinary), 1)
    return sorted(usual[key] for key in ordinary[:MOST_WORDS]), round(novelty, 4)


def _spelt_out(pairs: Sequence[Pair], least_share: float) -> Spellings:
    """For a number that the first side has in digits, the words that the second has in its place,
    if it is spelt out in that share of its pairs."""
    seen, spelt = Counter[str](), Counter[str]()
    beside: dict[str, Counter[str]] = defaultdict(Counter)
    rows_with: dict[str, set[int]] = defaultdict(set)  # each word of the second side
    unmatched: list[set[str]] = []
    for row, (first, second) in enumerate(pairs):
        words = {word for word in WORD.findall(second.casefold()) if not word.isdigit()}
        for word in words:
            rows_with[word].add(row)
        seen.update(ours := set(numbers_in(first)))
        unmatched.append(ours - set(numbers_in(second)))
        spelt.update(unmatched[-1])
        for number in unmatched[-1]:
            beside[number].update(words)

    def stand_for(words: list[str], number: str) -> bool:
        """The word "four" is in 1994 and "people" is near 9, but neither stands for it."""
        own = [unmatched[row] for row in set.intersection(*(rows_with[word] for word in words))]
        meant = sum(number in each for each in own)
        return 2 * meant > sum(map(bool, own)) and meant >= LEAST_PRECISION * len(own)

    found = {}
    for number, cases in spelt.items():
        telling = sorted(
            word
            for word, count in beside[number].items()
            if count >= FEWEST_CASES
            if (lift := count / cases * len(pairs) / len(rows_with[word])) >= LEAST_LIFT
            if count * math.log(lift) >= LEAST_EVIDENCE
        )
        usual = [word for word in telling if beside[number][word] >= USUAL * cases]
        ways = [usual] if usual else [[word] for word in telling if len(number) <= 2]
        ways = [way for way in ways if len(way) <= MOST_SPELLINGS and stand_for(way, number)]
        if ways and cases >= least_share * seen[number]:
            found[number] = ways
    return found


def _notation(pairs: Iterable[Pair]) -> dict[str, str]:
    cases: dict[str, Counter[str]] = defaultdict(Counter)
    for source, target in pairs:
        theirs = {value_of(number): number for number in NUMBER.findall(target)}
        for number in NUMBER.findall(source):
            if (other := theirs.get(value_of(number))) is None:
                continue
            cases["zero"][_zero_of(other) * (_zero_of(other) != _zero_of(number))] += 1
            if len(other) == len(number):
                for place, kind in _separators(number).items():
                    cases[kind][other[place] * (other[place] != number[place])] += 1
    return {
        kind: mark
        for kind, ways in cases.items()
        for mark, count in ways.most_common(1)
        if mark and count >= max(FEWEST_CASES, USUAL * ways.total())
    }


def _separators(number: str) -> dict[int, str]:
    """The place and the kind of each, in a quantity. A time or a date has none."""
    kinds = {found.start(): "thousands" for found in THOUSANDS.finditer(number)}
    others = [place for place, each in enumerate(number) if not (each.isdigit() or place in kinds)]
    if len(others) > 1 or ":" in number:
        return {}
    return kinds | dict.fromkeys(others, "decimal")


def _zero_of(number: str) -> str:
    return chr(ord(number[0]) - unicodedata.decimal(number[0]))
