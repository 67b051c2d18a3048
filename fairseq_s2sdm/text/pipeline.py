"""One language's way from raw text to words and subwords, and back."""

from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property, lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

import regex

from fairseq_s2sdm.text.languages import base_language, lowercase
from fairseq_s2sdm.text.parents import ParentPieces
from fairseq_s2sdm.text.subwords import BytePairs, SentencePieces, WholeWords
from fairseq_s2sdm.text.text import JOINER, NARROW_SPACE, ZERO_WIDTH_SPACE, normalize

TOKENIZERS = ("moses", "jieba", "stock_moses", "space", "parent_source", "parent_target", None)
LEARNT_SUBWORDS = {"bpe": "bpe.codes", "sentencepiece": "sentencepiece.model"}
SUBWORD_FILES = LEARNT_SUBWORDS | {"parent": "parent.zip"}

LETTER = r"[\p{L}\p{M}\p{N}\u200b-\u200d\u2060]"
# What the detokeniser could not put together again: don’t, 10:30, km/h, addresses and entities.
KEPT_WHOLE = rf"&#?\w{{1,8}};|(?<={LETTER})[’:/&@_·](?={LETTER})|https?://\S*[\w/]"
SYMBOL = regex.compile(rf"(?:{KEPT_WHOLE})(*SKIP)(*FAIL)|((?!{LETTER})[^\s.'`,-])")
OUTER_APOSTROPHE = regex.compile(rf"(?<!{LETTER})'|'(?!{LETTER})")
FULL_WIDTH_MARK = r"[\u3001-\u303f\uff01-\uff0f\uff1a-\uff1f]"
HAN = regex.compile(r"\p{Han}+")
SPACE_BESIDE_HAN = regex.compile(r"(?<=\p{Han}) | (?=\p{Han})")
QUOTES = {  # opening and closing marks, where they differ from the most common use
    "de": ("„‚»", "“‘«"),
    "fr": ("“‘", "”’"),  # French guillemets keep their spaces
    **dict.fromkeys(("cs", "sk", "sl", "is", "lt", "et"), ("„‚", "“‘")),
    **dict.fromkeys(("pl", "ro", "hu"), ("„«", "”»’")),
}
CACHED_PHRASES = 100_000
MOSES_ESCAPES = ("&apos;", "&quot;", "&amp;", "&lt;", "&gt;", "&#91;", "&#93;", "&#124;")


@dataclass(frozen=True)
class TextSettings:
    """What a folder records about one side."""

    language: str
    tokenizer: str | None = None  # "space" is for tokenised text, and None for raw text
    subwords: str | None = None
    lowercase: bool = False
    # Bend input to the dictionary. Off for others' data, which we read as fairseq would.
    avoid_unknowns: bool = False
    # Whose rules tokenise and lower the text, if not those of the language that its code names.
    rules: str | None = field(default=None, repr=False)

    def record(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "rules" or value}


class TextPipeline:
    def __init__(
        self,
        settings: TextSettings,
        subword_file: Path | None = None,
        vocabulary: Collection[str] = (),
    ) -> None:
        self.settings, self.subword_file, self.vocabulary = settings, subword_file, vocabulary
        self.language = settings.rules or base_language(settings.language)
        self.segmenter = WholeWords()
        known = vocabulary if self._bends_input else None
        if settings.subwords == "bpe":
            self.segmenter = BytePairs(subword_file, known)
        elif settings.subwords == "sentencepiece":
            self.segmenter = SentencePieces(subword_file, known)
        elif settings.subwords == "parent":
            is_target = settings.tokenizer == "parent_target"
            self.segmenter = ParentPieces(subword_file, is_target=is_target)

    @property
    def lacks_subword_model(self) -> bool:
        """As that of a plain data-bin does. It can then decode, but not encode."""
        return bool(self.settings.subwords) and not self.subword_file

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
        line = line.translate(self._stand_ins) if self._stand_ins else line
        line = self._tokenizer.tokenize(line)
        # Lowering comes second because Moses finds the end of a sentence by the next capital.
        return lowercase(line, self.language) if self.settings.lowercase else line

    def portable_rules(self) -> dict[str, Any]:
        """What a program needs, beside the subword model, to do the same without this package."""
        before = {chr(mark): stand_in for mark, stand_in in self._stand_ins.items()}
        before |= {"\ufeff": "", "\u00ad": "", NARROW_SPACE: before.pop(JOINER, JOINER)}
        if self.settings.lowercase:
            lowered = {letter: lowercase(letter, self.language) for letter in "Iİ"}
            before |= {big: small for big, small in lowered.items() if small != big.lower()}
        return {
            "language": self.settings.language,
            "rules": self.language,
            "tokenizer": self.settings.tokenizer,
            "lowercase": self.settings.lowercase,
            "replace_before": before,
            "replace_after": {JOINER: NARROW_SPACE},
            **self._tokenizer.patterns(),
        }

    @property
    def _bends_input(self) -> bool:
        return self.settings.avoid_unknowns and bool(self.vocabulary)

    @cached_property
    def _stand_ins(self) -> dict[int, str]:
        """For invisible marks and a word processor's curly quotes, if the model has seen none."""
        # A parent has its own rules, and its symbols may be bytes.
        seen = set("".join(self.vocabulary if self.settings.subwords != "parent" else ()))
        plain = {ZERO_WIDTH_SPACE: "", JOINER: " "} if seen else {}
        if self._bends_input:
            quotes = zip("‘’“”„", '\'\'"""', strict=True)
            plain |= {curly: straight for curly, straight in quotes if straight in seen}
        return {ord(mark): stand_in for mark, stand_in in plain.items() if mark not in seen}

    @cached_property
    def _tokenizer(self) -> "Spaces":
        if self.settings.tokenizer == "moses":
            return Moses(self.language)
        if self.settings.tokenizer == "jieba":
            return Jieba()
        if self.settings.tokenizer == "stock_moses":
            return StockMoses(self.language, self.vocabulary)
        return Spaces()


