"""One language's way from raw text to subwords and back."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fairseq_s2sdm.text.languages import base_language, lowercase
from fairseq_s2sdm.text.subwords import BytePairs, SentencePieces, WholeWords
from fairseq_s2sdm.text.text import JOINER, NARROW_SPACE, ZERO_WIDTH_SPACE, normalize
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
        return normalize(self._tokenizer.detokenize(words).replace(JOINER, NARROW_SPACE))

    def words(self, raw: str) -> str:
        """The text as the subword model sees it."""
        line = normalize(raw).replace(NARROW_SPACE, JOINER)
        line = self._tokenizer.tokenize(line.translate(self._stand_ins))
        # Lowering comes second because Moses finds the end of a sentence by the next capital.
        return lowercase(line, self.language) if self.settings.lowercase else line

    @property
    def _bends_input(self) -> bool:
        return self.settings.avoid_unknowns and bool(self.vocabulary)

    @cached_property
    def _stand_ins(self) -> dict[int, str]:
        """For invisible marks and a word processor's curly quotes, if the model has seen none."""
        seen = set("".join(self.vocabulary))
        plain = {ZERO_WIDTH_SPACE: "", JOINER: " "} if seen else {}
        if self._bends_input:
            quotes = zip("‘’“”„", '\'\'"""', strict=True)
            plain |= {curly: straight for curly, straight in quotes if straight in seen}
        return {ord(mark): stand_in for mark, stand_in in plain.items() if mark not in seen}

    @cached_property
    def _tokenizer(self) -> Spaces:
        if self.settings.tokenizer == "moses":
            return Moses(self.language)
        if self.settings.tokenizer == "jieba":
            return Jieba()
        if self.settings.tokenizer == "stock_moses":
            return StockMoses(self.language, self.vocabulary)
        return Spaces()
