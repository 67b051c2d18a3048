"""`fairseq-train` flags as a mapping, so that one layer of settings can override another."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from typing import Any

from s2sdm.errors import UserError
from s2sdm.settings import as_flag

Flags = dict[str, str | None]  # a switch has the value None

OFF = "false"  # in a method's settings, it takes away a switch that the other methods have
ALIASES = {
    "-a": "--arch",
    "-s": "--source-lang",
    "-t": "--target-lang",
    "--max-sentences": "--batch-size",
}
FLAG = re.compile(r"--?[A-Za-z]")


def parse_flags(words: Sequence[str]) -> Flags:
    flags: Flags = {}
    awaiting_value = None
    for word in words:
        if FLAG.match(word):
            name, equals, value = word.partition("=")
            name = ALIASES.get(name, name)
            flags[name] = value if equals else None
            awaiting_value = None if equals else name
        elif awaiting_value:
            flags[awaiting_value], awaiting_value = word, None
        else:
            raise UserError(f"{word!r} after -- is neither a fairseq-train flag nor a flag's value")
    return flags


def flags_in(text: str) -> Flags:
    return parse_flags(text.split())


def flags_of(values: Any) -> Flags:
    """Of a dataclass. A field that is None or False gives no flag."""
    return {
        as_flag(name): None if value is True else str(value)
        for name, value in dataclasses.asdict(values).items()
        if value is not None and value is not False
    }


def as_words(flags: Flags) -> list[str]:
    words = []
    for name, value in flags.items():
        if value is None:
            words.append(name)
        else:
            words += [f"{name}={value}"] if value.startswith("-") else [name, value]
    return words


def without(flags: Flags, names: Iterable[str]) -> Flags:
    dropped = set(names)
    return {name: value for name, value in flags.items() if name not in dropped}


def refuse(flags: Flags, reasons: dict[str, str], where: str) -> None:
    for name in flags:
        if name in reasons:
            raise UserError(f"{name} cannot be set {where}: {reasons[name]}")


def whole_number(flags: Flags, name: str) -> int | None:
    """The flag's value, or its last one where fairseq takes a list. None if the flag is unset."""
    if name not in flags:
        return None
    value = (flags[name] or "").split(",")[-1]
    if not value.isdecimal() or int(value) < 1:
        raise UserError(f"{name} must be a whole number of at least 1, not {flags[name]!r}")
    return int(value)
