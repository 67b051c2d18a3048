"""From sentence pairs to a folder that fairseq trains on."""

import hashlib
import logging
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from fairseq.data import Dictionary

from fairseq_s2sdm.data.atomic import atomic_folder
from fairseq_s2sdm.data.binarized import binarize, build_dictionary, dictionary_path
from fairseq_s2sdm.data.encoding import encode_held_out, encode_training_set, progress
from fairseq_s2sdm.data.folder import raw_path
from fairseq_s2sdm.data.languages import folder_code, moses_knows
from fairseq_s2sdm.data.pipeline import SUBWORD_FILES, TextPipeline, TextSettings
from fairseq_s2sdm.data.settings import FolderSettings
from fairseq_s2sdm.data.text import Pair, write_lines
from fairseq_s2sdm.errors import UserError

logger = logging.getLogger(__name__)


def choose_settings(
    source_lang: str,
    target_lang: str,
    *,
    subwords: str | None = None,
    tokenize: bool = True,
    lowercase: bool = False,
) -> tuple[TextSettings, TextSettings]:
    source, target = folder_code(source_lang), folder_code(target_lang)
    if source.lower() == target.lower():
        raise UserError(f"the two languages need different codes, such as {source} and {source}2")
    unknown = " or ".join(code for code in (source_lang, target_lang) if not moses_knows(code))
    if tokenize and unknown and subwords != "sentencepiece":
        instead = "its general rules apply" if subwords else "sentencepiece takes the raw text"
        logger.info(f"Moses does not know {unknown}, so {instead}")
    subwords = subwords or ("sentencepiece" if tokenize and unknown else "bpe")
    tokenizer = "space" if not tokenize else "moses" if subwords == "bpe" else None
    return (
        TextSettings(source, tokenizer, subwords, lowercase, avoid_unknowns=True),
        TextSettings(target, tokenizer, subwords, lowercase, avoid_unknowns=True),
    )


def prepare(
    corpus: Mapping[str, Sequence[Pair]],
    sides: tuple[TextSettings, TextSettings],
    out: Path,
    vocab_size: int | None = None,
) -> None:
    """`corpus` maps each split to its normalised pairs. The same call twice changes nothing."""
    settings = FolderSettings(*sides, origin=_hash(corpus, (sides, vocab_size)))
    if FolderSettings.load(out) == settings:
        logger.info(f"{out} already holds this data, prepared with these settings")
        return
    with atomic_folder(out) as folder, tempfile.TemporaryDirectory(dir=folder) as scratch:
        subword_file = folder / SUBWORD_FILES[str(settings.source.subwords)]
        train, encoded = encode_training_set(
            corpus["train"], sides, subword_file, vocab_size, Path(scratch)
        )
        dictionary = build_dictionary(line for pair in encoded for line in pair)
        for side in sides:
            dictionary.save(str(dictionary_path(folder, side.language)))
        logger.info(f"dictionary: {len(dictionary):,} symbols, shared by both languages")
        _write_split(folder, "train", train, encoded, sides, dictionary)
        vocabulary = frozenset(dictionary.symbols[dictionary.nspecial :])
        pipelines = [TextPipeline(side, subword_file, vocabulary) for side in sides]
        for split, pairs in corpus.items():
            if split != "train":
                subwords = encode_held_out(split, pairs, *pipelines)
                _write_split(folder, split, pairs, subwords, sides, dictionary)
        settings.save(folder)
    logger.info(f"wrote {out}")


def _write_split(
    folder: Path,
    split: str,
    raw: Sequence[Pair],
    encoded: Iterable[Pair],
    sides: Sequence[TextSettings],
    dictionary: Dictionary,
) -> None:
    direction = "-".join(side.language for side in sides)
    subwords = unknown = 0
    for column, side in enumerate(sides):
        path = raw_path(folder, split, side.language)
        path.parent.mkdir(exist_ok=True)
        write_lines(path, (pair[column] for pair in raw))
        lines = (pair[column] for pair in progress(encoded, f"binarising {path.name}", len(raw)))
        summary = binarize(lines, dictionary, folder / f"{split}.{direction}.{side.language}")
        subwords, unknown = subwords + summary.num_tok, unknown + summary.num_replaced
    logger.info(f"{split}: {len(raw):,} pairs, {subwords:,} subwords, {unknown:,} unknown")


def _hash(corpus: Mapping[str, Sequence[Pair]], settings: object) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for split, pairs in corpus.items():
        for source, target in pairs:
            digest.update(f"{split}\t{source}\t{target}\n".encode())
    return digest.hexdigest()
