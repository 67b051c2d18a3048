"""A folder of `s2sdm prepare` or of `fairseq-preprocess`, or a model folder, opened for reading."""

import hashlib
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile
from pathlib import Path

from fairseq.data import Dictionary
from torch import Tensor

from fairseq_s2sdm.files import write_lines
from fairseq_s2sdm.text.binarized import dictionary_path, load_dictionary, load_sentences
from fairseq_s2sdm.text.pipeline import SUBWORD_FILES, TextPipeline, shows_moses
from fairseq_s2sdm.text.settings import (
    FolderSettings,
    TextOptions,
    choose_direction,
    settings_seen_in,
)
from fairseq_s2sdm.text.subwords import CONTINUED, WORD_START
from fairseq_s2sdm.text.text import read_lines
from s2sdm.errors import UserError

SPLITS = ("train", "valid", "test")
# These are stored as splits are, where there are any. The last has machine-made sources.
WORD_LIST, MONOLINGUAL, SYNTHETIC = EXTRAS = "dictionary", "monolingual", "synthetic"

SUBWORD_LINES_SHARE = 0.05  # real text may spell a subword mark now and then


@dataclass(frozen=True)
class DataFolder:
    path: Path
    source_dictionary: Dictionary
    target_dictionary: Dictionary
    source_pipeline: TextPipeline
    target_pipeline: TextPipeline
    options: TextOptions

    @classmethod
    def open(cls, path: Path | str, overrides: TextOptions | None = None) -> "DataFolder":
        path, options = Path(path), overrides or TextOptions()
        if not path.is_dir():
            raise UserError(f"there is no data folder {path}")
        recorded = FolderSettings.load(path)
        dictionaries, pipelines = [], []
        for language in choose_direction(path, recorded, options):
            dictionary = load_dictionary(path, language)
            vocabulary = frozenset(dictionary.symbols[dictionary.nspecial :])
            found = recorded.of(language) if recorded else settings_seen_in(vocabulary, language)
            kept = recorded.subword_file(path) if recorded and found.subwords else None
            dictionaries.append(dictionary)
            pipelines.append(options.pipeline(found, kept, vocabulary))
            if recorded and kept:
                recorded.require_whole(kept, pipelines[-1])
        return cls(path, dictionaries[0], dictionaries[1], pipelines[0], pipelines[1], options)

    def in_direction(self, source: str, target: str) -> "DataFolder":
        """Without any files of references, which were given for this direction."""
        options = replace(self.options, source_lang=source, target_lang=target, references={})
        return DataFolder.open(self.path, options)

    @property
    def source_lang(self) -> str:
        return self.source_pipeline.settings.language

    @property
    def target_lang(self) -> str:
        return self.target_pipeline.settings.language

    @property
    def direction(self) -> str:
        return f"{self.source_lang}-{self.target_lang}"

    @property
    def lowercased(self) -> bool:
        return self.target_pipeline.settings.lowercase

    @property
    def joined_dictionary(self) -> bool:
        return self.source_dictionary == self.target_dictionary

    @property
    def splits(self) -> list[str]:
        return [split for split in SPLITS if self._prefix(split, self.source_lang)]

    def size(self, split: str) -> int:
        return len(self.source_ids(split))

    def source_ids(self, split: str) -> Sequence[Tensor]:
        return self._ids(split, self.source_lang, self.source_dictionary)

    def target_ids(self, split: str) -> Sequence[Tensor]:
        return self._ids(split, self.target_lang, self.target_dictionary)

    def word_list(self) -> list[tuple[Tensor, Tensor]]:
        """A source and a target for each sense of the dictionary, with no end marks."""
        if not self._prefix(WORD_LIST, self.source_lang):
            return []
        sources, targets = self.source_ids(WORD_LIST), self.target_ids(WORD_LIST)
        return [(sources[i][:-1], targets[i][:-1]) for i in range(len(sources))]

    @property
    def trains_on_word_list(self) -> bool:
        """0.1.0 stored the list, and did not append it to the training split."""
        if not (entries := self.word_list()):
            return True
        return self.source_ids("train")[self.size("train") - 1][:-1].equal(entries[-1][0])

    def has_monolingual(self, language: str) -> bool:
        return self._prefix(MONOLINGUAL, language) is not None

    @property
    def has_synthetic(self) -> bool:
        """Only in the direction that they were given for: the other would learn from a machine."""
        return (self.path / f"{SYNTHETIC}.{self.direction}.{self.source_lang}.idx").is_file()

    def raw_file(self, split: str, language: str) -> Path:
        return raw_path(self._raw_parent, split, language)

    def sources(self, split: str) -> list[str]:
        """Raw text in input order. In a plain folder, unknown tokens show as <unk>."""
        if (raw := self.raw_file(split, self.source_lang)).is_file():
            return aligned_lines(raw, self.size(split), f"the {split} split")
        return _decode(self.source_ids(split), self.source_dictionary, self.source_pipeline)

    def references(self, split: str) -> list[str]:
        """Each sentence's first reference."""
        return [references[0] for references in self.all_references(split)]

    def all_references(self, split: str) -> list[list[str]]:
        """Raw text for each sentence, fit for scoring: never subwords or unknown tokens."""
        size, name = self.size(split), f"the {split} split"
        if given := self.options.reference_files(split):
            return read_references(given, size, name, self.target_pipeline)
        if raw := raw_paths(self._raw_parent, split, self.target_lang):
            return by_sentence([aligned_lines(file, size, name) for file in raw])
        ids, unknown = self.target_ids(split), self.target_dictionary.unk()
        if spoilt := sum(unknown in ids[i] for i in range(len(ids))):
            raise UserError(
                f"{spoilt} of the {len(ids)} {split} references in {self.path} hold unknown "
                f"tokens, so they cannot be scored. Give the raw text: --references {split}=FILE"
            )
        return [[line] for line in _decode(ids, self.target_dictionary, self.target_pipeline)]

    def fingerprint(self) -> str:
        """A hash of all that training and scoring read. Moving the folder does not change it."""
        digest = hashlib.sha256()
        for pipeline in (self.source_pipeline, self.target_pipeline):
            language = pipeline.settings.language
            digest.update(repr(tuple(pipeline.settings.record().values())).encode())
            files = [dictionary_path(self.path, language), pipeline.subword_file]
            for split in self.splits:
                prefix = self._prefix(split, language)
                files += [Path(f"{prefix}{end}") for end in ("", ".idx", ".bin")]
                files += raw_paths(self._raw_parent, split, language) or [None]
                files += self.options.reference_files(split) or [None]
            for file in files + self._extra_files(language):
                content = Path(file).read_bytes() if file and Path(file).is_file() else b""
                digest.update(hashlib.sha256(content).digest())
        return digest.hexdigest()

    def pipelines(self, languages: Collection[str] = ()) -> list[TextPipeline]:
        """The source's, the target's, and those of any other of the folder's `languages`."""
        others = sorted({*languages} - {self.source_lang, self.target_lang})
        further = [self.in_direction(self.source_lang, each).target_pipeline for each in others]
        return [self.source_pipeline, self.target_pipeline, *further]

    def save_text_processing(self, out: Path, languages: Collection[str] = ()) -> None:
        """Copies what raw text needs on its way to ids and back. `open` reads the copy."""
        pipelines = self.pipelines(languages)
        for pipeline in pipelines:
            language, subwords = pipeline.settings.language, pipeline.settings.subwords
            shutil.copyfile(dictionary_path(self.path, language), dictionary_path(out, language))
            if subwords and pipeline.subword_file:
                (out / SUBWORD_FILES[subwords]).write_bytes(pipeline.segmenter.model_bytes())
        source, target, *rest = (pipeline.settings for pipeline in pipelines)
        FolderSettings(source, target, further=rest).save(out)

    @property
    def _raw_parent(self) -> Path:
        """Where there are several pairs of languages, each has a folder for its raw/."""
        own = (self.path / pair for pair in self._pair_names)
        return next(filter(Path.is_dir, own), self.path)

    @property
    def _pair_names(self) -> tuple[str, str]:
        """Like fairseq, takes the files of the opposite direction too."""
        return self.direction, f"{self.target_lang}-{self.source_lang}"

    def _extra_files(self, language: str) -> list[Path]:
        prefixes = filter(None, (self._prefix(name, language) for name in EXTRAS))
        return [Path(f"{prefix}{end}") for prefix in prefixes for end in (".idx", ".bin")]

    def _prefix(self, split: str, language: str) -> Path | None:
        for pair in self._pair_names:
            prefix = self.path / f"{split}.{pair}.{language}"
            if prefix.is_file() or Path(f"{prefix}.idx").is_file():
                return prefix
        return None

    def _ids(self, split: str, language: str, dictionary: Dictionary) -> Sequence[Tensor]:
        if (prefix := self._prefix(split, language)) is None:
            raise UserError(f"{self.path} has no {split} split for {language}")
        return load_sentences(prefix, dictionary)


