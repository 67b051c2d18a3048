"""Writing a folder whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fairseq_s2sdm.errors import UserError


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
