"""The one spelling of a sentence. Every reader of raw text goes through here."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from fairseq_s2sdm.files import file_lines

Pair = tuple[str, str]  # a source sentence and its target
Example = tuple[str, ...]  # a source sentence and one reference or more
Numbered = tuple[Sequence[Example], Sequence[int]]  # examples, and the line of each in its file

# A terminal's colour codes, control characters that are not white space, the soft hyphen, the word
# joiner and the byte-order mark. U+200C and U+200D stay: Persian and Sinhala spell with them.
INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\u00ad\u2060\ufeff]")
# It parts the words of Thai, Lao, Tibetan, Burmese and Khmer. Elsewhere it is litter.
ZERO_WIDTH_SPACE = "\u200b"
UNSPACED_SCRIPT = "[\u0e00-\u109f\u1780-\u17ff]"
STRAY_ZERO_WIDTH_SPACE = re.compile(f"\u200b(?<!{UNSPACED_SCRIPT}.)(?!{UNSPACED_SCRIPT})")
# Mongolian binds a suffix to its word with a narrow space. Every tool would split there, so it
# travels as the word joiner, which normalised text never holds.
NARROW_SPACE, JOINER = "\u202f", "\u2060"
SUFFIX_SPACE = re.compile("\u202f(?<=\\S.)(?=[\u1800-\u18af])")


def normalize(line: str) -> str:
    """The one spelling of a line: composed accents, single spaces and no invisible litter."""
    if line.isprintable():  # as nearly all are, and then none of the patterns can match
        return " ".join(unicodedata.normalize("NFC", line).split())
    line = unicodedata.normalize("NFC", STRAY_ZERO_WIDTH_SPACE.sub("", INVISIBLE.sub("", line)))
    return " ".join(SUFFIX_SPACE.sub(JOINER, line).split()).replace(JOINER, NARROW_SPACE)


def read_lines(path: Path) -> list[str]:
    return [normalize(line) for line in file_lines(path)]
