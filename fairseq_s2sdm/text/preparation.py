"""From sentence pairs to a folder that fairseq trains on."""

import hashlib
import logging
import random
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import cast

import regex
from fairseq.data import Dictionary
from tqdm import tqdm

from fairseq_s2sdm.files import atomic_folder, write_lines
from fairseq_s2sdm.text.binarized import binarize, build_dictionary, dictionary_path
from fairseq_s2sdm.text.cleaning import fault_of_subwords, fault_of_text, require_some, sound_pairs
from fairseq_s2sdm.text.extras import NO_EXTRAS, EncodedExtras, Extras
from fairseq_s2sdm.text.folder import DataFolder, raw_path, write_references
from fairseq_s2sdm.text.inheritance import Inheritance
from fairseq_s2sdm.text.languages import CHINESE, base_language, folder_code, moses_knows
from fairseq_s2sdm.text.pipeline import SUBWORD_FILES, TextPipeline, TextSettings
from fairseq_s2sdm.text.settings import FolderSettings
from fairseq_s2sdm.text.subwords import learn_byte_pairs, learn_sentencepieces
from fairseq_s2sdm.text.text import Example, Pair
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

MAX_HELD_OUT_SUBWORDS = 1000  # fairseq's models stop at about 1,024 positions
SPELLING_SAMPLE = 1000
MAX_BROKEN_SHARE = 0.005  # ordinary text has a tenth of this, from slips such as a missing space
# An apostrophe is a letter in many languages.
OUTER_PUNCTUATION = regex.compile(r"^[^\P{P}'’]+|[^\P{P}'’]+$")


@dataclass(frozen=True)
class PrepareOptions:
    """What the user asks for. None leaves the choice to the corpus."""

    source_lang: str
    target_lang: str
    subwords: str | None = None
    tokenize: bool = True
    lowercase: bool = False
    vocab_size: int | None = None
    like: Inheritance | None = None  # it decides all but the languages

    def __post_init__(self) -> None:
        source, target = folder_code(self.source_lang), folder_code(self.target_lang)
        if source.lower() == target.lower():
            raise UserError(
                f"the two languages need different codes, such as {source} and {source}2"
            )

    def sides(self, subwords: str) -> tuple[TextSettings, TextSettings]:
        def side(code: str) -> TextSettings:
            splitter = "jieba" if base_language(code) in CHINESE else "moses"
            tokenizer = "space" if not self.tokenize else splitter if subwords == "bpe" else None
            return TextSettings(
                folder_code(code), tokenizer, subwords, self.lowercase, avoid_unknowns=True
            )

        return side(self.source_lang), side(self.target_lang)


class _PairFile:
    """Pairs that are kept on disk, to keep memory low, and can be read any number of times."""

    def __init__(self, path: Path, pairs: Iterable[Pair]) -> None:
        self.path = path
        write_lines(path, map("\t".join, pairs))

    def __iter__(self) -> Iterator[Pair]:
        with self.path.open(encoding="utf-8", newline="\n") as file:
            for line in file:
                source, target = line[:-1].split("\t")
                yield source, target


def prepare(
    corpus: Mapping[str, Sequence[Example]],
    options: PrepareOptions,
    out: Path,
    extras: Extras = NO_EXTRAS,
) -> None:
    """`corpus` maps each split to its normalised text. The same call twice changes nothing."""
    given, like = _pairs(corpus["train"]), options.like
    if like:
        sides = like.sides(options.source_lang, options.target_lang)
    else:
        sides = options.sides(_choose_subwords(options, given))
    origin = _hash({**corpus, **extras.tables}, (sides, like or options.vocab_size))
    settings = FolderSettings(*sides, origin=origin)
    if (found := FolderSettings.load(out)) and found.origin == settings.origin:
        DataFolder.open(out)  # refuses a folder that has been damaged since
        logger.info(f"{out} already holds this data, prepared with these settings")
        return
    with atomic_folder(out) as folder, tempfile.TemporaryDirectory(dir=folder) as scratch:
        subword_file = folder / SUBWORD_FILES[str(sides[0].subwords)]
        train, encoded = _encode_training_set(
            given, extras, sides, subword_file, options, Path(scratch)
        )
        dictionary_of = partial(like.dictionary, subword_file) if like else build_dictionary
        dictionary = dictionary_of(line for pair in encoded for line in pair)
        if extras.tables:
            known = frozenset(dictionary.symbols[dictionary.nspecial :])
            extra = EncodedExtras(extras, [TextPipeline(s, subword_file, known) for s in sides])
            dictionary = dictionary_of(chain(chain.from_iterable(encoded), extra.lines()))
            extra.write(folder, dictionary)
            raw, subwords = extra.entries()
            train += raw
            encoded = _PairFile(Path(scratch, "with entries"), chain(encoded, subwords))
        for side in sides:
            dictionary.save(str(dictionary_path(folder, side.language)))
        logger.info(f"dictionary: {len(dictionary):,} symbols, shared by both languages")
        if like:
            like.log_additions(dictionary)
        _write_split(folder, "train", train, encoded, sides, dictionary)
        vocabulary = frozenset(dictionary.symbols[dictionary.nspecial :])
        pipelines = [TextPipeline(side, subword_file, vocabulary) for side in sides]
        for split, examples in corpus.items():
            if split != "train":
                held_out = _encode_held_out(split, _pairs(examples), *pipelines)
                _write_split(folder, split, examples, held_out, sides, dictionary)
        settings.save(folder)
    logger.info(f"wrote {out}")


