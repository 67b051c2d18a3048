"""Cuts a line into its sentences, and a sentence that is too long into clauses."""

from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

import regex
import sentencex

from fairseq_s2sdm.text.literals import LETTER, NUMBER, VERBATIM

AFTER_A_STOP = regex.compile(r"(?<=[.!?] )\p{Ll}")
LAST_WORD = regex.compile(r"(?<= )[a-z]{2,6}(?=\. \p{Lu})")
ORDINALS_WITH_A_DOT = {"cs", "da", "de", "et", "fi", "hr", "hu", "is", "lv", "nb", "no", "pl", "tr"}
ORDINAL = regex.compile(r"(?<![\d.,:])\d\d?\.(?= \p{L})")
OTHER_STOPS = regex.compile(r"(?:፡፡|[።។။]|།+(?: །+)?)[”»\"]? *")  # that the library misses
BRACKETS = regex.compile(r"[\"“”„«»‘’'()\[\]「」『』]")
CLAUSE_ENDS = (r"[;:；：] ?| [-–—] ", r"[,，、،] ?", r"(?<=[\p{Thai}\p{Lao}\p{Khmer}]) ")
KEPT_WHOLE = regex.compile(f"(?x:{VERBATIM.pattern})|{NUMBER.pattern}")
SHORTEST_CLAUSE = 0.2  # of its sentence
LONGEST = 10_000  # characters, which no model takes


def sentences_of(line: str, language: str) -> list[str]:
    """Joined, they are the line again."""
    # These only guide the library, and keep every character in its place.
    guide = VERBATIM.sub(lambda found: "X" * len(found[0]), line)
    if language != "en":  # it falls back on English's abbreviations, but "no." ends much Twi
        guide = LAST_WORD.sub(lambda found: _unless_english_abbreviation(found[0]), guide)
    if language in ORDINALS_WITH_A_DOT:
        guide = ORDINAL.sub(lambda found: "x" * len(found[0]), guide)
    if line.islower():  # it looks for a capital after a full stop
        guide = AFTER_A_STOP.sub(lambda found: found[0].upper()[0], guide)
    # It also never cuts within a quotation, however long that is.
    starts = {*_starts(guide, language), *_starts(BRACKETS.sub("*", guide), language, spaced=True)}
    starts |= {found.end() for found in OTHER_STOPS.finditer(line)}
    cuts, end = [0], len(line.rstrip())
    for start in sorted(starts):
        if LETTER.search(line, cuts[-1], start) and start < end:
            cuts.append(start)
    return [line[start:stop] for start, stop in pairwise([*cuts, len(line)])]


def _unless_english_abbreviation(word: str) -> str:
    return word if len(sentencex.segment("en", f"Ka {word}. Ka")) > 1 else "x" * len(word)


def _starts(text: str, language: str, *, spaced: bool = False) -> Iterator[int]:
    parts = sentencex.segment(language, text)
    if "".join(parts) == text:
        for start in accumulate(map(len, parts[:-1])):
            if not spaced or text[start] != "*" or text[start - 1] == " ":
                yield start


def clauses_of(sentence: str, usual: int, fits: Callable[[str], bool]) -> list[str]:
    """Over the `usual` characters it is halved at punctuation. Where it must be, it is halved
    between words, or else anywhere."""
    must = len(sentence) > LONGEST or not fits(sentence)
    if len(sentence) < 2 or not (must or len(sentence) > usual):
        return [sentence]
    middle, margin = len(sentence) // 2, SHORTEST_CLAUSE * len(sentence)
    whole = {p for found in KEPT_WHOLE.finditer(sentence) for p in range(*found.span())[1:]}
    for ends in (*CLAUSE_ENDS, *[" "] * must):
        found = (each.end() for each in regex.finditer(ends, sentence))
        if cuts := [p for p in found if margin <= p < len(sentence) - margin and p not in whole]:
            cut = min(cuts, key=lambda place: abs(place - middle))
            break
    else:
        if not must:
            return [sentence]
        cut = middle
    halves = sentence[:cut], sentence[cut:]
    return [clause for half in halves for clause in clauses_of(half, usual, fits)]
