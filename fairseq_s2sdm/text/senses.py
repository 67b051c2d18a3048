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
# bank (of a river), Haus {n}
NOTE = regex.compile(r" ?([(\[{（](?:[^()\[\]{}（）]|(?1))*+[)\]}）])")
BETWEEN_SENSES = regex.compile(r"(?<!&#?\w+);|[；؛|]")
WORD_CLASS = regex.compile(r"^(n|v|v[it]|adj|adv|prep|pron|conj)\. ")
REMARK = regex.compile(r"-|see also |\p{Ll}{1,5}\. |(noun|verb|adjective|adverb)$")  # cf. Heim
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
        if any(map(_is_remark, (source, target), pairs[0], shares)):
            continue
        # "Haus" may be "place to live, house", but "yes of course" is "yee, butereevu".
        sources = _alternatives(source, shares[0]) if _is_word(target) else [source]
        targets = _alternatives(target, shares[1]) if _is_word(source) else [target]
        found += product(sources, targets)
    # A dictionary marks a stem by a hyphen, which no sentence has.
    return [(source.strip("-"), target.strip("-")) for source, target in found]


def _marked_senses(cell: str) -> list[str]:
    numbered = NUMBER.split(cell) if NUMBERED.match(cell) else [cell]
    parts = (" ".join(sense.split()) for part in numbered for sense in BETWEEN_SENSES.split(part))
    words = (word for part in parts for word in _around_slashes(WORD_CLASS.sub("", part)))
    return [*filter(WORD.search, words)][:MAX_SENSES]


def _around_slashes(sense: str) -> list[str]:
    """Not "he / she goes" or "Ein- / Ausgang", whose parts share their end."""
    parts = sense.split(" / ")
    return parts if _stand_alone(parts) and "- / " not in sense else [sense]


def _stand_alone(parts: Sequence[str]) -> bool:
    """In "large, flightless bird", the last words belong to every part."""
    return word_count(parts[-1]) <= 1 or len({part.split()[0] for part in parts}) == 1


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
    if not _stand_alone(kept):
        return [sense]
    return [word for part in kept[:MAX_SENSES] for word in _between_slashes(part, shares)]


def _is_grammar(part: str, first: str, shares: Shares) -> bool:
    """After a comma, as in "Boot, das", "go, to" and "dog, n."."""
    if part[0].isupper() != first[0].isupper() or part.endswith(".") or REMARK.match(part):
        return True
    return _is_particle(part, first, shares)


def _is_remark(part: str, first: str, shares: Shares) -> bool:
    """After a mark between senses, as in "Haus; das", "Hund; -e" and "dog; pl. dogs"."""
    is_article = first[0].isupper() and part[0].islower() and _is_particle(part, first, shares)
    return is_article or (part != first and bool(REMARK.match(part)))


def _is_particle(part: str, first: str, shares: Shares) -> bool:
    """Unless the first is much the same, as in "der, die, das"."""
    own, usual = (shares.get(word.lower(), 0) for word in (part, first))
    is_common = letter_count(part) <= GRAMMAR_LETTERS and own > GRAMMAR_SHARE
    is_alike = letter_count(first) <= GRAMMAR_LETTERS and usual > max(GRAMMAR_SHARE, own / 2)
    return (is_common or letter_count(part) <= 2) and not is_alike


def _between_slashes(sense: str, shares: Shares) -> list[str]:
    """Only the corpus tells "house/home" from "acteur/trice"."""
    first, *rest = sense.split("/")
    are_words = all(map(WORD.fullmatch, (first, *(word.lstrip("-") for word in rest))))
    if not are_words or letter_count(first) < SHORTEST_ALTERNATIVE:
        return [sense]
    words = [w for w in rest if letter_count(w) >= SHORTEST_ALTERNATIVE and w.lower() in shares]
    return [first, *(word for word in words if word[0].isupper() == first[0].isupper())]
