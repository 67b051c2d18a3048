"""Learning a subword vocabulary that suits the size of the corpus."""

import contextlib
import io
import logging
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import sentencepiece
from subword_nmt.learn_bpe import learn_bpe

from fairseq_s2sdm.data.subwords import short_pieces

logger = logging.getLogger(__name__)

MAX_SENTENCEPIECE_LINES = 2_000_000


def default_vocab_size(pairs: int) -> int:
    """2,000 up to about 7,000 pairs, 5,000 for 29,000, 12,000 for 160,000, and at most 32,000."""
    return int(min(max(round(30 * math.sqrt(pairs), -3), 2000), 32000))


def learn_byte_pairs(lines: Sequence[str], size: int | None, out: Path) -> None:
    """`lines` holds both sides of the corpus."""
    words = Counter(
        piece for line in lines for word in line.split() for piece in short_pieces(word)
    )
    # A character is one symbol inside a word and another at its end.
    alphabet = len({c for word in words for c in word[:-1]}) + len({word[-1] for word in words})
    merges = _size_above(alphabet, size, len(lines) // 2) - alphabet
    with out.open("w", encoding="utf-8", newline="\n") as codes:
        if all(len(word) == 1 for word in words):  # subword-nmt fails with nothing to merge
            codes.write("#version: 0.2\n")
            return
        with contextlib.redirect_stderr(io.StringIO()):
            learn_bpe([f"{word} {n}" for word, n in words.items()], codes, merges, is_dict=True)


def learn_sentencepieces(lines: Sequence[str], size: int | None, out: Path) -> None:
    """`lines` holds both sides of the corpus."""
    alphabet = len({c for line in lines for c in line}) + 4  # with the word mark and specials
    step = math.ceil(len(lines) / MAX_SENTENCEPIECE_LINES)
    with out.open("wb") as model:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines[::step]),
            model_writer=model,
            vocab_size=_size_above(alphabet, size, len(lines) // 2),
            hard_vocab_limit=False,  # a small corpus may not fill it
            character_coverage=1.0,
            normalization_rule_name="identity",  # NFKC would change Thai and Chinese text
            max_sentence_length=1 << 16,
            num_threads=4,  # the result depends on this number, so it is not the machine's
            minloglevel=2,
        )


def _size_above(alphabet: int, size: int | None, pairs: int) -> int:
    """Every character is kept, and thousands of Chinese ones must not crowd out the words."""
    if size is None:
        return max(default_vocab_size(pairs), alphabet + default_vocab_size(pairs) // 2)
    if size < alphabet:
        logger.warning(f"--vocab-size {size} is raised to {alphabet}, to hold every character")
    return max(size, alphabet)
