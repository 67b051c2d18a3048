"""From raw pairs to subwords. The training set passes through files, to keep memory low."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.cleaning import fault_of_subwords, fault_of_text
from fairseq_s2sdm.text.pipeline import TextPipeline, TextSettings
from fairseq_s2sdm.text.subword_learning import learn_byte_pairs, learn_sentencepieces
from fairseq_s2sdm.text.text import Pair, write_lines

logger = logging.getLogger(__name__)

MAX_HELD_OUT_SUBWORDS = 1000  # fairseq's models stop at about 1,024 positions


class PairFile:
    """Pairs with no tab or line feed in them, which can be read any number of times."""

    def __init__(self, path: Path, pairs: Iterable[Pair]) -> None:
        self.path = path
        write_lines(path, map("\t".join, pairs))

    def __iter__(self) -> Iterator[Pair]:
        with self.path.open(encoding="utf-8", newline="\n") as file:
            for line in file:
                source, target = line[:-1].split("\t")
                yield source, target


def encode_training_set(
    given: Sequence[Pair],
    sides: Sequence[TextSettings],
    subword_file: Path,
    vocab_size: int | None,
    scratch: Path,
) -> tuple[list[Pair], PairFile]:
    """Learns the subwords. Returns the pairs that pass cleaning, raw and as subwords."""
    source, target = (TextPipeline(side, subword_file) for side in sides)
    faults = Counter(filter(None, map(fault_of_text, given)))
    pairs = [pair for pair in given if not fault_of_text(pair)]
    _require_some(pairs, faults)
    tokenised = ((source.words(s), target.words(t)) for s, t in progress(pairs, "tokenising"))
    words = PairFile(scratch / "words", tokenised)

    logger.info(f"learning {sides[0].subwords} subwords from {len(pairs):,} pairs")
    learn = learn_byte_pairs if sides[0].subwords == "bpe" else learn_sentencepieces
    learn(words, len(pairs), vocab_size, subword_file)

    kept = []

    def sound_pairs() -> Iterator[Pair]:
        for raw, pair in zip(progress(pairs, "splitting into subwords"), words, strict=True):
            encoded = source.segmenter.split(pair[0]), source.segmenter.split(pair[1])
            if fault := fault_of_subwords(*encoded):
                faults[fault] += 1
            else:
                kept.append(raw)
                yield encoded

    subwords = PairFile(scratch / "subwords", sound_pairs())
    _require_some(kept, faults)
    for fault, count in faults.items():
        logger.info(f"dropped {count:,} training pairs in which {fault}")
    return kept, subwords


def encode_held_out(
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


def progress(pairs: Iterable[Pair], step: str, total: int | None = None) -> Iterable[Pair]:
    return tqdm(pairs, desc=step, total=total, unit=" pairs", leave=False, disable=None)


def _require_some(pairs: Sequence[Pair], faults: Counter[str]) -> None:
    if not pairs:
        causes = "".join(f"; in {count:,}, {fault}" for fault, count in faults.items())
        raise UserError(f"no training pair is left{causes}")
