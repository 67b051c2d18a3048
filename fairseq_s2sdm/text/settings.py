"""The record that a data folder or a model folder keeps of how its text was processed."""

import dataclasses
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.files import read_text, read_versioned, write_json
from fairseq_s2sdm.text.languages import folder_code
from fairseq_s2sdm.text.pipeline import SUBWORD_FILES, TOKENIZERS, TextPipeline, TextSettings

SETTINGS_FILE = "s2sdm.json"
# 2 adds jieba. 3 adds the checksum, and dictionaries that hold invisible marks of spelling.
FORMAT_VERSION = 3


@dataclass(frozen=True)
class FolderSettings:
    source: TextSettings
    target: TextSettings
    origin: str = ""  # a hash of what `prepare` was given, by which it knows its own work
    subwords_checksum: str | None = None

    @classmethod
    def load(cls, folder: Path) -> "FolderSettings | None":
        """None for a folder that is not ours."""
        path = folder / SETTINGS_FILE
        return read_versioned(path, FORMAT_VERSION, cls._parse) if path.is_file() else None

    @classmethod
    def _parse(cls, record: dict[str, Any]) -> "FolderSettings":
        checksum = record["subwords_checksum"] if record["format_version"] >= 3 else None
        return cls(_side(record["source"]), _side(record["target"]), record["origin"], checksum)

    def save(self, folder: Path) -> None:
        """`folder` already holds the subword model."""
        checksum = _checksum(file) if (file := self.subword_file(folder)) else None
        record = dataclasses.asdict(self) | {"subwords_checksum": checksum}
        write_json(folder / SETTINGS_FILE, {"format_version": FORMAT_VERSION, **record})

    def subword_file(self, folder: Path) -> Path | None:
        kind = self.source.subwords or self.target.subwords
        return file if kind and (file := folder / SUBWORD_FILES[kind]).is_file() else None

    def require_whole(self, file: Path, pipeline: TextPipeline) -> None:
        """A subword model that was cut short still loads, and splits words in other places."""
        if self.subwords_checksum:
            is_whole = _checksum(file) == self.subwords_checksum
        else:
            is_whole = not pipeline.settings.avoid_unknowns or pipeline.segmenter.looks_whole()
        if not is_whole:
            raise UserError(f"{file} is cut short or changed. Copy it again from its source.")


def _checksum(subword_file: Path) -> str:
    """Git and editors change the line endings of BPE codes, which does no harm."""
    is_text = subword_file.name == SUBWORD_FILES["bpe"]
    content = read_text(subword_file).rstrip().encode() if is_text else subword_file.read_bytes()
    return hashlib.sha256(content).hexdigest()


def _side(record: dict) -> TextSettings:
    side = TextSettings(**record)
    folder_code(side.language)
    if side.tokenizer not in TOKENIZERS or side.subwords not in (*SUBWORD_FILES, None):
        raise ValueError(f"unknown tokeniser or subwords: {side.tokenizer}, {side.subwords}")
    return side
