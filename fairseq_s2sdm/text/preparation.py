"""From sentence pairs to a folder that fairseq trains on."""

import hashlib
import logging
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from fairseq.data import Dictionary

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.files import atomic_folder
from fairseq_s2sdm.text.binarized import binarize, build_dictionary, dictionary_path
from fairseq_s2sdm.text.encoding import encode_held_out, encode_training_set, progress
from fairseq_s2sdm.text.languages import CHINESE, base_language, folder_code, moses_knows
from fairseq_s2sdm.text.pipeline import SUBWORD_FILES, TextPipeline, TextSettings
from fairseq_s2sdm.text.raw_text import raw_path, write_references
from fairseq_s2sdm.text.settings import FolderSettings
from fairseq_s2sdm.text.text import Example, Pair, write_lines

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
    unknown = [code for code in (source_lang, target_lang) if tokenize and not moses_knows(code)]
    if unknown and subwords is None:
        names = " or ".join(unknown)
        logger.info(f"Moses does not know {names}, so sentencepiece takes the raw text")
    subwords = subwords or ("sentencepiece" if unknown else "bpe")

    def side(code: str) -> TextSettings:
        tokenizer = "space" if not tokenize else "moses" if subwords == "bpe" else None
        if tokenizer == "moses" and base_language(code) in CHINESE:
            tokenizer = "jieba"
        elif tokenizer == "moses" and code in unknown:
            logger.info(f"Moses does not know {code}, so its general rules apply")
        return TextSettings(folder_code(code), tokenizer, subwords, lowercase, avoid_unknowns=True)

    return side(source_lang), side(target_lang)


def prepare(
    corpus: Mapping[str, Sequence[Example]],
    sides: tuple[TextSettings, TextSettings],
    out: Path,
    vocab_size: int | None = None,
) -> None:
    """`corpus` maps each split to its normalised text. The same call twice changes nothing."""
    settings = FolderSettings(*sides, origin=_hash(corpus, (sides, vocab_size)))
    if _is_prepared(out, corpus, settings, vocab_size):
        logger.info(f"{out} already holds this data, prepared with these settings")
        return
    with atomic_folder(out) as folder, tempfile.TemporaryDirectory(dir=folder) as scratch:
        subword_file = folder / SUBWORD_FILES[str(settings.source.subwords)]
        train, encoded = encode_training_set(
            _pairs(corpus["train"]), sides, subword_file, vocab_size, Path(scratch)
        )
        dictionary = build_dictionary(line for pair in encoded for line in pair)
        for side in sides:
            dictionary.save(str(dictionary_path(folder, side.language)))
        logger.info(f"dictionary: {len(dictionary):,} symbols, shared by both languages")
        _write_split(folder, "train", train, encoded, sides, dictionary)
        vocabulary = frozenset(dictionary.symbols[dictionary.nspecial :])
        pipelines = [TextPipeline(side, subword_file, vocabulary) for side in sides]
        for split, examples in corpus.items():
            if split != "train":
                subwords = encode_held_out(split, _pairs(examples), *pipelines)
                _write_split(folder, split, examples, subwords, sides, dictionary)
        settings.save(folder)
    logger.info(f"wrote {out}")


def _is_prepared(
    out: Path,
    corpus: Mapping[str, Sequence[Example]],
    settings: FolderSettings,
    vocab_size: int | None,
) -> bool:
    found = FolderSettings.load(out)
    if found is None or found == settings:
        return found is not None
    # A folder of format 1 has Moses where this command now takes jieba, and stays as it is.
    sides = tuple(
        replace(side, tokenizer="moses") if side.tokenizer == "jieba" else side
        for side in (settings.source, settings.target)
    )
    return found.origin == _hash(corpus, (sides, vocab_size))


def _pairs(examples: Sequence[Example]) -> list[Pair]:
    """The first reference is the one that is binarised."""
    return [cast(Pair, example[:2]) for example in examples]


def _write_split(
    folder: Path,
    split: str,
    raw: Sequence[Example],
    encoded: Iterable[Pair],
    sides: Sequence[TextSettings],
    dictionary: Dictionary,
) -> None:
    direction = "-".join(side.language for side in sides)
    subwords = unknown = 0
    write_references(folder, split, sides[1].language, [example[1:] for example in raw])
    write_lines(raw_path(folder, split, sides[0].language), (example[0] for example in raw))
    for column, side in enumerate(sides):
        step = f"binarising {split}.{side.language}"
        lines = (pair[column] for pair in progress(encoded, step, len(raw)))
        summary = binarize(lines, dictionary, folder / f"{split}.{direction}.{side.language}")
        subwords, unknown = subwords + summary.num_tok, unknown + summary.num_replaced
    logger.info(f"{split}: {len(raw):,} pairs, {subwords:,} subwords, {unknown:,} unknown")


def _hash(corpus: Mapping[str, Sequence[Example]], settings: object) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for split, examples in corpus.items():
        for example in examples:
            digest.update(("\t".join((split, *example)) + "\n").encode())
    return digest.hexdigest()
