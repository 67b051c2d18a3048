"""How a folder's text is processed: by its record or, without one, by flags and its dictionary."""

import dataclasses
import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fairseq_s2sdm.files import read_text, read_versioned, write_json
from fairseq_s2sdm.text.languages import base_language, base_language_of_format_2, folder_code
from fairseq_s2sdm.text.pipeline import SUBWORD_FILES, TOKENIZERS, TextPipeline, TextSettings
from fairseq_s2sdm.text.subwords import CONTINUED, WORD_START
from s2sdm.errors import UserError

SETTINGS_FILE = "s2sdm.json"
# 2 adds jieba. 3 adds the checksum, dictionaries that hold invisible marks of spelling, and
# language codes by which earlier formats found no rules. 4 adds further languages, and is written
# only for a folder that has some.
FORMAT_VERSION, VERSION_OF_A_PAIR = 4, 3

BPE_NAMES = {"subword_nmt": "bpe", "sentencepiece": "sentencepiece"}  # fairseq's, then ours
TOKENIZER_NAMES = {"moses": "stock_moses", "space": "space"}


@dataclass(frozen=True)
class FolderSettings:
    source: TextSettings
    target: TextSettings
    origin: str = ""  # a hash of what `prepare` was given, by which it knows its own work
    subwords_checksum: str | None = None
    further: Sequence[TextSettings] = ()  # the languages beyond those of the first direction

    @classmethod
    def load(cls, folder: Path) -> "FolderSettings | None":
        """None for a folder that is not ours."""
        path = folder / SETTINGS_FILE
        return read_versioned(path, FORMAT_VERSION, cls._parse) if path.is_file() else None

    @classmethod
    def _parse(cls, record: dict[str, Any]) -> "FolderSettings":
        source, target = _side(record["source"]), _side(record["target"])
        if record["format_version"] < 3:
            return cls(_with_first_rules(source), _with_first_rules(target), record["origin"])
        further = list(map(_side, record["further"])) if record["format_version"] > 3 else ()
        return cls(source, target, record["origin"], record["subwords_checksum"], further)

    def save(self, folder: Path) -> None:
        """`folder` already holds the subword model."""
        checksum = _checksum(file) if (file := self.subword_file(folder)) else None
        sides = {"source": self.source.record(), "target": self.target.record()}
        record: dict[str, Any] = sides | {"origin": self.origin, "subwords_checksum": checksum}
        if self.further:
            record["further"] = [side.record() for side in self.further]
        version = FORMAT_VERSION if self.further else VERSION_OF_A_PAIR
        write_json(folder / SETTINGS_FILE, {"format_version": version, **record})

    def of(self, language: str) -> TextSettings:
        """A language that has no record of its own is processed as the target is."""
        sides = {side.language: side for side in (self.source, self.target, *self.further)}
        return sides.get(language) or dataclasses.replace(
            self.target, language=language, rules=None
        )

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


