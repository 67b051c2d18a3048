"""Splitting words into subwords and joining them again, and learning subwords to suit a corpus."""

import contextlib
import heapq
import io
import logging
import math
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import get_pair_statistics, replace_pair, update_pair_statistics

from fairseq_s2sdm.files import read_text, write_lines
from fairseq_s2sdm.text.cleaning import MAX_SUBWORDS
from fairseq_s2sdm.text.text import Pair
from s2sdm.errors import UserError
from s2sdm.vocabulary import CONTINUED, WORD_START

logger = logging.getLogger(__name__)

MAX_WORD_CHARACTERS = 100  # BPE's time grows with a word's length times the merges
SENTENCE_ENDS = tuple(".!?。！？।؟።")
CACHED_WORDS = 500_000
CONTROL_SYMBOLS = frozenset({"<s>", "</s>", "<pad>", "<unk>"})
PATH_FIELDS = {"input", "model_prefix", "seed_sentencepieces_file", "normalization_rule_tsv"}

Symbols = tuple[str, str]

# Both learners need many times their input in memory, so a large corpus is sampled.
MAX_BPE_WORDS = 200_000
MAX_SENTENCEPIECE_CHARACTERS = 10_000_000
FEWEST_SUBWORDS, MOST_SUBWORDS = 50, 32_000
# Subwords for each unit of the root of the letters, at two sizes of corpus. With more text a small
# model underfits, and more subwords bought more for their time than more layers did.
LETTERS, SUBWORDS_PER_ROOT = (1_000_000, 3_000_000), (1.5, 3.5)
LETTERS_OF_AN_ENTRY = 25  # on both sides together; short sentences have 35 or more
MIN_FREQUENCY = 2
INVERTED_BYTES = bytes(reversed(range(256)))


def short_pieces(word: str) -> list[str]:
    return [word[i : i + MAX_WORD_CHARACTERS] for i in range(0, len(word), MAX_WORD_CHARACTERS)]


class WholeWords:
    """No subwords: the dictionary holds words."""

    @property
    def longest(self) -> int:
        """The most subwords in a sentence that is trained on, or translated in one part."""
        return MAX_SUBWORDS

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
        if not self.vocabulary and CONTROL_SYMBOLS.isdisjoint(pieces):
            return " ".join(pieces)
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


def default_subwords(pairs: Iterable[Pair]) -> int:
    """How many there are beside the single characters: few enough that each is seen often."""
    letters = [len("".join("".join(pair).split())) for pair in pairs]
    if sum(letters) < LETTERS_OF_AN_ENTRY * len(letters):
        return FEWEST_SUBWORDS  # each new entry of a word list must be read letter by letter
    factor = np.interp(math.log1p(sum(letters)), np.log(LETTERS), SUBWORDS_PER_ROOT)
    size = round(float(factor) * math.sqrt(sum(letters)), -2)
    return int(min(max(size, FEWEST_SUBWORDS), MOST_SUBWORDS))


def learn_byte_pairs(pairs: Iterable[Pair], size: int | None, out: Path) -> None:
    """Learns from both sides. It reads the pairs twice."""
    words: Counter[str] = Counter()
    for word, n in Counter(w for pair in pairs for w in " ".join(pair).split()).items():
        for piece in short_pieces(word):
            words[piece] += n
    # A character is one symbol inside a word and another at its end.
    alphabet = len({c for word in words for c in word[:-1]}) + len({word[-1] for word in words})
    merges = _size_above(alphabet, size, pairs) - alphabet
    learnt = islice(best_merges(words.most_common(MAX_BPE_WORDS)), merges)
    write_lines(out, ["#version: 0.2", *map(" ".join, learnt)])


def learn_sentencepieces(pairs: Iterable[Pair], size: int | None, out: Path) -> None:
    """Learns from both sides. It reads the pairs several times."""
    share = MAX_SENTENCEPIECE_CHARACTERS / sum(len(line) for pair in pairs for line in pair)
    rng = random.Random(1)
    # Runs of repeated lines slow the search for first pieces to a crawl.
    lines = dict.fromkeys(line for pair in pairs if rng.random() < share for line in pair)
    alphabet = len(set().union(*lines)) + 4  # with the word mark and specials
    model = io.BytesIO()
    try:
        SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            vocab_size=_size_above(alphabet, size, pairs),
            hard_vocab_limit=False,  # a small corpus may not fill it
            character_coverage=1.0,
            normalization_rule_name="identity",  # NFKC would change Thai and Chinese text
            max_sentence_length=1 << 16,
            num_threads=4,  # the result depends on this number, so it is not the machine's
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        raise UserError(f"sentencepiece cannot learn from this text: {error}") from None
    out.write_bytes(model.getvalue())


def _size_above(alphabet: int, size: int | None, pairs: Iterable[Pair]) -> int:
    """Every character is kept, and thousands of Chinese ones must not crowd out the words."""
    if size is None:
        return alphabet + default_subwords(pairs)
    if size < alphabet:
        logger.warning(f"--vocab-size {size} is raised to {alphabet}, to hold every character")
    return max(size, alphabet)


def best_merges(words: Sequence[tuple[str, int]]) -> Iterator[Symbols]:
    """subword-nmt's merges for these words and counts, by a heap in place of its slow scan."""
    spelt = [((*word[:-1], f"{word[-1]}</w>"), count) for word, count in words]
    counts, places = get_pair_statistics(spelt)
    heap = [_entry(pair, count) for pair, count in counts.items() if count >= MIN_FREQUENCY]
    heapq.heapify(heap)
    while heap:
        negated_count, _, pair = heapq.heappop(heap)
        if counts[pair] != -negated_count:  # it has changed since, and has a newer entry
            continue
        yield pair
        changes: dict[Symbols, int] = defaultdict(int)
        update_pair_statistics(pair, replace_pair(pair, spelt, places), changes, places)
        counts[pair] = changes[pair] = 0
        for other, change in changes.items():
            counts[other] += change
            if change and counts[other] >= MIN_FREQUENCY:
                heapq.heappush(heap, _entry(other, counts[other]))


def _entry(pair: Symbols, count: int) -> tuple[int, bytes, Symbols]:
    """Sorts as subword-nmt chooses: the commonest first, and of those the last in spelling."""
    return -count, "\1".join(pair).encode().translate(INVERTED_BYTES) + b"\xff", pair


def cut_to_fit(subwords: Sequence[str], limit: int) -> list[slice]:
    """Cuts an over-long line after each sentence, and an over-long sentence between words."""
    if len(subwords) <= limit:
        return [slice(0, len(subwords))] if subwords else []
    ends = [i for i, subword in enumerate(subwords[:-1], 1) if subword.endswith(SENTENCE_ENDS)]
    return [
        part
        for start, stop in pairwise([0, *ends, len(subwords)])
        for part in _between_words(subwords, start, stop, limit)
    ]


def _between_words(subwords: Sequence[str], start: int, stop: int, limit: int) -> Iterator[slice]:
    while stop - start > limit:
        places = range(start + limit, start, -1)
        word_starts = [i for i in places if subwords[i].startswith(WORD_START)] or [
            i for i in places if not subwords[i - 1].endswith(CONTINUED)
        ]
        cut = word_starts[0] if word_starts else start + limit
        yield slice(start, cut)
        start = cut
    yield slice(start, stop)
