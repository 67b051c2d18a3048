"""The YAML file that adds variants of methods, and grids of their settings."""

import itertools
import math
import re
from pathlib import Path
from typing import Any

import yaml

from fairseq_s2sdm.files import read_text
from fairseq_s2sdm.training.flags import ALIASES, OFF, Flags
from fairseq_s2sdm.training.methods import METHODS, Method
from s2sdm.errors import UserError

VERSION = 1  # of the file of methods
MAX_BYTES = 100_000
MAX_GRID = 1_000
NAME = re.compile(r"[a-z0-9][a-z0-9._+-]{0,39}")


class TextLoader(yaml.BaseLoader):
    """Keeps every value as typed, and refuses a repeated key, of which YAML keeps only the last."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        mapping = {}
        for key_node, value_node in node.value:
            key = self.construct_scalar(key_node).lower().replace("_", "-").lstrip("-")
            if key in mapping:
                raise UserError(f"line {key_node.start_mark.line + 1} repeats {key!r}")
            mapping[key] = self.construct_object(value_node, deep=deep)
        return mapping


def read_method_file(path: Path) -> list[Method]:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for --config")
    text = read_text(path)
    try:
        return _defined_methods(yaml.load(text, TextLoader))
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _defined_methods(content: Any) -> list[Method]:
    content = content if isinstance(content, dict) else {}
    if content.get("version", str(VERSION)) != str(VERSION):
        raise UserError(f"it has version {content['version']}, and this release reads {VERSION}")
    if not isinstance(content.get("methods"), dict):
        raise UserError("expected `methods:`, and indented under it each method's name and flags")
    if unknown := sorted(set(content) - {"version", "methods"}):
        raise UserError(f"unknown key {unknown[0]!r}. A method must be indented under `methods:`")
    return [_defined_method(name, entry or {}) for name, entry in content["methods"].items()]


def _defined_method(name: str, entry: Any) -> Method:
    """`entry` is one grid, or a list of grids whose points are pooled."""
    if not NAME.fullmatch(name):
        raise UserError(f"the name {name!r} must be up to 40 letters, digits and . + -")
    entries = entry if isinstance(entry, list) else [entry]
    if not all(isinstance(part, dict) for part in entries):
        raise UserError(f"{name} must hold lines of `flag: value`")
    base = _base(name, entries)
    grids = [
        [_choices(name, flag, values) for flag, values in part.items() if flag != "base"]
        for part in entries
    ]
    if sum(math.prod(map(len, axes)) for axes in grids) > MAX_GRID:
        raise UserError(f"the grid of {name} has more than {MAX_GRID:,} settings")
    points = (
        {flag: value for choice in point for flag, value in choice.items()}
        for axes in grids
        for point in itertools.product(*axes)
    )
    distinct = {frozenset(point.items()): point for point in points}
    description = base.description if name == base.name else f"A variant of {base.name}."
    return Method(name, description, base.flags, list(distinct.values()))


def _base(name: str, entries: list[dict[str, Any]]) -> Method:
    named = [str(entry["base"]).lower() for entry in entries if "base" in entry] or [name]
    if len(set(named)) > 1:
        raise UserError(f"{name} has more than one `base:`")
    base = METHODS.get(named[0])
    if base is None:
        found = "" if named[0] == name else f", not {named[0]!r}"
        raise UserError(f"{name} needs a `base:` that is one of {', '.join(METHODS)}{found}")
    if name in METHODS and base.name != name:
        raise UserError(f"{name} is a built-in method. Give this variant of {base.name} a new name")
    return base


def _choices(method: str, key: str, values: Any) -> list[Flags]:
    values = values if isinstance(values, list) else [values]
    if not values or not all(isinstance(value, str) and value for value in values):
        raise UserError(f"{method}: {key} must be a value, true, or a list of values")
    flag = ALIASES.get(f"--{key}", f"--{key}")
    switches = {"true": None, "false": OFF}
    distinct = dict.fromkeys(switches.get(value.lower(), value) for value in values)
    return [{flag: value} for value in distinct]
