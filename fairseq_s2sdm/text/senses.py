"""The senses of a dictionary's entry. Where a mark may as well be punctuation, nothing is split."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import product

import regex

from fairseq_s2sdm.text.cleaning import WORD, letter_count, word_count
from fairseq_s2sdm.text.text import Pair

Shares = Mapping[str, float]  # of a language's sentences that have each word

MAX_SENSES = 10  # on one side of an entry; the first are the common ones
GRAMMAR_SHARE, GRAMMAR_LETTERS = 0.02, 4  # a word so common and so short may be an article
SHORTEST_ALTERNATIVE = 4  # letters after a slash; fewer may be an ending or a unit
NOTE = regex.compile(r" ?[(\[{（][^()\[\]{}（）]*[)\]}）]")  # bank (of a river), Haus {n}
BETWEEN_SENSES = regex.compile(r"[;；؛|]| / ")
NUMBERED, NUMBER = regex.compile(r"\s*1[.)] .* 2[.)] "), regex.compile(r"(?:^| )\d[.)] ")
COMMA = regex.compile(r"[,，、،](?!\d)")
SENTENCE_END = regex.compile(r"\w{3}\p{Sentence_Terminal}$|[^.\P{Sentence_Terminal}]$")


def word_shares(lines: Sequence[str]) -> Shares:
    counts = Counter(word for line in lines for word in set(WORD.findall(line.lower())))
    return {word: count / len(lines) for word, count in counts.items()}


def senses(entry: Pair, shares: Sequence[Shares] = ({}, {})) -> list[Pair]:
    """The pairs of a word or phrase and its translation, without notes in brackets."""
    if all(cell.endswith(".") or SENTENCE_END.search(cell) for cell in entry):
        return [entry]
    if all(cell.startswith("-") for cell in entry):  # two endings are no two words
        return []
    sides = [_marked_senses(NOTE.sub("", cell)) for cell in entry]
    if all(len(side) > 1 for side in sides):
        # They are synonyms, or else listed in the same order. Either way, these are true.
        is_in_step = len(sides[0]) == len(sides[1])
        pairs = list(zip(*sides, strict=False))[: None if is_in_step else 1]
    else:
        pairs = list(product(*sides))
    found: list[Pair] = []
    for source, target in pairs:
        # "Haus" may be "house, place to live", but "yes of course" is "yee, butereevu".
        sources = _alternatives(source, shares[0]) if _is_word(target) else [source]
        targets = _alternatives(target, shares[1]) if _is_word(source) else [target]
        found += product(sources, targets)
    # A dictionary marks a stem by a hyphen, which no sentence has.
    return [(source.strip("-"), target.strip("-")) for source, target in found]


def _marked_senses(cell: str) -> list[str]:
    numbered = NUMBER.split(cell) if NUMBERED.match(cell) else [cell]
    parts = (" ".join(sense.split()) for part in numbered for sense in BETWEEN_SENSES.split(part))
    first, *rest = [*filter(WORD.search, parts)][:MAX_SENSES] or [""]
    return [first, *(sense for sense in rest if not sense.startswith("-"))] if first else []


def _is_word(sense: str) -> bool:
    bare = sense.removeprefix("to ")
    return word_count(bare) == 1 and not COMMA.search(sense) and "/" not in sense


def _alternatives(sense: str, shares: Shares) -> list[str]:
    """Those between commas or slashes. What follows the first may be only its article or ending."""
    parts = [part.strip() for part in COMMA.split(sense) if WORD.search(part)]
    if SENTENCE_END.search(sense) or not parts:
        return [sense]
    first, *rest = parts
    kept = [first, *(part for part in rest if not _is_grammar(part, first, shares))]
    return [word for part in kept[:MAX_SENSES] for word in _between_slashes(part, shares)]


def _is_grammar(part: str, first: str, shares: Shares) -> bool:
    """As in "Haus, das", "go, to", "Hund, -e" and "dog, n.", but not in "der, die, das"."""

    def is_common(word: str) -> bool:
        is_short = letter_count(word) <= GRAMMAR_LETTERS
        return is_short and shares.get(word.lower(), 0) > GRAMMAR_SHARE

    if part.startswith("-") or part.endswith(".") or part[0].isupper() != first[0].isupper():
        return True
    return (is_common(part) or letter_count(part) <= 2) and not is_common(first)


def _between_slashes(sense: str, shares: Shares) -> list[str]:
    """Only the corpus tells "house/home" from "acteur/trice"."""
    first, *rest = sense.split("/")
    are_words = all(map(WORD.fullmatch, (first, *(word.lstrip("-") for word in rest))))
    if not are_words or letter_count(first) < SHORTEST_ALTERNATIVE:
        return [sense]
    words = [w for w in rest if letter_count(w) >= SHORTEST_ALTERNATIVE and w.lower() in shares]
    return [first, *(word for word in words if word[0].isupper() == first[0].isupper())]
