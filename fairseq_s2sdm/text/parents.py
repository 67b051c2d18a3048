"""The tokeniser of a pretrained parent from Hugging Face, as a folder's subword model.

Its tokens become the symbols of a fairseq dictionary. Characters and languages that it lacks are
written into its own files, so the library tokenises a fine-tuned model's text just as we do.
"""

import io
import json
import logging
import re
import tempfile
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from sentencepiece import SentencePieceProcessor
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from fairseq_s2sdm.files import check_size, read_json, write_json
from fairseq_s2sdm.text import parent_tags
from fairseq_s2sdm.text.subwords import WORD_START, WholeWords
from s2sdm.errors import UserError

FAMILIES = (  # by the class of the tokeniser, which tells more than that of the model
    *("NllbTokenizer", "M2M100Tokenizer", "MBart50Tokenizer", "MBartTokenizer"),
    *("MarianTokenizer", "T5Tokenizer", "ByT5Tokenizer"),
)
FAMILY_NAMES = "NLLB, M2M-100, mBART, Marian, T5, mT5, ByT5 and MADLAD"
MODEL_TYPES = ("m2m_100", "mbart", "marian", "t5", "mt5")

NOT_TEXT = re.compile(r"(?!<unk>)</?\w\S*>|madeupword\d+")
BYTE_SYMBOLS = [
    WORD_START if byte == 32 else chr(byte) if 32 < byte < 127 else f"0x{byte:02X}"
    for byte in range(256)
]
BYTES = {symbol: bytes([byte]) for byte, symbol in enumerate(BYTE_SYMBOLS)}
MAX_BYTES = 1000  # of a sentence; fairseq's tasks stop at 1,024 positions
SETTINGS, ADAPTER_SETTINGS = "tokenizer_config.json", "adapter_config.json"
# The archive's comment. A model whose archive lacks it learnt a line's own tag letter by letter.
WHOLE_TAGS = b"whole tags"


def library() -> Any:
    try:
        import transformers
    except ImportError:
        raise UserError(
            'a pretrained parent needs transformers: pip install "fairseq-s2sdm[pretrained]"'
        ) from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for client in ("httpx", "httpx2"):  # under fairseq's logging, they report every request
        logging.getLogger(client).setLevel(logging.WARNING)
    return transformers


@contextmanager
def loading(name: Path | str) -> Iterator[Any]:
    """Yields the library. The hub, its client and each model raise their own kinds of error."""
    transformers = library()
    try:
        yield transformers
    except (UserError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"the parent {name} cannot be loaded: {cause:.300}") from None


def load_tokenizer(name: str) -> Any:
    """From the hub or a folder, if the parent is of a family that we know."""
    with loading(name) as transformers:
        if transformers.utils.find_adapter_config_file(name):
            raise ValueError(
                "it is an adapter. Merge it into its base model first, with peft's "
                "merge_and_unload(), and save that beside the tokeniser"
            )
        kind = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False).model_type
        if kind not in MODEL_TYPES:
            raise ValueError(f"it is a {kind} model, and parents are {FAMILY_NAMES}")
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        if family_of(tokenizer) not in FAMILIES:
            raise ValueError(f"it has a {family_of(tokenizer)}, and parents are {FAMILY_NAMES}")
        if getattr(tokenizer, "separate_vocabs", False):
            raise ValueError("its two languages have separate vocabularies")
        # Without its files, the library makes up a tokeniser of special tokens alone.
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise ValueError("the files of its tokeniser are missing")
        if tokenizer.eos_token != "</s>":
            raise ValueError(
                f"it ends a sentence with {tokenizer.eos_token}, and fairseq with </s>"
            )
    return tokenizer


def family_of(tokenizer: Any) -> str:
    return type(tokenizer).__name__


def symbols_of(tokenizer: Any) -> dict[str, int]:
    """Each token's name in a fairseq dictionary and its id in the parent, in the order of ids."""
    family = family_of(tokenizer)
    ids = tokenizer.get_vocab() | getattr(tokenizer, "lang_token_to_id", {})
    return {_symbol(token, family): ids[token] for token in sorted(ids, key=ids.__getitem__)}


