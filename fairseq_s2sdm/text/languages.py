"""What depends on a language's code."""

import re
import unicodedata
from functools import cache

from fairseq_s2sdm.errors import UserError

# Three-letter codes, as OPUS, Tatoeba and FLORES use, of the languages that we treat specially.
SHORT_CODES = {
    "asm": "as", "aze": "az", "ben": "bn", "cat": "ca", "ces": "cs", "cmn": "zh", "deu": "de",
    "ell": "el", "eng": "en", "est": "et", "fin": "fi", "fra": "fr", "fre": "fr", "ger": "de",
    "gle": "ga", "guj": "gu", "hin": "hi", "hun": "hu", "isl": "is", "ita": "it", "jpn": "ja",
    "kan": "kn", "khm": "km", "kor": "ko", "lao": "lo", "lav": "lv", "lit": "lt", "mal": "ml",
    "mar": "mr", "mya": "my", "nld": "nl", "ori": "or", "pan": "pa", "pol": "pl", "por": "pt",
    "ron": "ro", "rus": "ru", "slk": "sk", "slv": "sl", "spa": "es", "swe": "sv", "tam": "ta",
    "tel": "te", "tha": "th", "bod": "bo", "tur": "tr", "zho": "zh", "japanese": "ja",
    "korean": "ko", "thai": "th", "turkish": "tr",
}  # fmt: skip
CHINESE = frozenset({"zh", "yue"})
WRITTEN_WITHOUT_SPACES = CHINESE | {"ja", "th", "lo", "km", "my", "bo"}


@cache
def moses_codes() -> dict[str, str]:
    """From English names, and from codes. sacremoses is slow to import, so this waits for a use."""
    from sacremoses.corpus import NonbreakingPrefixes

    return NonbreakingPrefixes().available_langs


def base_language(code: str) -> str:
    """`en` for `EN`, `eng`, `en-US` and `English`."""
    name = re.split("[-_]", code.lower())[0]
    return name if len(name) <= 2 else SHORT_CODES.get(name) or moses_codes().get(name, name)


def moses_knows(code: str) -> bool:
    """Moses lists Chinese too, but cannot find its words."""
    language = base_language(code)
    return language in moses_codes() and language not in WRITTEN_WITHOUT_SPACES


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
