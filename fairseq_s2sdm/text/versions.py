"""Reading a JSON record of ours, which carries the version of its format."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.text import read_text

Parsed = TypeVar("Parsed")


def read_versioned(path: Path, newest: int, parse: Callable[[Any], Parsed]) -> Parsed:
    try:
        record = json.loads(read_text(path))
        if (version := record["format_version"]) <= newest:
            return parse(record)
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged ({error!r})") from None
    raise newer_format(path, version, newest)


def newer_format(path: Path | str, version: int, newest: int) -> UserError:
    return UserError(
        f"{path} has format version {version}, and this fairseq-s2sdm reads up to version "
        f"{newest}. Upgrade fairseq-s2sdm."
    )


def link_from(folder: Path, target: Path) -> str:
    """How a record in `folder` names `target`, so that the two can move together."""
    return os.path.relpath(target.resolve(), folder.resolve())
