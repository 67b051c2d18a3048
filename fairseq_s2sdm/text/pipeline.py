"""One language's way from raw text to subwords and back."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fairseq_s2sdm.text.languages import base_language, lowercase
from fairseq_s2sdm.text.subwords import BytePairs, SentencePieces, WholeWords
from fairseq_s2sdm.text.text import normalize
from fairseq_s2sdm.text.tokenizers import Jieba, Moses, Spaces, StockMoses

TOKENIZERS = ("moses", "jieba", "stock_moses", "space", None)
SUBWORD_FILES = {"bpe": "bpe.codes", "sentencepiece": "sentencepiece.model"}


@dataclass(frozen=True)
class TextSettings:
    """What a folder records about one side."""

    language: str
    tokenizer: str | None = None  # "space" is for tokenised text, and None for raw text
    subwords: str | None = None
    lowercase: bool = False
    # Bend input to the dictionary. Off for others' data, which we read as fairseq would.
    avoid_unknowns: bool = False


class TextPipeline:
    def __init__(
        self,
        settings: TextSettings,
        subword_file: Path | None = None,
        vocabulary: Collection[str] = (),
    ) -> None:
        self.settings, self.subword_file, self.vocabulary = settings, subword_file, vocabulary
        self.language = base_language(settings.language)
        self.segmenter = WholeWords()
        known = vocabulary if self._bends_input else None
        if settings.subwords == "bpe":
            self.segmenter = BytePairs(subword_file, known)
        elif settings.subwords == "sentencepiece":
            self.segmenter = SentencePieces(subword_file, known)

    def encode(self, raw: str) -> str:
        """Space-separated subwords."""
        return self.segmenter.split(self.words(raw))

    def decode(self, subwords: str) -> str:
        """Raw, detokenised text."""
        return self.detokenize(self.segmenter.join(subwords))

    def detokenize(self, words: str) -> str:
        return normalize(self._tokenizer.detokenize(words))

    def words(self, raw: str) -> str:
        """The text as the subword model sees it."""
        line = normalize(raw)
        for curly, straight in self._unseen_quotes.items():
            line = line.replace(curly, straight)
        line = self._tokenizer.tokenize(line)
        # Lowering comes second because Moses finds the end of a sentence by the next capital.
        return lowercase(line, self.language) if self.settings.lowercase else line

    @property
    def _bends_input(self) -> bool:
        return self.settings.avoid_unknowns and bool(self.vocabulary)

    @cached_property
    def _unseen_quotes(self) -> dict[str, str]:
        """Word processors curl quotes. They are straightened for a model that has seen none."""
        if not self._bends_input:
            return {}
        seen = set("".join(self.vocabulary))
        straight = zip("‘’“”„", '\'\'"""', strict=True)
        return {c: plain for c, plain in straight if c not in seen and plain in seen}

    @cached_property
    def _tokenizer(self) -> Spaces:
        if self.settings.tokenizer == "moses":
            return Moses(self.language)
        if self.settings.tokenizer == "jieba":
            return Jieba()
        if self.settings.tokenizer == "stock_moses":
            return StockMoses(self.language, self.vocabulary)
        return Spaces()
