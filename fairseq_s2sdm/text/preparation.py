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


@dataclass(frozen=True)
class _Chained:
    """As `chain`, but it can be read again."""

    parts: Sequence[Iterable[Pair]]

    def __iter__(self) -> Iterator[Pair]:
        return chain.from_iterable(self.parts)


@dataclass(frozen=True)
class Bitext:
    """All the text of one pair of languages, and how each side is processed."""

    corpus: Mapping[str, Sequence[Example]]  # each split's normalised text
    extras: Extras
    sides: Sequence[TextSettings]

    @property
    def direction(self) -> str:
        return "-".join(side.language for side in self.sides)


def prepare(
    corpus: Mapping[str, Sequence[Example]],
    options: PrepareOptions,
    out: Path,
    extras: Extras = NO_EXTRAS,
) -> None:
    """`corpus` maps each split to its normalised text. The same call twice changes nothing."""
    if like := options.like:
        sides = like.sides(options.source_lang, options.target_lang)
    else:
        sides = options.sides(_choose_subwords(options, _pairs(corpus["train"])))
    origin = _hash({**corpus, **extras.tables}, (sides, like or options.vocab_size))
    if (found := FolderSettings.load(out)) and found.origin == origin:
        DataFolder.open(out)  # refuses a folder that has been damaged since
        logger.info(f"{out} already holds this data, prepared with these settings")
        return
    write_folder([Bitext(corpus, extras, sides)], out, origin, like, options.vocab_size)
    logger.info(f"wrote {out}")


def write_folder(
    texts: Sequence[Bitext],
    out: Path,
    origin: str,
    like: Inheritance | None,
    vocab_size: int | None = None,
) -> None:
    """With one set of subwords and one dictionary for all the languages."""
    sides = list({side.language: side for text in texts for side in text.sides}.values())
    with atomic_folder(out) as folder, tempfile.TemporaryDirectory(dir=folder) as scratch:
        subword_file = folder / SUBWORD_FILES[str(sides[0].subwords)]
        drafts = [_Draft(text, subword_file, Path(scratch), len(texts) > 1) for text in texts]
        words = _Chained([draft.words for draft in drafts])
        if like:
            extras = (rows for text in texts for rows in text.extras.tables.values())
            like.write_subwords(chain.from_iterable(chain(words, *extras)), sides, subword_file)
        else:
            count = sum(len(draft.train) for draft in drafts)
            logger.info(f"learning {sides[0].subwords} subwords from {count:,} pairs")
            learn = learn_byte_pairs if sides[0].subwords == "bpe" else learn_sentencepieces
            learn(words, vocab_size, subword_file)
        for draft in drafts:
            draft.split_into_subwords(like.symbols if like else ())

        dictionary_of = partial(like.dictionary, subword_file) if like else build_dictionary
        dictionary = dictionary_of(line for draft in drafts for line in draft.lines())
        if any(text.extras.tables for text in texts):
            for draft in drafts:
                draft.encode_extras(dictionary)
            dictionary = dictionary_of(line for draft in drafts for line in draft.lines())
        for side in sides:
            dictionary.save(str(dictionary_path(folder, side.language)))
        languages = f"all {len(sides)}" if len(sides) > 2 else "both"
        logger.info(f"dictionary: {len(dictionary):,} symbols, shared by {languages} languages")
        if like:
            like.log_additions(dictionary)
        for draft in drafts:
            draft.write(folder, dictionary)
        FolderSettings(sides[0], sides[1], origin, further=sides[2:]).save(folder)


class _Draft:
    """One `Bitext` on its way into a folder. It starts as the words of its sound training pairs."""

    def __init__(self, text: Bitext, subword_file: Path, scratch: Path, has_company: bool) -> None:
        self.text, self.subword_file, self.scratch = text, subword_file, scratch
        self.name = text.direction * has_company  # of its raw/'s folder, and in the log
        self.faults: Counter[str] = Counter()
        self.train = sound_pairs(_pairs(text.corpus["train"]), self.faults)
        source, target = self._pipelines(())
        pairs = _progress(self.train, "tokenising")
        self.words = self._stored("words", ((source.words(s), target.words(t)) for s, t in pairs))
        self.extras: EncodedExtras | None = None

    def split_into_subwords(self, known: Sequence[str]) -> None:
        """A subword that is not `known`, if any are, is cut down to its characters."""
        source, target = (pipeline.segmenter for pipeline in self._pipelines(known))
        pairs, self.train = _progress(self.train, "splitting into subwords"), []

        def short_enough() -> Iterator[Pair]:
            for raw, words in zip(pairs, self.words, strict=True):
                encoded = source.split(words[0]), target.split(words[1])
                if fault := fault_of_subwords(*encoded, source.longest):
                    self.faults[fault] += 1
                else:
                    self.train.append(raw)
                    yield encoded

        self.subwords = self._stored("subwords", short_enough())
        require_some(self.train, self.faults)
        for fault, count in self.faults.items():
            logger.info(f"dropped {count:,} {self._named('training')} pairs in which {fault}")

    def encode_extras(self, dictionary: Dictionary) -> None:
        pipelines = self._pipelines(dictionary.symbols[dictionary.nspecial :])
        self.extras = EncodedExtras(self.text.extras, pipelines)

    def lines(self) -> Iterator[str]:
        """As subwords."""
        return chain(chain.from_iterable(self.subwords), self.extras.lines() if self.extras else ())

    def write(self, folder: Path, dictionary: Dictionary) -> None:
        raw, subwords = self.extras.entries() if self.extras else ([], [])
        if self.extras:
            self.extras.write(folder, folder / self.name, dictionary)
        train = _Chained([self.subwords, subwords])
        self._write_split(folder, "train", self.train + raw, train, dictionary)
        pipelines = self._pipelines(dictionary.symbols[dictionary.nspecial :])
        for split, examples in self.text.corpus.items():
            if split != "train":
                held_out = _encode_held_out(self._named(split), _pairs(examples), *pipelines)
                self._write_split(folder, split, examples, held_out, dictionary)

    def _write_split(
        self,
        folder: Path,
        split: str,
        raw: Sequence[Example],
        encoded: Iterable[Pair],
        dictionary: Dictionary,
    ) -> None:
        source, target = languages = [side.language for side in self.text.sides]
        subwords = unknown = 0
        write_references(folder / self.name, split, target, [example[1:] for example in raw])
        write_lines(raw_path(folder / self.name, split, source), (example[0] for example in raw))
        for column, language in enumerate(languages):
            step = f"binarising {split}.{language}"
            lines = (pair[column] for pair in _progress(encoded, step, len(raw)))
            prefix = folder / f"{split}.{self.text.direction}.{language}"
            summary = binarize(lines, dictionary, prefix)
            subwords, unknown = subwords + summary.num_tok, unknown + summary.num_replaced
        counts = f"{len(raw):,} pairs, {subwords:,} subwords, {unknown:,} unknown"
        logger.info(f"{self._named(split)}: {counts}")

    def _pipelines(self, known: Sequence[str]) -> list[TextPipeline]:
        return [TextPipeline(side, self.subword_file, frozenset(known)) for side in self.text.sides]

    def _stored(self, kind: str, pairs: Iterable[Pair]) -> _PairFile:
        return _PairFile(self.scratch / self._named(kind), pairs)

    def _named(self, thing: str) -> str:
        return f"{self.name} {thing}".lstrip()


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
