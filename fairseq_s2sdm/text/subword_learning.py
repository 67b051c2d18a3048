"""Learning a subword vocabulary that suits the size of the corpus."""

import heapq
import io
import logging
import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import sentencepiece
from subword_nmt.learn_bpe import get_pair_statistics, replace_pair, update_pair_statistics

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.files import write_lines
from fairseq_s2sdm.text.subwords import short_pieces
from fairseq_s2sdm.text.text import Pair

logger = logging.getLogger(__name__)

Symbols = tuple[str, str]

# Both learners need many times their input in memory, so a large corpus is sampled.
MAX_BPE_WORDS = 200_000
MAX_SENTENCEPIECE_CHARACTERS = 10_000_000
MIN_FREQUENCY = 2
INVERTED_BYTES = bytes(reversed(range(256)))


def default_vocab_size(pairs: int) -> int:
    """2,000 up to about 7,000 pairs, 5,000 for 29,000, 12,000 for 160,000, and at most 32,000."""
    return int(min(max(round(30 * math.sqrt(pairs), -3), 2000), 32000))


def learn_byte_pairs(pairs: Iterable[Pair], count: int, size: int | None, out: Path) -> None:
    """Learns from both sides of `count` pairs."""
    words: Counter[str] = Counter()
    for word, n in Counter(w for pair in pairs for w in " ".join(pair).split()).items():
        for piece in short_pieces(word):
            words[piece] += n
    # A character is one symbol inside a word and another at its end.
    alphabet = len({c for word in words for c in word[:-1]}) + len({word[-1] for word in words})
    merges = _size_above(alphabet, size, count) - alphabet
    learnt = islice(best_merges(words.most_common(MAX_BPE_WORDS)), merges)
    write_lines(out, ["#version: 0.2", *map(" ".join, learnt)])


def learn_sentencepieces(pairs: Iterable[Pair], count: int, size: int | None, out: Path) -> None:
    """Learns from both sides of `count` pairs, which it reads twice."""
    share = MAX_SENTENCEPIECE_CHARACTERS / sum(len(line) for pair in pairs for line in pair)
    rng = random.Random(1)
    # Runs of repeated lines slow the search for first pieces to a crawl.
    lines = dict.fromkeys(line for pair in pairs if rng.random() < share for line in pair)
    alphabet = len(set().union(*lines)) + 4  # with the word mark and specials
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            vocab_size=_size_above(alphabet, size, count),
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


def _size_above(alphabet: int, size: int | None, pairs: int) -> int:
    """Every character is kept, and thousands of Chinese ones must not crowd out the words."""
    if size is None:
        return max(default_vocab_size(pairs), alphabet + default_vocab_size(pairs) // 2)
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