def _decode(ids: Sequence[Tensor], dictionary: Dictionary, pipeline: TextPipeline) -> list[str]:
    return [pipeline.decode(dictionary.string(ids[i])) for i in range(len(ids))]


def raw_path(folder: Path, split: str, language: str, number: int = 1) -> Path:
    """raw/test.en, and raw/test.en.2 for a second reference."""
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


def read_references(
    files: Sequence[Path], size: int, of_what: str, pipeline: TextPipeline
) -> list[list[str]]:
    """For each of `size` sentences, its line in every file."""
    texts = [aligned_lines(file, size, of_what) for file in files]
    for file, lines in zip(files, texts, strict=True):
        require_scorable(file, lines, pipeline)
    return by_sentence(texts)


def aligned_lines(path: Path, size: int, of_what: str) -> list[str]:
    lines = read_lines(path)
    if len(lines) < size or any(lines[size:]):
        raise UserError(f"{path} has {len(lines):,} lines, but {of_what} has {size:,}")
    return lines[:size]


def by_sentence(texts: Sequence[Sequence[str]]) -> list[list[str]]:
    """An empty line is a missing reference. If it counted, its length would excuse short output."""
    return [list(filter(None, lines)) or [""] for lines in zip(*texts, strict=True)]


def require_scorable(path: Path, lines: Sequence[str], pipeline: TextPipeline) -> None:
    """The file that went into `fairseq-preprocess` is the nearest to hand, and the wrong one."""
    marked = sum(f"{CONTINUED} " in line or line.startswith(WORD_START) for line in lines)
    if marked > SUBWORD_LINES_SHARE * len(lines):
        raise UserError(f"{path} holds subwords. Give --references the text from before that step.")
    for number, line in enumerate(lines, 1):
        if "<unk>" in line or "UNKNOWNTOKENINREF" in line:
            raise UserError(f"{path}, line {number}, holds an unknown token. Give the raw text.")
    stays_tokenised = not pipeline.settings.tokenizer and shows_moses(pipeline.vocabulary)
    if stays_tokenised and not shows_moses(lines):
        raise UserError(
            f"the data was tokenised by Moses, and {path} seems raw: add --tokenizer moses, "
            "or --tokenizer space to score tokenised text"
        )
