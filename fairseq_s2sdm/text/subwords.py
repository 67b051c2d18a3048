"""Splitting words into subwords and joining them again."""

import contextlib
import io
from collections.abc import Collection
from functools import cached_property, lru_cache
from pathlib import Path

from sentencepiece import SentencePieceProcessor
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]
from subword_nmt.apply_bpe import BPE

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.files import read_text

CONTINUED = "@@"
WORD_START = "▁"
MAX_WORD_CHARACTERS = 100  # BPE's time grows with a word's length times the merges
CACHED_WORDS = 500_000
CONTROL_SYMBOLS = frozenset({"<s>", "</s>", "<pad>", "<unk>"})
PATH_FIELDS = {"input", "model_prefix", "seed_sentencepieces_file", "normalization_rule_tsv"}


def short_pieces(word: str) -> list[str]:
    return [word[i : i + MAX_WORD_CHARACTERS] for i in range(0, len(word), MAX_WORD_CHARACTERS)]


class WholeWords:
    """No subwords: the dictionary holds words."""

    def split(self, line: str) -> str:
        return " ".join("<unk>" if word in CONTROL_SYMBOLS else word for word in line.split())

    def join(self, line: str) -> str:
        return line

    def model_bytes(self) -> bytes:
        """The subword model as it is shared."""
        return b""

    def looks_whole(self) -> bool:
        """Whether a model that `prepare` learnt has kept its end, where no checksum tells."""
        return True


class BytePairs(WholeWords):
    """subword-nmt. Given a vocabulary, it splits further a subword that is not in it."""

    def __init__(self, codes: Path | None, vocabulary: Collection[str] | None = None) -> None:
        self.codes, self.vocabulary = codes, vocabulary
        self._split_cached = lru_cache(CACHED_WORDS)(self._split_word)

    @cached_property
    def bpe(self) -> BPE:
        if self.codes is None:
            raise UserError(
                "the dictionary holds BPE subwords, so raw text needs the codes that made them: "
                "add --bpe subword_nmt --bpe-codes FILE"
            )
        codes = read_text(self.codes).rstrip()
        # subword-nmt exits on codes with no merges, which a tiny corpus gives.
        merges = 0 if codes == "#version: 0.2" else -1
        try:
            with contextlib.redirect_stderr(io.StringIO()):
                return BPE(io.StringIO(codes), merges=merges, vocab=self.vocabulary)
        except (SystemExit, ValueError):
            raise UserError(
                f"{self.codes} is cut short, or not a file of subword-nmt's BPE codes"
            ) from None

    def split(self, line: str) -> str:
        return " ".join(map(self._split_cached, line.split()))

    def join(self, line: str) -> str:
        return f"{line} ".replace(f"{CONTINUED} ", "").strip()

    def model_bytes(self) -> bytes:
        return self.codes.read_bytes() if self.codes else b""

    def looks_whole(self) -> bool:
        """The last merges are needed to make some of the dictionary's subwords."""
        merged = {"".join(pair) for pair in self.bpe.bpe_codes}
        return all(
            len(text) == 1 or f"{text}</w>" in merged or (text != symbol and text in merged)
            for symbol in self.vocabulary or ()
            if not (text := symbol.removesuffix(CONTINUED)).startswith("madeupword")
        )

    def _split_word(self, word: str) -> str:
        if word.endswith((CONTINUED, *CONTROL_SYMBOLS)):  # spelt out, a marker stays text
            return f"{CONTINUED} ".join(word)
        self.bpe.cache.clear()  # subword-nmt's own has no bound
        return f"{CONTINUED} ".join(self.bpe.segment(piece) for piece in short_pieces(word))


class SentencePieces(WholeWords):
    """Given a vocabulary, it spells out a piece that is not in it."""

    def __init__(self, model: Path | None, vocabulary: Collection[str] | None = None) -> None:
        self.model, self.vocabulary = model, vocabulary

    @cached_property
    def processor(self) -> SentencePieceProcessor:
        if self.model is None:
            raise UserError(
                "the dictionary holds sentencepiece subwords, so raw text needs the model that "
                "made them: add --bpe sentencepiece --sentencepiece-model FILE"
            )
        try:
            return SentencePieceProcessor(model_file=str(self.model))
        except (RuntimeError, OSError, ValueError):
            raise UserError(f"{self.model} is cut short, or not a sentencepiece model") from None

    def split(self, line: str) -> str:
        pieces = self.processor.encode(line, out_type=str)
        return " ".join(piece if self._is_usable(piece) else " ".join(piece) for piece in pieces)

    def join(self, line: str) -> str:
        if self.model is not None and "<0x" in line:  # a model with byte fallback spells so
            return self.processor.decode_pieces(line.split())
        return line.replace(" ", "").replace(WORD_START, " ").strip()

    def model_bytes(self) -> bytes:
        """Without the paths of the files that sentencepiece learnt from and wrote."""
        model = ModelProto.FromString(self.processor.serialized_model_proto())
        for spec in (model.trainer_spec, model.normalizer_spec, model.denormalizer_spec):
            for name in PATH_FIELDS.intersection(field.name for field, _ in spec.ListFields()):
                spec.ClearField(name)
        return model.SerializeToString()

    def looks_whole(self) -> bool:
        """A file cut between two pieces still loads, but its rules come after the last piece."""
        return ModelProto.FromString(self.model_bytes()).HasField("normalizer_spec")

    def _is_usable(self, piece: str) -> bool:
        return piece in self.vocabulary if self.vocabulary else piece not in CONTROL_SYMBOLS
