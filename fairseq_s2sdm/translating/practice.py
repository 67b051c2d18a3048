"""How a model is to be used, in each of its directions: the search that validation chose, the
gauge of its confidence, and the habits of its training pairs. A file beside the weights has it."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fairseq_s2sdm.files import read_versioned, write_json
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.habits import Habits, habits_in

PRACTICE_FILE = "s2sdm-practice.json"
FORMAT_VERSION = 1
BEAM, MBR = SEARCHES = ("beam", "mbr")
RECALLS = (2.0, 1.5, 1.0)  # chrF's beta, for consensus. The higher, the longer the output


@dataclass(frozen=True)
class Practice:
    habits: Habits
    search: str = BEAM
    recall: float = RECALLS[0]
    gauge: dict[str, float] = field(default_factory=dict)  # as validation fitted it, if it did
    lenpen: float | None = None  # the direction's own, in a model that has several

    @classmethod
    def find(cls, folder: Path, data: DataFolder) -> "Practice":
        """Beside the weights. Without the file it is the beam, and what any pairs at hand show."""
        return _stored_in(folder).get(data.direction) or cls(habits_in(data))

    def add_to(self, folder: Path, direction: str) -> None:
        save_practices(folder, _stored_in(folder) | {direction: self})


def save_practices(folder: Path, practices: Mapping[str, Practice]) -> None:
    directions = {name: dataclasses.asdict(each) for name, each in practices.items()}
    write_json(folder / PRACTICE_FILE, {"format_version": FORMAT_VERSION, "directions": directions})


def _stored_in(folder: Path) -> dict[str, Practice]:
    file = folder / PRACTICE_FILE
    return read_versioned(file, FORMAT_VERSION, _parse) if file.is_file() else {}


def _parse(record: dict[str, Any]) -> dict[str, Practice]:
    return {
        name: Practice(
            Habits(**each["habits"]),
            SEARCHES[SEARCHES.index(each["search"])],
            float(each["recall"]),
            {sign: float(weight) for sign, weight in dict(each["gauge"]).items()},
            None if each.get("lenpen") is None else float(each["lenpen"]),
        )
        for name, each in dict(record["directions"]).items()
    }
