"""`prepare --like`: a model's subwords and dictionary in place of newly learnt ones.

What the model lacks goes at the end of its dictionary, so every symbol keeps its number.
"""

import hashlib
import logging
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path
from typing import Any

from fairseq.data import Dictionary

from fairseq_s2sdm.text import parents
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.languages import (
    CHINESE,
    base_language,
    closest_code,
    folder_code,
    language_meant,
)
from fairseq_s2sdm.text.pipeline import TextSettings
from fairseq_s2sdm.text.spellings import may_be_one_language
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

SHOWN_SYMBOLS = 12


@dataclass(frozen=True, repr=False)
class Inheritance:
    """What a model hands on to new data."""

    symbols: Sequence[str]  # in the order of their numbers
    settings: Sequence[TextSettings]  # of its source, its target and any further languages
    subword_model: bytes = b""
    tokenizer: Any = None  # a pretrained parent's, in place of the subword model

    @classmethod
    def of_parent(cls, name: str) -> "Inheritance":
        tokenizer = parents.load_tokenizer(name)
        settings = [TextSettings("", f"parent_{side}", "parent") for side in ("source", "target")]
        return cls(list(parents.symbols_of(tokenizer)), settings, tokenizer=tokenizer)

    @classmethod
    def of_model(cls, data: DataFolder, languages: Collection[str] = ()) -> "Inheritance":
        """`languages` may name more than those of the data's direction."""
        source, target = data.source_pipeline, data.target_pipeline
        if not (data.joined_dictionary and source.subword_file and target.subword_file):
            raise UserError(
                f"--like needs one dictionary for both languages and its subword model, which "
                f"{data.path} lacks. Binarise with fairseq-preprocess --srcdict and --tgtdict."
            )
        symbols = data.source_dictionary.symbols
        settings = tuple(pipeline.settings for pipeline in data.pipelines(languages))
        tokenizer = getattr(source.segmenter, "tokenizer", None)
        return cls(symbols, settings, source.segmenter.model_bytes(), tokenizer)

    def __repr__(self) -> str:
        """All that decides the prepared data, by which `prepare` knows its own work."""
        content = repr((self.symbols, self.settings)).encode() + self.subword_model
        return hashlib.sha256(content).hexdigest()

    def knows(self, languages: Sequence[str]) -> bool:
        """Whether the model may have trained on pairs of these two."""
        own = [side.language for side in self.settings]
        orders = permutations(own, 2) if all(own) else ()  # a pretrained parent names none

        def is_one(ours: str, theirs: str) -> bool:
            is_member = closest_code(ours, [theirs]) or closest_code(theirs, [ours])  # no and nb
            return bool(is_member) or may_be_one_language(ours, theirs)

        return any(all(map(is_one, order, languages)) for order in orders)

    def sides(self, source_lang: str, target_lang: str) -> tuple[TextSettings, TextSettings]:
        """A language that the model knows is processed as it was, and a new one like its side."""
        by_meaning = {language_meant(side.language): side for side in self.settings}
        by_code = {side.language: side for side in self.settings}

        def side(language: str, like: TextSettings) -> TextSettings:
            meant = language_meant(language)
            if known := by_code.get(language) or (by_meaning.get(meant) if meant else None):
                return replace(known, language=language, avoid_unknowns=True)
            tokenizer = like.tokenizer
            if tokenizer in ("moses", "jieba"):
                tokenizer = "jieba" if base_language(language) in CHINESE else "moses"
            new = replace(like, language=language, tokenizer=tokenizer, rules=None)
            return replace(new, avoid_unknowns=True)

        source, target, *_ = self.settings
        return side(folder_code(source_lang), source), side(folder_code(target_lang), target)

    def write_subwords(self, text: Iterable[str], sides: Sequence[TextSettings], out: Path) -> None:
        if self.tokenizer is None:
            out.write_bytes(self.subword_model)
        else:
            parents.write_extended(self.tokenizer, text, [side.language for side in sides], out)

    def dictionary(self, subword_file: Path, lines: Iterable[str]) -> Dictionary:
        """The counts are those of `lines`."""
        counts = Counter(symbol for line in lines for symbol in line.split())
        dictionary = Dictionary()
        for symbol in self.symbols:
            dictionary.add_symbol(symbol, counts[symbol])
        needed = set(counts)
        if self.tokenizer is not None:
            extended = parents.ParentPieces(subword_file, is_target=False).tokenizer
            needed.update(parents.symbols_of(extended))
        # Tags come first, for the log's sake.
        for symbol in sorted(needed - dictionary.indices.keys(), key=lambda s: (-len(s), s)):
            dictionary.add_symbol(symbol, counts[symbol])
        return dictionary

    def log_additions(self, dictionary: Dictionary) -> None:
        known = set(self.symbols)
        if new := [each for each in dictionary.symbols[dictionary.nspecial :] if each not in known]:
            shown = " ".join(new[:SHOWN_SYMBOLS]) + " …" * (len(new) > SHOWN_SYMBOLS)
            logger.info(f"added {len(new):,} symbols that the model lacks: {shown}")
