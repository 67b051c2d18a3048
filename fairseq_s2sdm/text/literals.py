"""What a translation should carry over from its source: numbers, names, addresses and codes."""

import unicodedata
from decimal import Decimal

import regex

from s2sdm.vocabulary import UNSPACED

SPACED = rf"[^\W{UNSPACED}]"  # a letter, a mark or a digit of a script that has spaces
# In a script without spaces, each letter counts as one.
WORD = regex.compile(rf"(?=\p{{L}})[{UNSPACED}]\p{{M}}*|{SPACED}+")
LETTER = regex.compile(r"\p{L}")

GAP = "[ \u00a0\u202f]"
MYRIADS = {"万": 4, "萬": 4, "亿": 8, "億": 8}  # 3万 is 30,000
# Many spellings mark tones and glottal stops by digits, so a digit or two after a small letter is
# no number. After a currency's short name, as in Shs50, it is.
NUMBER = regex.compile(
    r"(?<!\d)(?:(?<!\p{Ll}\p{M}*)|(?=\d{3}|\d+[.,:]\d)|(?<=\b\p{Lu}\p{Ll}{1,2})(?=\d\d))"
    rf"(?:\d+(?:\.\d+)?[{''.join(MYRIADS)}]"
    rf"|\d{{1,3}}(?:{GAP}\d{{3}})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,:٫٬]\d+)*)"
)
THOUSANDS = regex.compile(rf"(?<=^(?!0)\d{{1,3}}(?:\D\d{{3}})*)(?:[.,٬]|{GAP})(?=\d{{3}}(?!\d))")

_END = r"[^\s.,;:!?'\"’”»)\]>。，、！？）]"  # of an address, before the sentence's own punctuation
_UNITS = "[mµμdck]?[gl]|m[cL]g?|[mck]m|IU|mmol|mmHg|kcal|[kMG](?:W|Wh|B|Hz)|°[CF]?|km/h"
_SIGN = r"(?<![^\s(])[-−+±]"
# Its digits may be written in the target language's way, but all else stays.
AMOUNT = regex.compile(
    rf"(?<!{SPACED})(?:{_SIGN})?(?:\p{{Lu}}{{0,3}}\p{{Sc}} ?(?:{NUMBER.pattern})(?:(?:m|bn|k)\b)?"
    rf"|(?:{NUMBER.pattern}) ?(?:[\p{{Sc}}%]|(?:{_UNITS})(?:/(?:{_UNITS}))?(?![\w'’])))"
    rf"|{_SIGN}(?:{NUMBER.pattern})"
)
MARKUP = regex.compile(
    r'\{\{?[\w.]*\}\}?|%(?:\(\w+\)|\d\$)?[sd]\b|</?[a-z]+(?:\ \w+="[^"<>]*")*/?>'
)
VERBATIM = regex.compile(
    rf"""(?<!{SPACED})(?:
        (?i:[a-z]{{2,8}}://|www\.)[^\s{UNSPACED}，。]*(?:(?=[^{UNSPACED}]){_END})
      | (?:{SPACED}|[.+-]){{1,64}}@(?a:[\w-]+(?:\.[\w-]+)+)
      | (?:[a-z\d-]{{2,64}}\.){{1,6}}[a-z]{{2,6}}/\S*{_END}
      | (?:[a-z][a-z\d-]{{1,64}}\.){{2,6}}[a-z]{{2,6}}\b/?
      | (?a:[\w-]{{1,64}}(?:\.[\w-]{{1,64}}){{0,5}})
        \.(?:com|org|net|gov|edu|info|io|co(?=\.)|ac(?=\.)|pdf|docx?|xlsx?|pptx?|txt|csv|jpe?g|png)
        (?:\.[a-z]{{2}})?\b(?:/\S*{_END}|/)?
      | [@\#]\p{{L}}{SPACED}+
      | (?:\+\d{{1,3}}|\(0?\d{{2,4}}\)|0\d{{1,4}})(?:[ .-]?\(?\d{{2,4}}\)?){{2,5}}(?<=\d)(?!\d)
      | \d+(?:[-/]\d+){{2,}}|\d{{1,3}}(?:\.\d{{1,3}}){{3}}(?<!\.\d{{3}}\.\d{{3}})(?!\d)
    )
    | {MARKUP.pattern}""",
    regex.VERBOSE,
)
# Capitals and digits together, as in H5N1, AB-1234 or 7/B/22.
CODE = regex.compile(
    rf"(?<!{SPACED})(?=[A-Z\d/_-]{{0,40}}[A-Z])(?=[A-Z/_-]{{0,40}}\d)"
    rf"[A-Z\d]++(?:[/_-][A-Z\d]++)*(?!{SPACED}|[.,]\d)"
)


def value_of(number: str) -> str:
    """The same for 1,250.5 and 1 250,5, and in the digits of any script."""
    if power := MYRIADS.get(number[-1:]):
        return f"{Decimal(number[:-1]).scaleb(power).normalize():f}"
    plain = THOUSANDS.sub("", number)
    return "".join(str(unicodedata.decimal(each, ".")) for each in plain)


def numbers_in(text: str) -> list[str]:
    """Their values."""
    return list(map(value_of, NUMBER.findall(text)))


def is_capitalised(word: str) -> bool:
    """Cherokee's syllables are all capitals to Unicode, and count as none here."""
    return len(word) > 1 and word[0].isupper() and not "\u13a0" <= word[0] <= "\u13f5"


def capitalised_words(text: str) -> list[str]:
    return [word for word in WORD.findall(text) if is_capitalised(word)]
