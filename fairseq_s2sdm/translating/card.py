"""What a model folder tells those who did not train it: its score, word list and recipe,
and how many members it has."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from fairseq_s2sdm.files import read_versioned, write_json
from fairseq_s2sdm.text.folder import WORD_LIST, DataFolder
from fairseq_s2sdm.text.readers.headings import is_short
from fairseq_s2sdm.text.text import Pair, read_lines

CARD_FILE = "s2sdm-card.json"
FORMAT_VERSION = 1
MEMBERS = range(1, 101)


@dataclass(frozen=True)
class Score:
    split: str  # "test" or "valid"
    lines: int
    chrf: float  # chrF++
    use: str  # a sentence on what such a model is good for


@dataclass(frozen=True)
class Card:
    scores: dict[str, Score] = field(default_factory=dict)  # by direction
    # A column for each language. With several directions their names are as de-en.de.
    word_list: dict[str, list[str]] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)  # the values that trained it, for a reader
    members: int = 1  # of an ensemble, each with its own file of weights

    @classmethod
    def find(cls, model: Path, *directions: DataFolder) -> "Card":
        """Beside the weights. Without the file it has the word list of any data at hand."""
        if (file := (model if model.is_dir() else model.parent) / CARD_FILE).is_file():
            return read_versioned(file, FORMAT_VERSION, _parse)
        return cls(word_list=shareable_word_lists(directions))

    def entries(self, source: str, target: str) -> list[Pair]:
        for pair in (f"{source}-{target}.", f"{target}-{source}.", ""):
            if all(columns := [self.word_list.get(pair + own, []) for own in (source, target)]):
                return list(zip(*columns, strict=False))
        return []

    def save(self, folder: Path) -> None:
        write_json(folder / CARD_FILE, {"format_version": FORMAT_VERSION, **asdict(self)})


def shareable_word_lists(directions: Sequence[DataFolder]) -> dict[str, list[str]]:
    by_pair = {frozenset((data.source_lang, data.target_lang)): data for data in directions}
    return {
        f"{data.direction}." * (len(by_pair) > 1) + language: column
        for data in by_pair.values()
        for language, column in _shareable_word_list(data).items()
    }


def _shareable_word_list(data: DataFolder) -> dict[str, list[str]]:
    """Without the entries that give away a sentence of the training pairs."""
    languages = data.source_lang, data.target_lang
    files = [data.raw_file(part, own) for part in (WORD_LIST, "train") for own in languages]
    if not all(map(Path.is_file, files)):
        return {}
    sources, targets, *training = map(read_lines, files)
    private = {line.casefold() for side in training for line in side if not is_short(line)}
    entries = zip(sources, targets, strict=True)
    kept = [entry for entry in entries if private.isdisjoint(map(str.casefold, entry))]
    return {language: [entry[side] for entry in kept] for side, language in enumerate(languages)}


def members_in(record: dict[str, Any]) -> int:
    return MEMBERS[MEMBERS.index(record.get("members", 1))]


def _parse(record: dict[str, Any]) -> Card:
    return Card(
        {direction: Score(**score) for direction, score in dict(record["scores"]).items()},
        {language: list(map(str, own)) for language, own in dict(record["word_list"]).items()},
        dict(record.get("recipe", {})),
        members_in(record),
    )
