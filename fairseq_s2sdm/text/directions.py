"""The directions of a model that has several, and the tags that tell it which to translate."""

import copy
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from fairseq.data import Dictionary

from fairseq_s2sdm.text.folder import DataFolder
from s2sdm.errors import UserError

Direction = tuple[str, str]  # a source language and a target language


def parse_directions(text: str | None) -> list[Direction]:
    """From the value of --lang-pairs."""
    if not text:
        return []
    if not re.fullmatch(r"\w+-\w+(,\w+-\w+)*", text):
        raise UserError(f"--lang-pairs {text} is not a list of directions, such as de-en,en-de")
    directions = re.findall(r"(\w+)-(\w+)", text)
    if len(set(directions)) < len(directions):
        raise UserError(f"--lang-pairs {text} names a direction twice")
    return directions


def spelt(directions: Iterable[Direction]) -> str:
    return ",".join(map("-".join, directions))


def languages_in(directions: Iterable[Direction]) -> list[str]:
    return sorted({language for direction in directions for language in direction})


def tag_for(target: str) -> str:
    """It opens a source. The spelling is that of fairseq's multilingual task."""
    return f"__{target}__"


def add_tags(dictionary: Dictionary, directions: Sequence[Direction]) -> None:
    """At its end, unless it has them. Sources' languages get theirs too, as in fairseq."""
    for tag in map(tag_for, languages_in(directions)):
        if tag not in dictionary:
            dictionary.add_symbol(tag)


def with_tags(data: DataFolder, directions: Sequence[Direction]) -> DataFolder:
    if not directions:
        return data
    source, target = copy.deepcopy((data.source_dictionary, data.target_dictionary))
    for dictionary in (source, target):
        add_tags(dictionary, directions)
    return replace(data, source_dictionary=source, target_dictionary=target)
