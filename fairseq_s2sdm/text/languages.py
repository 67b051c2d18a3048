"""Languages by code and by name, and what depends on them."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import cache
from typing import Any

import regex
from langcodes import Language, tag_distance, tag_is_valid
from langcodes.data_dicts import LANGUAGE_ALPHA3, LIKELY_SUBTAGS, MACROLANGUAGES
from language_data.names import load_trie, normalize_name
from language_data.util import data_filename

from s2sdm.errors import UserError

CHINESE = frozenset({"zh", "yue"})
WRITTEN_WITHOUT_SPACES = CHINESE | {"ja", "th", "lo", "km", "my", "bo"}
NEAR = 5  # in CLDR's distances, at which Bokmål is 1 from Norwegian, and Egyptian 10 from Arabic
TAG = re.compile(r"[a-z]{2,3}([-_][a-z]{4})?([-_]([a-z]{2}|\d{3}))?", re.I | re.A)
# ISO 15924 has codes for mixtures and variants, which Unicode lacks. Kana tell Japanese apart.
UNICODE_SCRIPTS = {"Hans": "Han", "Hant": "Han", "Jpan": "Hiragana", "Kore": "Hangul"}
# The longer codes and names that were understood up to format 2 of a folder, beside Moses' own.
KNOWN_TO_FORMAT_2 = (
    "asm aze ben bod cat ces cmn deu ell eng est fin fra fre ger gle guj hin hun isl ita jpn kan"
    " khm kor lao lav lit mal mar mya nld ori pan pol por ron rus slk slv spa swe tam tel tha tur"
    " zho japanese korean thai turkish"
)


def language_coded(code: str) -> Language | None:
    """One language for `zh-Hans` and `cmn_Hans`, and none for `en route`."""
    if TAG.fullmatch(code) and tag_is_valid(code) and (language := Language.get(code)).language:
        return language.prefer_macrolanguage()
    return None


def languages_named(name: str, also_in: Iterable[str] = ()) -> list[Language]:
    """The languages of just this name, in English, a major language or one of `also_in`.

    `langcodes.find` accepts anything that starts with a name, and so whole sentences too.
    """
    return [Language.get(code).prefer_macrolanguage() for code in _codes_named(name, also_in)]


def _codes_named(name: str, also_in: Iterable[str] = ()) -> list[str]:
    key = normalize_name(name)
    unaccented = regex.sub(r"\p{Mn}", "", unicodedata.normalize("NFD", key))
    for spelling in (key, unaccented):
        tries = map(_names_in, ("en", "und", *also_in))
        if codes := [code.decode() for trie in tries for code in trie.get(spelling, [])]:
            return list(dict.fromkeys(codes))
    return []


@cache
def _names_in(language: str) -> Any:
    file = data_filename(f"trie/{language}/name_to_language.marisa")
    return load_trie(str(file)) if language.isalpha() and file.is_file() else {}


@cache
def language_meant(code: str) -> Language | None:
    """What a user means by `de`, `deu_Latn`, `de_simple` or `German`."""
    first = re.split("[-_]", code)[0]
    if first.lower() in ("src", "tgt", "trg"):  # valid codes, but never meant as such
        return None
    names = languages_named(first) if len(first) > 3 else []
    return language_coded(code) or language_coded(first) or next(iter(names), None)


def closest_code(code: str, offered: Collection[str]) -> str | None:
    """The language's own, or else another code for it, or else a member of its macrolanguage."""
    if same := [each for each in offered if each.lower() == code.lower()]:
        return same[0]
    if not (wanted := language_meant(code)):
        return None
    own, meant = _iso_code(code), {each: it for each in offered if (it := language_meant(each))}

    def is_related(language: Language) -> bool:
        if MACROLANGUAGES.get(str(language.language)) == wanted.language:
            return own == _iso_code(str(wanted.language))  # unless another member was asked for
        is_macro = MACROLANGUAGES.get(str(wanted.language)) == language.language
        return is_macro and tag_distance(wanted, language) <= NEAR

    def distance(each: str) -> tuple[Any, ...]:
        language, script = meant[each], wanted.maximize().script
        return (
            language.maximize().script != script,
            _iso_code(each) != own,
            language.territory != wanted.territory,
            tag_distance(wanted, language),
            language.script != script,
            len(each),
            each,
        )

    alike = [each for each in meant if meant[each].language == wanted.language]
    related = (each for each in meant if is_related(meant[each]))
    return min(alike or related, key=distance, default=None)


def _iso_code(code: str) -> str:
    """That of ISO 639-3. `langcodes` follows CLDR, to which Twi is Akan and Dari is Persian."""
    first = re.split("[-_]", code.lower())[0]
    if len(first) > 3:
        first = next(iter(_codes_named(first)), first).partition("-")[0]
    return LANGUAGE_ALPHA3.get(first, first)


def base_language(code: str) -> str:
    """`en` for `EN`, `eng`, `en-US` and `English`."""
    first = re.split("[-_]", code.lower())[0]
    language = language_meant(first) if len(first) > 2 else None
    return (language and language.language) or first


def base_language_of_format_2(code: str) -> str:
    """Whose rules an earlier folder's text got: `nl` for `nld`, but no language's for `dut`."""
    first = re.split("[-_]", code.lower())[0]
    if len(first) <= 2 or first in KNOWN_TO_FORMAT_2.split():
        return base_language(first)
    return _moses_codes().get(first, first)


def is_well_known(language: Language) -> bool:
    """Nearly half of all words of three letters are some language's code."""
    return language.language in LIKELY_SUBTAGS


def usual_script(code: str) -> str | None:
    """The script that the code states, or else the language's usual one, as Unicode calls it."""
    if code.lower() == "ipa":
        return "Latn"
    language = language_meant(code)
    if not language or not (language.script or is_well_known(language)):
        return None
    script = language.maximize().script or ""
    script = UNICODE_SCRIPTS.get(script, script)
    try:
        regex.compile(rf"\p{{Script={script}}}")
    except regex.error:
        return None
    return script


def moses_knows(code: str) -> bool:
    """Moses lists Chinese too, but cannot find its words."""
    language = base_language(code)
    return language in _moses_codes() and language not in WRITTEN_WITHOUT_SPACES


def _moses_codes() -> dict[str, str]:
    """From codes, and from English names."""
    from sacremoses.corpus import NonbreakingPrefixes  # slow to import

    return NonbreakingPrefixes().available_langs


def folder_code(code: str) -> str:
    """The code as it goes into file names, where fairseq reads a hyphen as "source-target"."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}", code):
        raise UserError(f"{code!r} is not a language code, such as de or pt-BR")
    return code.replace("-", "_")


def lowercase(text: str, language: str) -> str:
    if language in ("tr", "az"):
        text = text.replace("I", "ı")
    # Python lowers İ to an i with a second dot.
    return unicodedata.normalize("NFC", text.replace("İ", "i").lower())
