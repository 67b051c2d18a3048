"""JSON Lines as a table: a record is a row, and its keys are the header."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.readers.delimited import Row
from fairseq_s2sdm.text.text import file_lines


def record_rows(path: Path) -> list[Row]:
    records = {}
    for number, line in enumerate(file_lines(path), 1):
        try:
            if line.strip():
                records[number] = dict(_fields(json.loads(line)))
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path}, line {number}, is not JSON: {error}") from None
    keys = list(dict.fromkeys(key for record in records.values() for key in record))
    return [(0, keys), *((n, [r.get(key, "") for key in keys]) for n, r in records.items())]


def _fields(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from _fields(item, f"{key}.{inner}" if key else inner)
    elif isinstance(value, str | int | float):
        yield key, str(value)
