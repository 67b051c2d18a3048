"""From sentence pairs to a folder that fairseq trains on."""

import hashlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from fairseq.data import Dictionary
from tqdm import tqdm

from fairseq_s2sdm.data.atomic import atomic_folder
from fairseq_s2sdm.data.binarized import binarize, build_dictionary, dictionary_path
from fairseq_s2sdm.data.corpus import Pair
from fairseq_s2sdm.data.folder import raw_path
from fairseq_s2sdm.data.languages import folder_code, moses_knows
from fairseq_s2sdm.data.pipeline import SUBWORD_FILES, TextPipeline, TextSettings
from fairseq_s2sdm.data.settings import FolderSettings
from fairseq_s2sdm.data.subword_learning import learn_byte_pairs, learn_sentencepieces
from fairseq_s2sdm.data.text import write_lines
from fairseq_s2sdm.errors import UserError

logger = logging.getLogger(__name__)

MAX_TRAIN_CHARACTERS = 5000
MAX_TRAIN_SUBWORDS = 250
MAX_LENGTH_RATIO = 9
MAX_HELD_OUT_SUBWORDS = 1000  # fairseq's models stop at about 1,024 positions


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
    with atomic_folder(out) as folder:
        subword_file = folder / SUBWORD_FILES[str(settings.source.subwords)]
        train, encoded = _encode_training_set(corpus["train"], sides, subword_file, vocab_size)
        dictionary = build_dictionary(line for pair in encoded for line in pair)
        for side in sides:
            dictionary.save(str(dictionary_path(folder, side.language)))
        logger.info(f"dictionary: {len(dictionary):,} symbols, shared by both languages")
        _write_split(folder, "train", train, encoded, sides, dictionary)
        vocabulary = frozenset(dictionary.symbols[dictionary.nspecial :])
        pipelines = [TextPipeline(side, subword_file, vocabulary) for side in sides]
        for split, pairs in corpus.items():
            if split != "train":
                encoded = _encode_held_out(split, pairs, *pipelines)
                _write_split(folder, split, pairs, encoded, sides, dictionary)
        settings.save(folder)
    logger.info(f"wrote {out}")


def _encode_training_set(
    given: Sequence[Pair], sides: Sequence[TextSettings], subword_file: Path, size: int | None
) -> tuple[list[Pair], list[Pair]]:
    """Learns the subwords. Returns the pairs that pass cleaning, raw and as subwords."""
    source, target = (TextPipeline(side, subword_file) for side in sides)
    pairs = [p for p in given if all(0 < len(line) <= MAX_TRAIN_CHARACTERS for line in p)]
    if not pairs:
        raise UserError(f"none of the {len(given):,} training pairs has a sentence on both sides")
    words = [(source.words(s), target.words(t)) for s, t in _progress(pairs, "tokenising")]
    logger.info(f"learning {sides[0].subwords} subwords from {len(words):,} pairs")
    learn = learn_byte_pairs if sides[0].subwords == "bpe" else learn_sentencepieces
    learn([line for side in zip(*words, strict=True) for line in side], size, subword_file)
    split = source.segmenter.split
    encoded = [(split(s), split(t)) for s, t in _progress(words, "splitting into subwords")]
    kept = [i for i, pair in enumerate(encoded) if _has_sound_lengths(pair)]
    reason = (
        f"a side is empty, over {MAX_TRAIN_SUBWORDS} subwords, "
        f"or over {MAX_LENGTH_RATIO} times as long as the other"
    )
    if not kept:
        raise UserError(f"no training pair is left: in each, {reason}")
    if len(kept) < len(given):
        logger.info(f"dropped {len(given) - len(kept):,} training pairs in which {reason}")
    return [pairs[i] for i in kept], [encoded[i] for i in kept]


def _has_sound_lengths(pair: Pair) -> bool:
    shorter, longer = sorted(len(line.split()) for line in pair)
    return 0 < longer <= min(MAX_TRAIN_SUBWORDS, MAX_LENGTH_RATIO * shorter)


def _encode_held_out(
    split: str, pairs: Sequence[Pair], source: TextPipeline, target: TextPipeline
) -> list[Pair]:
    encoded = [(source.encode(s).split(), target.encode(t).split()) for s, t in pairs]
    limit = MAX_HELD_OUT_SUBWORDS
    if cut := sum(max(map(len, pair)) > limit for pair in encoded):
        logger.warning(f"{split}: {cut} pairs are cut to {limit:,} subwords; raw/ has them whole")
    return [(" ".join(s[:limit]), " ".join(t[:limit])) for s, t in encoded]


def _write_split(
    folder: Path,
    split: str,
    raw: Sequence[Pair],
    encoded: Sequence[Pair],
    sides: Sequence[TextSettings],
    dictionary: Dictionary,
) -> None:
    direction = "-".join(side.language for side in sides)
    subwords = unknown = 0
    for column, side in enumerate(sides):
        path = raw_path(folder, split, side.language)
        path.parent.mkdir(exist_ok=True)
        write_lines(path, (pair[column] for pair in raw))
        lines = (pair[column] for pair in _progress(encoded, f"binarising {path.name}"))
        summary = binarize(lines, dictionary, folder / f"{split}.{direction}.{side.language}")
        subwords, unknown = subwords + summary.num_tok, unknown + summary.num_replaced
    logger.info(f"{split}: {len(raw):,} pairs, {subwords:,} subwords, {unknown:,} unknown")


def _progress(pairs: Sequence[Pair], step: str) -> Iterable[Pair]:
    return tqdm(pairs, desc=step, unit=" pairs", leave=False, disable=None)


def _hash(corpus: Mapping[str, Sequence[Pair]], settings: object) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for split, pairs in corpus.items():
        for source, target in pairs:
            digest.update(f"{split}\t{source}\t{target}\n".encode())
    return digest.hexdigest()