def _symbol(token: str, family: str) -> str:
    """With no white space, and in angle brackets unless it is text, as the augmenters expect."""
    if family == "ByT5Tokenizer" and len(token) == 1:
        return BYTE_SYMBOLS[ord(token)]
    if parent_tags.TAG_TOKEN.fullmatch(token):
        return f"<lang:{token}>"
    return token if token.split() == [token] else f"<0x{token.encode().hex()}>"


def write_extended(
    tokenizer: Any, text: Iterable[str], languages: Sequence[str], out: Path
) -> None:
    """Packs the tokeniser into one file, with the characters of `text` and tags for `languages`."""
    tags = parent_tags.missing_tags(tokenizer, symbols_of(tokenizer), *languages)
    # Where the parent's own tags are pieces, as MADLAD's are, a new one must be cut like them.
    known = parent_tags.written_tag(tokenizer)
    as_pieces = tokenizer.is_fast and known and known not in tokenizer.get_added_vocab()
    with tempfile.TemporaryDirectory() as scratch:
        tokenizer.save_pretrained(folder := Path(scratch))
        if family_of(tokenizer) != "ByT5Tokenizer":
            _add_pieces(tokenizer, set(text), tags if as_pieces else [], folder)
        extended = type(tokenizer).from_pretrained(folder)
        # M2M-100 numbers its own tags by itself, and would give their numbers out again.
        own = getattr(extended, "lang_token_to_id", ())
        special = [*own, *([] if as_pieces else tags)]
        extended.add_special_tokens({"extra_special_tokens": special}, False)
        extended.save_pretrained(folder)
        with zipfile.ZipFile(out, "w") as archive:
            archive.comment = WHOLE_TAGS
            for file in sorted(folder.iterdir()):  # with no dates, so that the checksum repeats
                archive.writestr(
                    zipfile.ZipInfo(file.name), file.read_bytes(), zipfile.ZIP_DEFLATED
                )


def _add_pieces(tokenizer: Any, lines: Collection[str], tags: list[str], folder: Path) -> None:
    """`add_tokens` would not do: the text after such a token always begins a new word."""
    if tokenizer.is_fast:
        record = read_json(folder / "tokenizer.json")
        vocabulary, normalizer = record["model"]["vocab"], tokenizer.backend_tokenizer.normalizer
        pieces = _characters(map(normalizer.normalize_str, lines) if normalizer else lines)
        first = len(vocabulary)
        new = sorted(pieces - tokenizer.get_vocab().keys()) + tags
        if record["model"]["type"] == "Unigram":
            lowest = min(score for _, score in vocabulary)
            vocabulary += [[piece, 0.0 if piece in tags else lowest] for piece in new]
        else:
            vocabulary |= {piece: index for index, piece in enumerate(new, first)}
        for token in record["added_tokens"]:
            token["id"] += len(new) * (token["id"] >= first)
        write_json(folder / "tokenizer.json", record)
    else:  # sentencepiece cuts the text, and vocab.json numbers the pieces
        files = [*folder.glob("*.spm"), *folder.glob("*.model")]
        pieces = {piece for file in files for piece in _extend_sentencepiece(file, lines)}
        first = len(vocabulary := read_json(folder / "vocab.json"))
        new = sorted(pieces - vocabulary.keys())
        vocabulary |= {piece: index for index, piece in enumerate(new, first)}
        write_json(folder / "vocab.json", vocabulary)
    # Tokens that were numbered after the pieces, as languages' tags are, move up.
    settings = read_json(folder / SETTINGS)
    if added := settings.get("added_tokens_decoder"):
        moved = {int(i) + len(new) * (int(i) >= first): token for i, token in added.items()}
        write_json(folder / SETTINGS, settings | {"added_tokens_decoder": moved})
    (folder / "added_tokens.json").unlink(missing_ok=True)


