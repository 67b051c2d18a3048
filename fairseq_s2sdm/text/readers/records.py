"""JSON and JSON Lines as a table: a record is a row, and its keys are the header."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fairseq_s2sdm.files import file_chunks
from fairseq_s2sdm.text.readers.tables import Table, keyed_table
from s2sdm.errors import UserError

MAX_DEPTH = 20
LIST_ITEMS = 10  # a list of tokens must not make a column of each
SPACE = re.compile(r"[\s\ufeff]*")
HALF_CHARACTER = re.compile("[\ud800-\udfff]")
# A number stays as it is written, and pandas writes an empty cell as NaN.
AS_WRITTEN: Any = {"parse_int": str, "parse_float": str, "parse_constant": lambda _: None}


class _Object(dict[str, Any]):
    """It remembers a key that comes twice, as a word with two senses does."""

    def __init__(self, members: list[tuple[str, Any]]) -> None:
        super().__init__(members)
        self.members = members if len(members) > len(self) else None


def json_table(path: Path, languages: Sequence[str]) -> Table:
    values = list(_values(path))
    if len(values) == 1:
        line, document = values[0]
        values = [(line, record) for record in _records(document, path, languages)]
    table = keyed_table(path, ((line, dict(_fields(v, path, line))) for line, v in values))
    if not any(isinstance(value, dict) for _, value in values):
        # Lists have no keys, though the first may be a header. Rows need numbers of their own.
        return Table(table.name, ((n, cells) for n, (_, cells) in enumerate(table.rows, 1)))
    return table


def _values(path: Path) -> Iterator[tuple[int, Any]]:
    """Each outermost value with its line. The ending .json stands for either format."""
    content = b"".join(file_chunks(path))
    try:
        text = content.decode("utf-8")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}, is not UTF-8. Save it as UTF-8.") from None
    del content
    decoder, line, start, end = json.JSONDecoder(object_pairs_hook=_Object, **AS_WRITTEN), 1, 0, 0
    while (space := SPACE.match(text, end)) and space.end() < len(text):
        line, start = line + text.count("\n", start, space.end()), space.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UserError(f"{path}, line {error.lineno}, is not JSON: {error.msg}") from None
        except RecursionError:
            raise _too_deep(path, line) from None
        yield line, value


def _records(document: Any, path: Path, languages: Sequence[str]) -> list[Any]:
    """The rows of a whole table, in any of the shapes that hubs and pandas write."""
    if not isinstance(document, _Object):
        is_list_of_rows = isinstance(document, list) and all(map(_is_nested, document))
        return document if is_list_of_rows else [document]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [document["columns"], *document["data"]]
    of_rows = dict(_lists_of_rows(document))
    if len(of_rows) > 1:
        raise UserError(f"{path} holds several lists ({', '.join(of_rows)}). Give each a file.")
    if of_rows:
        return of_rows.popitem()[1]
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    is_record = len(document) <= LIST_ITEMS and document.keys() >= set(languages)
    is_flat = not any(isinstance(value, dict) for value in document.values())
    if is_flat and not is_record and len(document) > max([2, *map(len, lists.values())]):
        members = document.members or document.items()  # each word, with its sense or senses
        senses = [(key, each if isinstance(each, list) else [each]) for key, each in members]
        return [{"source": key, "target": sense} for key, own in senses for sense in own]
    if len(lists) > 1:  # a list for each column
        if len({len(items) for items in lists.values()}) > 1:
            lengths = ", ".join(f"{key} has {len(items):,}" for key, items in lists.items())
            raise UserError(f"{path} has lists of unequal length: {lengths}")
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    if len(document) > 1 and all(isinstance(value, dict) for value in document.values()):
        inner = list(dict.fromkeys(key for value in document.values() for key in value))
        if len(inner) > len(document) or all(map(str.isdecimal, inner)):  # column, then row
            return [{column: cells.get(row) for column, cells in document.items()} for row in inner]
        return list(document.values())
    return [document]


def _lists_of_rows(document: dict[str, Any], *keys: str) -> Iterator[tuple[str, list[Any]]]:
    """Each under its keys, however it is wrapped."""
    for key, value in document.items():
        if isinstance(value, dict) and len(keys) < MAX_DEPTH:
            yield from _lists_of_rows(value, *keys, key)
        elif isinstance(value, list) and value and _is_nested(value[0]) and key != "features":
            yield ".".join((*keys, key)), value


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict | list)


def _fields(value: Any, path: Path, line: int, *keys: str) -> Iterator[tuple[str, str]]:
    """Each text of a record, under a key such as `translation.en`."""
    if len(keys) > MAX_DEPTH:
        raise _too_deep(path, line)
    if isinstance(value, list):
        value = {str(n): item for n, item in enumerate(value[:LIST_ITEMS] if keys else value, 1)}
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _fields(item, path, line, *keys, key)
    elif isinstance(value, str) and HALF_CHARACTER.search(value):
        raise UserError(f"{path}, line {line}, has an escape that is half of a character")
    else:
        yield ".".join(keys), value if isinstance(value, str) else ""


def _too_deep(path: Path, line: int) -> UserError:
    return UserError(f"{path}, line {line}, is nested deeper than the limit of {MAX_DEPTH}")
