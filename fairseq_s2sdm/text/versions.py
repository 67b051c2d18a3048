from pathlib import Path

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.files import link_from, read_versioned  # noqa: F401


def newer_format(path: Path | str, version: int, newest: int) -> UserError:
    return UserError(
        f"{path} has format version {version}, and this fairseq-s2sdm reads up to version "
        f"{newest}. Upgrade fairseq-s2sdm."
    )
