"""Reading and writing lines and JSON records. A file or folder is written whole or not at all."""

import gzip
import json
import os
import shutil
import tempfile
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

from s2sdm.errors import UserError, refuse_newer_format

Parsed = TypeVar("Parsed")

MAX_FILE_BYTES = 1_000_000_000  # after unzipping; a corpus is held in memory
MAX_LINE_BYTES = 1_000_000
MAX_LINES = 10_000_000
CHUNK_BYTES = 1 << 16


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
    with _opened(path, any_size=any_size) as stream:
        yield from stream_lines(stream, str(path), any_size=any_size)


def file_chunks(path: Path) -> Iterator[bytes]:
    """A plain or gzipped file, for the formats that need not have short lines."""
    size = 0
    with _opened(path) as stream:
        while chunk := stream.read(CHUNK_BYTES):
            check_size(size := size + len(chunk), str(path))
            yield chunk


@contextmanager
def _opened(path: Path, *, any_size: bool = False) -> Iterator[IO[bytes] | gzip.GzipFile]:
    if not path.exists() or path.is_dir():
        raise UserError(f"there is no file {path}")
    if not any_size:
        check_size(path.stat().st_size, str(path))
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield stream
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is not a whole gzip file: {error}") from None


def read_text(path: Path) -> str:
    return "".join(f"{line}\n" for line in file_lines(path))


def check_size(size: int, name: str, lines: int = 0) -> None:
    if size > MAX_FILE_BYTES:
        raise UserError(f"{name} is over the limit of {MAX_FILE_BYTES:,} bytes of text")
    if lines > MAX_LINES:
        raise UserError(f"{name} is over the limit of {MAX_LINES:,} lines")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_versioned(path: Path, newest: int, parse: Callable[[Any], Parsed]) -> Parsed:
    """A JSON record of ours, which carries the version of its format, as `parse` reads it."""
    text = read_text(path)
    try:
        record = json.loads(text)
        refuse_newer_format(path, record["format_version"], newest)
        return parse(record)
    except UserError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged ({error!r})") from None


def link_from(folder: Path, target: Path) -> str:
    """How a record in `folder` names `target`, so that the two can move together."""
    return os.path.relpath(target.resolve(), folder.resolve())


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as file:
        file.write(text)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_file(path) as file:
        Path(file.name).write_bytes(content)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with atomic_file(path) as file:
        file.writelines(f"{line}\n" for line in lines)


def write_json(path: Path, record: Any) -> None:
    write_text(path, json.dumps(record, ensure_ascii=False, indent=2, allow_nan=False) + "\n")


@contextmanager
def atomic_file(out: Path) -> Iterator[IO[str]]:
    """Yields a text file that replaces `out` when the block ends without an error."""
    if out.exists() and not out.is_file():
        raise UserError(f"{out} is not a regular file")
    if not out.parent.is_dir():
        raise UserError(f"there is no folder {out.parent}")
    draft = out.with_name(f".{out.name}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("w", encoding="utf-8", newline="\n") as file:
            yield file
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)


def require_vacant(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} already exists and is not empty. Remove it, or choose another.")


@contextmanager
def atomic_folder(out: Path) -> Iterator[Path]:
    """Yields a folder that takes the name `out` when the block ends without an error."""
    require_vacant(out)
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{out.name}.partial-", dir=out.parent))
    try:
        # mkdtemp's own folder is private, and one made inside it has the usual permissions.
        (folder := scratch / out.name).mkdir()
        yield folder
        folder.replace(out)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