def _choose_subwords(options: PrepareOptions, train: Sequence[Pair]) -> str:
    """BPE works on Moses' words. sentencepiece takes raw text, and gives back any spelling."""
    if options.subwords == "sentencepiece" or not options.tokenize:
        return options.subwords or "bpe"
    unknown = [code for code in (options.source_lang, options.target_lang) if not moses_knows(code)]
    if unknown and options.subwords is None:
        fault: str | None = f"Moses does not know {' or '.join(unknown)}"
    else:
        fault = _spelling_fault(train, options.sides("bpe"))
    if fault is None:
        return "bpe"
    if options.subwords:
        raise UserError(
            f"--subwords bpe would change the spelling: {fault}. "
            "Use --subwords sentencepiece, or add --no-tokenize."
        )
    logger.info(f"{fault}, so sentencepiece takes the raw text")
    return "sentencepiece"


def _spelling_fault(pairs: Sequence[Pair], sides: Sequence[TextSettings]) -> str | None:
    """Says how a side's words come back in pieces from its tokeniser, if they often do."""
    sample = random.Random(1).sample(pairs, min(len(pairs), SPELLING_SAMPLE))
    for column, side in enumerate(sides):
        pipeline = TextPipeline(TextSettings(side.language, side.tokenizer))
        words, broken = 0, []
        for line in (pair[column] for pair in sample if not fault_of_text(pair)):
            returned = pipeline.detokenize(pipeline.words(line))
            written = [OUTER_PUNCTUATION.sub("", word) for word in line.split(" ")]
            words += len(written)
            broken += [word for word in written if word not in returned]
        if len(broken) > MAX_BROKEN_SHARE * words:
            [(word, _)] = Counter(broken).most_common(1)
            return (
                f"Moses breaks {len(broken) / words:.0%} of the {side.language} words, "
                f"as {word[:40]} into {pipeline.words(word[:40])}"
            )
    return None


def _encode_training_set(
    given: Sequence[Pair],
    extras: Extras,
    sides: Sequence[TextSettings],
    subword_file: Path,
    options: PrepareOptions,
    scratch: Path,
) -> tuple[list[Pair], _PairFile]:
    """Learns the subwords. Returns the pairs that pass cleaning, raw and as subwords."""
    source, target = (TextPipeline(side, subword_file) for side in sides)
    faults: Counter[str] = Counter()
    pairs = sound_pairs(given, faults)
    tokenised = ((source.words(s), target.words(t)) for s, t in _progress(pairs, "tokenising"))
    words = _PairFile(scratch / "words", tokenised)

    if options.like:
        text = chain.from_iterable(chain(words, *extras.tables.values()))
        source, target = options.like.write_subwords(text, sides, subword_file)
    else:
        logger.info(f"learning {sides[0].subwords} subwords from {len(pairs):,} pairs")
        learn = learn_byte_pairs if sides[0].subwords == "bpe" else learn_sentencepieces
        learn(words, options.vocab_size, subword_file)

    kept = []

    def short_enough() -> Iterator[Pair]:
        for raw, pair in zip(_progress(pairs, "splitting into subwords"), words, strict=True):
            encoded = source.segmenter.split(pair[0]), target.segmenter.split(pair[1])
            if fault := fault_of_subwords(*encoded, source.segmenter.longest):
                faults[fault] += 1
            else:
                kept.append(raw)
                yield encoded

    subwords = _PairFile(scratch / "subwords", short_enough())
    require_some(kept, faults)
    for fault, count in faults.items():
        logger.info(f"dropped {count:,} training pairs in which {fault}")
    return kept, subwords


def _encode_held_out(
    split: str, pairs: Sequence[Pair], source: TextPipeline, target: TextPipeline
) -> list[Pair]:
    """No line is lost, so that scores are those of the whole set."""
    encoded = [(source.encode(s).split(), target.encode(t).split()) for s, t in pairs]
    limit = MAX_HELD_OUT_SUBWORDS
    if cut := sum(max(map(len, pair)) > limit for pair in encoded):
        logger.warning(f"{split}: {cut} pairs are cut to {limit:,} subwords; raw/ has them whole")
    if empty := sum(not all(pair) for pair in pairs):
        logger.warning(f"{split}: {empty:,} pairs have an empty side, and are kept")
    return [(" ".join(s[:limit]), " ".join(t[:limit])) for s, t in encoded]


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
        lines = (pair[column] for pair in _progress(encoded, step, len(raw)))
        summary = binarize(lines, dictionary, folder / f"{split}.{direction}.{side.language}")
        subwords, unknown = subwords + summary.num_tok, unknown + summary.num_replaced
    logger.info(f"{split}: {len(raw):,} pairs, {subwords:,} subwords, {unknown:,} unknown")


def _pairs(examples: Sequence[Example]) -> list[Pair]:
    """The first reference is the one that is binarised."""
    return [cast(Pair, example[:2]) for example in examples]


def _hash(corpus: Mapping[str, Sequence[Example]], settings: object) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for split, examples in corpus.items():
        for example in examples:
            digest.update(("\t".join((split, *example)) + "\n").encode())
    return digest.hexdigest()


def _progress(pairs: Iterable[Pair], step: str, total: int | None = None) -> Iterable[Pair]:
    return tqdm(pairs, desc=step, total=total, unit=" pairs", leave=False, disable=None)