def _extend_sentencepiece(file: Path, lines: Collection[str]) -> set[str]:
    """Returns the pieces that the text then needs."""
    model = ModelProto.FromString(file.read_bytes())
    characters = _characters(map(SentencePieceProcessor(str(file)).normalize, lines))
    lowest = min(piece.score for piece in model.pieces)
    for character in sorted(characters - {piece.piece for piece in model.pieces}):
        model.pieces.add(piece=character, score=lowest)
    file.write_bytes(model.SerializeToString())
    return characters.union(*SentencePieceProcessor(str(file)).encode(list(lines), out_type=str))


def _characters(lines: Iterable[str]) -> set[str]:
    return {character for character in set().union(*lines) if not character.isspace()}


class ParentPieces(WholeWords):
    """`file` is from `write_extended`. Marian has a subword model for each side."""

    def __init__(self, file: Path | None, *, is_target: bool) -> None:
        self.file, self.is_target = file, is_target

    @cached_property
    def family(self) -> str:
        with self._archive() as archive:
            family = json.loads(archive.read(SETTINGS))["tokenizer_class"]
        if family not in FAMILIES:
            raise UserError(f"{self.file} holds a {family}, and parents are {FAMILY_NAMES}")
        return family

    @cached_property
    def tokenizer(self) -> Any:
        kind = self.family
        with tempfile.TemporaryDirectory() as folder, self._archive() as archive:
            check_size(sum(member.file_size for member in archive.infolist()), str(self.file))
            archive.extractall(folder)
            with loading(str(self.file)) as transformers:
                tokenizer = getattr(transformers, kind).from_pretrained(folder)
        if self.is_target and kind == "MarianTokenizer":
            tokenizer._switch_to_target_mode()
        return tokenizer

    @property
    def longest(self) -> int:
        return MAX_BYTES if self.family == "ByT5Tokenizer" else super().longest

    @cached_property
    def keeps_tags(self) -> bool:
        with self._archive() as archive:
            return archive.comment == WHOLE_TAGS and not self.is_target

    def split(self, line: str) -> str:
        """A source may begin with a written tag of its own, as the parent's library has it."""
        tag = parent_tags.WRITTEN_TAG.match(line)
        if tag and self.keeps_tags and (opening := parent_tags.opening(self.tokenizer, tag[0])):
            symbols = [_symbol(token, self.family) for token in opening]
            return " ".join([*symbols, self._split_text(line[tag.end() :].strip())]).strip()
        return self._split_text(line)

    def _split_text(self, line: str) -> str:
        tokens = self.tokenizer.tokenize(line, split_special_tokens=True) if line else []
        if (unknown := self.tokenizer.unk_token) in tokens and self.tokenizer.is_fast:
            # An unknown character keeps its text, as in our own subwords, for a paraphrase to copy.
            (found,) = self.tokenizer(
                line, add_special_tokens=False, split_special_tokens=True
            ).encodings
            tokens = [
                "".join(line[start:end].split()) or token if token == unknown else token
                for token, (start, end) in zip(tokens, found.offsets, strict=True)
            ]
        return " ".join(self._usable(token) for token in tokens)

    def join(self, line: str) -> str:
        symbols = [symbol for symbol in line.split() if not NOT_TEXT.fullmatch(symbol)]
        if self.family == "ByT5Tokenizer":
            return (
                b"".join(BYTES.get(each, b"") for each in symbols).decode(errors="ignore").strip()
            )
        return "".join(symbols).replace(WORD_START, " ").strip()

    def model_bytes(self) -> bytes:
        if self.file is None:
            raise UserError("the folder lacks parent.zip, which holds its parent's tokeniser")
        return self.file.read_bytes()

    def _usable(self, token: str) -> str:
        """Spelt out, text that looks like a tag or an end mark stays text."""
        symbol = _symbol(token, self.family)
        return " ".join(token) if NOT_TEXT.fullmatch(symbol) else symbol

    def _archive(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(io.BytesIO(self.model_bytes()))
