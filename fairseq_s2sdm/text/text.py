"""Reading, writing and normalising lines. Every reader of raw text goes through here."""

import gzip
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from fairseq_s2sdm.errors import UserError

Pair = tuple[str, str]  # a source sentence and its target
Example = tuple[str, ...]  # a source sentence and one reference or more

MAX_FILE_BYTES = 1_000_000_000  # after unzipping; a corpus is held in memory
MAX_LINE_BYTES = 1_000_000
MAX_LINES = 10_000_000
# A terminal's colour codes, control characters that are not white space, the soft hyphen, the word
# joiner and the zero-width spaces. U+200C and U+200D stay: Persian and Sinhala spell with them.
INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\u00ad\u2060\u200b\ufeff]")


def normalize(line: str) -> str:
    """The one spelling of a line: composed accents, single spaces and nothing invisible."""
    return " ".join(unicodedata.normalize("NFC", INVISIBLE.sub("", line)).split())


def stream_lines(
    stream: IO[bytes] | gzip.GzipFile, name: str, *, any_size: bool = False
) -> Iterator[str]:
    """Lines as they are written. Only a line feed ends one, so that two sides stay aligned."""
    size = 0
    for number, raw in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES + 1), b""), 1):
        if not any_size:
            check_size(size := size + len(raw), name, lines=number)
        if number == 1 and not raw.endswith(b"\n") and raw.count(b"\r") > 1:
            raise UserError(f"{name} ends its lines with CR alone. Save it with LF or CRLF.")
        if len(raw) > MAX_LINE_BYTES:
            raise UserError(f"{name}, line {number}, is over the limit of {MAX_LINE_BYTES:,} bytes")
        try:
            line = raw.decode("utf-8-sig" if number == 1 else "utf-8")
        except UnicodeDecodeError:
            raise UserError(f"{name}, line {number}, is not UTF-8. Save it as UTF-8.") from None
        if number == 1 and raw.count(0) > 1:  # UTF-16 with no byte-order mark passes for UTF-8
            raise UserError(f"{name}, line 1, holds null bytes. Save it as UTF-8.")
        yield line.rstrip("\r\n")


def file_lines(path: Path, *, any_size: bool = False) -> Iterator[str]:
    """The lines of a UTF-8 file, plain or gzipped. `any_size` is for a reader that keeps few."""
    if not path.exists() or path.is_dir():
        raise UserError(f"there is no file {path}")
    if not any_size:
        check_size(path.stat().st_size, str(path))
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield from stream_lines(stream, str(path), any_size=any_size)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is not a whole gzip file: {error}") from None


def read_text(path: Path) -> str:
    return "".join(f"{line}\n" for line in file_lines(path))


def read_lines(path: Path) -> list[str]:
    return [normalize(line) for line in file_lines(path)]


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


def check_size(size: int, name: str, lines: int = 0) -> None:
    if size > MAX_FILE_BYTES:
        raise UserError(f"{name} is over the limit of {MAX_FILE_BYTES:,} bytes of text")
    if lines > MAX_LINES:
        raise UserError(f"{name} is over the limit of {MAX_LINES:,} lines")