def shows_moses(texts: Iterable[str]) -> bool:
    """Whether stock Moses has left its marks in these lines or symbols."""
    words = (word.lstrip("▁") for text in texts for word in text.split())
    return any(word.startswith((*MOSES_ESCAPES, "@-@")) for word in words)


class Spaces:
    """For text that is already tokenised, or that sentencepiece takes raw."""

    def tokenize(self, line: str) -> str:
        return line

    def detokenize(self, line: str) -> str:
        return line

    def patterns(self) -> dict[str, str]:
        """The regular expressions in which we differ from sacremoses."""
        return {}


class Moses(Spaces):
    """Moses, but it keeps combining marks and inner apostrophes in their words."""

    def __init__(self, language: str) -> None:
        from sacremoses import MosesDetokenizer, MosesTokenizer  # slow, and training needs none

        self.tokenizer = MosesTokenizer(language)
        self.tokenizer.PAD_NOT_ISALNUM = SYMBOL, r" \1 "
        self.tokenizer.NON_SPECIFIC_APOSTROPHE = OUTER_APOSTROPHE, " ' "
        self.tokenizer.islower = cache(self.tokenizer.islower)  # it builds a set on each call
        self._tokenize_cached = lru_cache(CACHED_PHRASES)(self._tokenize_between)
        self.detokenizer = MosesDetokenizer(language)
        # Moses pairs quotes by counting. Curved ones show their side, so they are left to us.
        self.detokenizer.IS_OPEN_QUOTE = regex.compile(r"^['\"`]+$")
        opening, closing = QUOTES.get(language, ("“‘«", "”’»"))
        self.stray_space = regex.compile(
            rf"(?<=[{opening}]|{FULL_WIDTH_MARK}) | (?=[{closing}…।॥؟،؛۔።፣፤]|{FULL_WIDTH_MARK})"
        )

    def tokenize(self, line: str) -> str:
        """Moses is slow, and leaves a word of letters as it is, so it gets only what is between."""
        words, tokens, end = line.split(), [], 0
        for is_plain, run in groupby(words, str.isalpha):
            own = list(run)
            start, end = end, end + len(own)
            if not is_plain:
                following = words[end][0] if end < len(words) else ""
                own = [self._tokenize_cached(" ".join(own), start > 0, following)]
            tokens += own
        return " ".join(filter(None, tokens))

    def _tokenize_between(self, text: str, follows_a_word: bool, following: str) -> str:
        """Of the words around, Moses looks only at the first letter of the next."""
        line = f"{'a' * follows_a_word} {text} {following}"
        tokens = self.tokenizer.tokenize(line, escape=False)
        return " ".join(tokens[follows_a_word : len(tokens) - len(following)])

    def detokenize(self, line: str) -> str:
        return self.stray_space.sub("", self.detokenizer.detokenize(line.split(), unescape=False))

    def patterns(self) -> dict[str, str]:
        return {
            "symbol": SYMBOL.pattern,
            "outer_apostrophe": OUTER_APOSTROPHE.pattern,
            "straight_quote": self.detokenizer.IS_OPEN_QUOTE.pattern,
            "stray_space": self.stray_space.pattern,
        }


class Jieba(Moses):
    """jieba finds the Chinese words, and Moses splits what is between them."""

    def __init__(self) -> None:
        import rjieba  # it loads its dictionary

        super().__init__("zh")
        self.cut = rjieba.cut

    def tokenize(self, line: str) -> str:
        return super().tokenize(HAN.sub(lambda run: f" {' '.join(self.cut(run[0]))} ", line))

    def detokenize(self, line: str) -> str:
        return SPACE_BESIDE_HAN.sub("", super().detokenize(line))

    def patterns(self) -> dict[str, str]:
        stray_space = f"{self.stray_space.pattern}|{SPACE_BESIDE_HAN.pattern}"
        return super().patterns() | {"stray_space": stray_space}


class StockMoses(Spaces):
    """Moses as it made somebody else's data. Its two options show in their dictionary."""

    def __init__(self, language: str, vocabulary: Collection[str]) -> None:
        from sacremoses import MosesDetokenizer, MosesTokenizer

        self.tokenizer = MosesTokenizer(language)
        self.detokenizer = MosesDetokenizer(language)
        # A small vocabulary holds only the first subword of the hyphen's mark.
        self.splits_hyphens = any(mark in vocabulary for mark in ("@-@", "@-@@", "@@@"))
        self.escapes = any(s.startswith(MOSES_ESCAPES) for s in vocabulary) or not any(
            mark in symbol for symbol in vocabulary for mark in "'\""
        )

    def tokenize(self, line: str) -> str:
        return self.tokenizer.tokenize(
            line, aggressive_dash_splits=self.splits_hyphens, escape=self.escapes, return_str=True
        )

    def detokenize(self, line: str) -> str:
        return self.detokenizer.detokenize(line.split())