@dataclass(frozen=True)
class TextOptions:
    """fairseq's own text flags, and the files of raw references of each split that has any."""

    bpe: str | None = None
    bpe_codes: Path | None = None
    sentencepiece_model: Path | None = None
    tokenizer: str | None = None
    source_lang: str | None = None
    target_lang: str | None = None
    references: Mapping[str, Path | Sequence[Path]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for flag, value, names in (
            ("--bpe", self.bpe, BPE_NAMES),
            ("--tokenizer", self.tokenizer, TOKENIZER_NAMES),
        ):
            if value is not None and value not in names:
                raise UserError(f"{flag} {value} is not supported: use {' or '.join(names)}")
        references = (file for split in self.references for file in self.reference_files(split))
        for path in (self.bpe_codes, self.sentencepiece_model, *references):
            if path is not None and not Path(path).is_file():
                raise UserError(f"there is no file {path}")
        if self.bpe_codes and (self.sentencepiece_model or self.bpe == "sentencepiece"):
            raise UserError("--bpe-codes goes with --bpe subword_nmt, not with sentencepiece")
        if self.sentencepiece_model and self.bpe == "subword_nmt":
            raise UserError("--sentencepiece-model goes with --bpe sentencepiece")

    def reference_files(self, split: str) -> list[Path]:
        given = self.references.get(split, [])
        return [Path(given)] if isinstance(given, Path | str) else list(map(Path, given))

    @property
    def subwords(self) -> str | None:
        if self.bpe_codes or self.sentencepiece_model:
            return "bpe" if self.bpe_codes else "sentencepiece"
        return BPE_NAMES.get(self.bpe or "")

    def pipeline(
        self, found: TextSettings, subword_file: Path | None, vocabulary: Collection[str]
    ) -> TextPipeline:
        """The pipeline of one side. The flags fill in what its folder does not say."""
        if self.subwords and found.subwords and self.subwords != found.subwords:
            raise UserError(
                f"the flags name {self.subwords} subwords, but the {found.language} dictionary "
                f"holds those of {found.subwords}"
            )
        settings = dataclasses.replace(
            found,
            tokenizer=found.tokenizer or TOKENIZER_NAMES.get(self.tokenizer or ""),
            subwords=found.subwords or self.subwords,
        )
        given = self.bpe_codes or self.sentencepiece_model
        return TextPipeline(settings, subword_file or (Path(given) if given else None), vocabulary)


def settings_seen_in(vocabulary: Collection[str], language: str) -> TextSettings:
    """Subword marks and letter case show in a dictionary, so subwords are joined with no flag."""
    subwords = None
    if any(symbol.startswith(WORD_START) for symbol in vocabulary):
        subwords = "sentencepiece"
    elif any(symbol.endswith(CONTINUED) and symbol != CONTINUED for symbol in vocabulary):
        subwords = "bpe"
    # fairseq's own symbols and sentencepiece's bytes say nothing about the text's case.
    letters = "".join(s for s in vocabulary if not s.startswith(("<", "madeupword")))
    return TextSettings(language, subwords=subwords, lowercase=letters.islower())


def choose_direction(
    path: Path, recorded: FolderSettings | None, options: TextOptions
) -> tuple[str, str]:
    source, target = (c and folder_code(c) for c in (options.source_lang, options.target_lang))
    if source and target:
        return source, target
    pairs = (
        [(recorded.source.language, recorded.target.language)]
        if recorded
        else _language_pairs(path)
    )
    if not pairs and any(path.glob("dict.*.txt")):
        raise UserError(f"{path} holds dictionaries alone: add --source-lang and --target-lang")
    if not pairs:
        raise UserError(f"{path} holds no binarised data. Make it with `s2sdm prepare`.")
    for candidates in (pairs, [(second, first) for first, second in pairs]):
        fitting = [(s, t) for s, t in candidates if source in (None, s) and target in (None, t)]
        if len(fitting) == 1:
            return fitting[0]
    names = ", ".join("-".join(pair) for pair in pairs)
    raise UserError(f"{path} holds {names}: choose with --source-lang and --target-lang")


def _language_pairs(folder: Path) -> list[tuple[str, str]]:
    """The directions that the names of the files show, as in train.de-en.de.idx."""
    names = (path.name.split(".") for path in folder.iterdir())
    pairs = {
        (pair[0], pair[1])
        for parts in names
        if len(parts) >= 3 and len(pair := parts[1].split("-")) == 2 and parts[2] in pair
    }
    return sorted(pairs)


def _checksum(subword_file: Path) -> str:
    """Git and editors change the line endings of BPE codes, which does no harm."""
    is_text = subword_file.name == SUBWORD_FILES["bpe"]
    content = read_text(subword_file).rstrip().encode() if is_text else subword_file.read_bytes()
    return hashlib.sha256(content).hexdigest()


def _side(record: dict) -> TextSettings:
    side = TextSettings(**record)
    folder_code(side.language)
    folder_code(side.rules or side.language)
    if side.tokenizer not in TOKENIZERS or side.subwords not in (*SUBWORD_FILES, None):
        raise ValueError(f"unknown tokeniser or subwords: {side.tokenizer}, {side.subwords}")
    return side


def _with_first_rules(side: TextSettings) -> TextSettings:
    """A model expects its text as it was prepared, though its code is better understood now."""
    rules = base_language_of_format_2(side.language)
    return side if rules == base_language(side.language) else dataclasses.replace(side, rules=rules)
