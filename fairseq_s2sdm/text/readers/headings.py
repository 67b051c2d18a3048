"""What a column's heading says: a language, a side of the pair, or that it holds notes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache

import regex
from langcodes import Language

from fairseq_s2sdm.text.languages import (
    base_language,
    is_well_known,
    language_coded,
    language_meant,
    languages_named,
)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ROLE_WORDS = (
    _words("source src original input"),
    _words("target tgt trg translation translated output"),
)
LANGUAGE_WORDS = _words("language lang locale")
# These say that a column holds text, and nothing of its language.
TEXT_WORDS = _words(
    "text sentence sent segment seg phrase term column col row national regional "
    "in bahasa texte texto frase oración traducción tradução traduction satz "
    "übersetzung kalimat terjemahan текст перевод 原文 译文 訳文"
)
LEXICAL_WORDS = (
    _words("headword word lemma lexeme entry palabra mot wort слово"),
    _words("gloss glosses meaning definition translation"),
)
NOTE_WORDS = _words(
    "id no nr number index key note comment remark context status date url link author speaker "
    "translator reviewer domain topic category license licence split unnamed part of speech pos "
    "class wortart gender plural pronunciation example etymology fonipa audio"
)
KNOWN_WORDS = TEXT_WORDS.union(*ROLE_WORDS, *LEXICAL_WORDS, LANGUAGE_WORDS, NOTE_WORDS)
ARROW = re.compile(r"\s*(?:[-–_=/>→|:]+|2|\bto\b)\s*")
WORD = regex.compile(r"[\p{L}\p{M}'’]+|(?<=^[a-z]{2,3}[-_])\d{3}$")  # as in es-419
SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal},;][\p{P}\s]*$")
MAX_WORDS, MAX_CHARACTERS = 5, 50


class Claim(IntEnum):
    """How plainly a heading names a language."""

    NONE = 0
    MENTION = 1  # "English (checked)", "en_raw"
    LANGUAGE = 2  # "English", "sentence_eng", "en-GB"
    VARIETY = 3  # the very script and region that were asked for


@dataclass(frozen=True)
class Heading:
    claims: tuple[Claim, ...]  # to the source language, and to the target language
    languages: frozenset[str | None]  # all that it may be the name or the code of
    role: int | None  # 0 for the source and 1 for the target
    words: frozenset[str]  # those of KNOWN_WORDS
    is_known: bool  # as a whole

    @property
    def is_other_language(self) -> bool:
        return bool(self.languages) and not any(self.claims)

    @property
    def is_third_language(self) -> bool:
        """Beyond doubt: `ref` and `pe` may be codes too."""
        return self.is_other_language and self.is_known


def is_short(cell: str) -> bool:
    """Whether it has the shape of a heading, and not of a sentence."""
    is_brief = len(cell) <= MAX_CHARACTERS and len(cell.split()) <= MAX_WORDS
    return is_brief and not SENTENCE_END.search(cell)


def read_heading(cell: str, languages: Sequence[str]) -> Heading:
    if not is_short(cell):
        return Heading((Claim.NONE, Claim.NONE), frozenset(), None, frozenset(), False)
    words = WORD.findall(re.sub("(?<=[a-z]{2})(?=[A-Z][a-z])", " ", cell).casefold())
    stems = [word.removesuffix("s") if word[:-1] in KNOWN_WORDS else word for word in words]
    known = KNOWN_WORDS.intersection(stems)
    fillers = KNOWN_WORDS - NOTE_WORDS
    rest = [word for word, stem in zip(words, stems, strict=True) if stem not in fillers]
    # "No" and "Id" are codes too, but they name a language less plainly than any other heading.
    is_note = bool(rest) and NOTE_WORDS.issuperset(rest)
    is_numbered = bool(re.search(r"(?<!\d)\d\d?$", cell))  # as a second translation is
    named = _languages_in(rest, languages) or (_languages_in(words, languages) if rest else [])

    def claim(code: str) -> Claim:
        spelt = re.split("[-_]", code.casefold())
        if is_note:
            return min(_claim(named, code), Claim.MENTION)
        if spelt == re.split("[-_]", cell.casefold()):
            return Claim.VARIETY
        if named or spelt == rest:
            found = Claim.VARIETY if spelt == rest else _claim(named, code)
            return min(found, Claim.LANGUAGE) if is_numbered else found
        # In a phrase, a code is likelier to be a word: "en route", "phrase en anglais".
        codes = rest if " " not in cell else re.findall(r"[(\[]([\w-]+)[)\]]", cell.casefold())
        mentioned = [language for word in codes if (language := language_coded(word))]
        mentioned += [
            name for word in rest if len(word) > 2 for name in _languages_in([word], languages)[:1]
        ]
        return Claim.MENTION if _claim(mentioned, code) or spelt[0] in codes else Claim.NONE

    is_language = any(len(cell) > 3 or is_well_known(language) for language in named)
    roles = [side for side in (0, 1) if known & ROLE_WORDS[side]]
    return Heading(
        claims=tuple(map(claim, languages)),
        languages=frozenset(language.language for language in named if not is_note),
        role=roles[0] if len(roles) == 1 and not rest else None,
        words=known,
        is_known=bool(cell) and (is_language or KNOWN_WORDS.issuperset(stems)),
    )


def direction_of(row: Sequence[str], sides: dict[int, int | None], languages: Sequence[str]) -> int:
    """By the columns that state a row's languages: 1 if as asked, -1 if reversed, 0 if neither."""
    return _direction(tuple((row[c], side) for c, side in sides.items() if row[c]), (*languages,))


def halves_of(cell: str) -> list[tuple[str, str]]:
    """Each way to read it as two languages: `de-en` and `eng_Latn-deu_Latn`, but not `de-AT`."""
    is_regional = language_coded(cell) and re.fullmatch(r"[a-z]+[-_][^a-z].*", cell)
    cuts = [(cell[: mark.start()], cell[mark.end() :]) for mark in ARROW.finditer(cell)]
    return [] if is_regional else [c for c in cuts if len(cuts) < 2 or all(map(language_meant, c))]


@cache
def _direction(tags: tuple[tuple[str, int | None], ...], languages: tuple[str, ...]) -> int:
    if len(tags) == 1 and tags[0][1] is None and (ways := halves_of(tags[0][0])):
        return max((_direction(((a, 0), (b, 1)), languages) for a, b in ways), key=abs)
    for step in (1, -1):
        claims = [(read_heading(tag, languages).claims[::step], side) for tag, side in tags]
        if all(any(claim) if side is None else claim[side] for claim, side in claims):
            return step
    return 0


def _languages_in(words: Sequence[str], languages: Sequence[str]) -> list[Language]:
    """Those that the words spell as a whole, by code or by name."""
    name = " ".join(words)
    named = languages_named(name, map(base_language, languages)) if len(name) > 2 else []
    if not named and not name.isascii():  # two characters make a name in Chinese
        named = languages_named(name)
    return named + ([coded] if (coded := language_coded("-".join(words))) else [])


def _claim(named: Sequence[Language], code: str) -> Claim:
    wanted = language_meant(code)
    if wanted is None:
        return Claim.NONE
    if wanted in named and (code.isalpha() or language_coded(code)):  # and not for en_simple
        return Claim.VARIETY
    is_same = any(
        language.language == wanted.language and len({language.script, wanted.script} - {None}) <= 1
        for language in named
    )
    return Claim.LANGUAGE if is_same else Claim.NONE
