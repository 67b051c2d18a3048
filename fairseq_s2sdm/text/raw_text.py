"""Where a data folder keeps each split's text: raw/test.en, and a second reference in .2."""

from collections.abc import Sequence
from itertools import count, takewhile
from pathlib import Path

from fairseq_s2sdm.text.text import write_lines


def raw_path(folder: Path, split: str, language: str, number: int = 1) -> Path:
    return folder / "raw" / f"{split}.{language}{f'.{number}' if number > 1 else ''}"


def raw_paths(folder: Path, split: str, language: str) -> list[Path]:
    """Those that exist."""
    return list(takewhile(Path.is_file, (raw_path(folder, split, language, n) for n in count(1))))


def write_references(
    folder: Path, split: str, language: str, references: Sequence[Sequence[str]]
) -> None:
    """`references` has one or more for each sentence."""
    raw_path(folder, split, language).parent.mkdir(parents=True, exist_ok=True)
    for index in range(max(map(len, references))):
        lines = (own[index] if index < len(own) else "" for own in references)
        write_lines(raw_path(folder, split, language, index + 1), lines)
