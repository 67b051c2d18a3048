"""Reading, writing and normalising lines. Every reader of raw text goes through here."""

import gzip
import unicodedata
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import regex

from fairseq_s2sdm.errors import UserError

MAX_FILE_BYTES = 1_000_000_000  # after unzipping; a corpus is held in memory
# Control characters that are not white space, then the soft hyphen, the word joiner and the two
# zero-width spaces. The joiners U+200C and U+200D stay: Persian and Sinhala spell with them.
INVISIBLE = regex.compile("[\x00-\x08\x0e-\x1b\x7f\u00ad\u2060\u200b\ufeff]")


def normalize(line: str) -> str:
    """The one spelling of a line: composed accents, single spaces and nothing invisible."""
    return " ".join(unicodedata.normalize("NFC", INVISIBLE.sub("", line)).split())


def read_stream(stream: IO[bytes] | gzip.GzipFile, name: str) -> str:
    content = bytearray()
    while chunk := stream.read(1 << 20):
        content += chunk
        _check_size(len(content), name)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{name}, line {line}, is not UTF-8. Save the file as UTF-8.") from None
    if "\0" in text[:100]:
        raise UserError(f"{name} holds null bytes, so it is not UTF-8 text. Save it as UTF-8.")
    return text


def read_text(path: Path) -> str:
    """The content of a UTF-8 file, plain or gzipped."""
    if not path.exists() or path.is_dir():
        raise UserError(f"there is no file {path}")
    _check_size(path.stat().st_size, str(path))
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            return read_stream(stream, str(path))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is not a whole gzip file: {error}") from None


def split_lines(text: str) -> list[str]:
    """Normalised lines. Only a line feed ends one, so that two sides stay aligned."""
    return [normalize(line) for line in text.removesuffix("\n").split("\n")] if text else []


def read_lines(path: Path) -> list[str]:
    return split_lines(read_text(path))


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


def _check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise UserError(f"{name} is over the limit of {MAX_FILE_BYTES:,} bytes of text")
