"""The one spelling of a sentence. Every reader of raw text goes through here."""

import re
import unicodedata
from pathlib import Path

from fairseq_s2sdm.files import (  # noqa: F401
    MAX_FILE_BYTES,
    check_size,
    file_lines,
    read_text,
    stream_lines,
    write_lines,
)

Pair = tuple[str, str]  # a source sentence and its target
Example = tuple[str, ...]  # a source sentence and one reference or more

# A terminal's colour codes, control characters that are not white space, the soft hyphen, the word
# joiner and the zero-width spaces. U+200C and U+200D stay: Persian and Sinhala spell with them.
INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\u00ad\u2060\u200b\ufeff]")


def normalize(line: str) -> str:
    """The one spelling of a line: composed accents, single spaces and nothing invisible."""
    return " ".join(unicodedata.normalize("NFC", INVISIBLE.sub("", line)).split())


def read_lines(path: Path) -> list[str]:
    return [normalize(line) for line in file_lines(path)]
