"""Writing a file or a folder whole or not at all."""

import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from fairseq_s2sdm.errors import UserError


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
