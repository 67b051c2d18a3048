"""What a user tells us about a plain `fairseq-preprocess` folder, and what we see for ourselves."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.pipeline import TextPipeline, TextSettings
from fairseq_s2sdm.text.subwords import CONTINUED, WORD_START

BPE_NAMES = {"subword_nmt": "bpe", "sentencepiece": "sentencepiece"}  # fairseq's, then ours
TOKENIZER_NAMES = {"moses": "stock_moses", "space": "space"}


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
        settings = TextSettings(
            found.language,
            found.tokenizer or TOKENIZER_NAMES.get(self.tokenizer or ""),
            found.subwords or self.subwords,
            found.lowercase,
            found.avoid_unknowns,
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
