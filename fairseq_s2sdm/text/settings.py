"""The record that a data folder or a model folder keeps of how its text was processed."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

from fairseq_s2sdm.text.languages import folder_code
from fairseq_s2sdm.text.pipeline import SUBWORD_FILES, TOKENIZERS, TextSettings
from fairseq_s2sdm.text.versions import read_versioned

SETTINGS_FILE = "s2sdm.json"
FORMAT_VERSION = 2  # it adds the jieba tokeniser


@dataclass(frozen=True)
class FolderSettings:
    source: TextSettings
    target: TextSettings
    origin: str = ""  # a hash of what `prepare` was given, by which it knows its own work

    def save(self, folder: Path) -> None:
        # The lowest version that will do, so that a shared folder opens in older releases.
        version = 2 if "jieba" in (self.source.tokenizer, self.target.tokenizer) else 1
        record = {"format_version": version, **dataclasses.asdict(self)}
        (folder / SETTINGS_FILE).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "FolderSettings | None":
        """None for a folder that is not ours."""
        path = folder / SETTINGS_FILE
        if not path.is_file():
            return None
        return read_versioned(
            path,
            FORMAT_VERSION,
            lambda record: cls(_side(record["source"]), _side(record["target"]), record["origin"]),
        )


def _side(record: dict) -> TextSettings:
    side = TextSettings(**record)
    folder_code(side.language)
    if side.tokenizer not in TOKENIZERS or side.subwords not in (*SUBWORD_FILES, None):
        raise ValueError(f"unknown tokeniser or subwords: {side.tokenizer}, {side.subwords}")
    return side
