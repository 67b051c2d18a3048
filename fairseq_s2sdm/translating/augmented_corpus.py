"""A parallel corpus with paraphrased pairs added, as raw text for any toolkit."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from fairseq.data.data_utils import batch_by_size
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from fairseq_s2sdm.files import atomic_folder
from fairseq_s2sdm.text.text import Pair
from fairseq_s2sdm.translating.checkpoints import Checkpoint
from fairseq_s2sdm.translating.paraphraser import Paraphraser
from s2sdm.augmenters.alignment import LONGEST_SENTENCE, TokenPair, learn_alignment
from s2sdm.augmenters.swaps import PhraseSwapper
from s2sdm.distributed import private_randomness
from s2sdm.errors import UserError
from s2sdm.protocols import SIDES

LINES_AT_ONCE = 1000
SUBWORDS_PER_BATCH = 4000


def write_augmented_corpus(
    pairs: Sequence[Pair],
    languages: Sequence[str],
    paraphrasers: Mapping[str, Paraphraser],
    n: int,
    out: Path,
    swapper: "TextSwapper | None" = None,
) -> None:
    """Writes `out`/train.LANGUAGE, whole or not at all: each pair, and then `n` variants of it.

    A side that has no paraphraser gets no edits but the swaps.
    """
    with atomic_folder(out) as folder, ExitStack() as stack:
        paths = (folder / f"train.{language}" for language in languages)
        files = [stack.enter_context(p.open("w", encoding="utf-8", newline="\n")) for p in paths]
        progress = stack.enter_context(tqdm(total=len(pairs), unit=" pairs", disable=None))
        for start in range(0, len(pairs), LINES_AT_ONCE):
            block = pairs[start : start + LINES_AT_ONCE]
            inputs, samples = (swapper.variants(block, n), 1) if swapper else (block, n)
            for index, (side, file) in enumerate(zip(SIDES, files, strict=True)):
                variants = _edited([p[index] for p in inputs], paraphrasers.get(side), samples)
                for row, pair in enumerate(block):
                    lines = pair[index], *variants[row * n : (row + 1) * n]
                    file.writelines(f"{line}\n" for line in lines)
            progress.update(len(block))


def _edited(lines: list[str], paraphraser: Paraphraser | None, n: int) -> list[str]:
    """`n` in a row for each line."""
    if paraphraser is None:
        return [line for line in lines for _ in range(n)]
    return [each.text for samples in paraphraser.paraphrase(lines, n) for each in samples]


def relearn_swapper(
    checkpoint: Checkpoint, pair_at: Callable[[int], TokenPair], size: int
) -> PhraseSwapper | None:
    """A checkpoint holds no swapper, but it holds which tokens may change."""
    state, data = checkpoint.state, checkpoint.data
    source, target = (state["criterion"][side]["weights"]["token_counts"] for side in SIDES)
    dictionaries = data.source_dictionary, data.target_dictionary
    prefix = state["cfg"].criterion.ignore_prefix_size
    alignment = learn_alignment(pair_at, size, dictionaries, (source, target), (0, prefix))
    return None if alignment is None else PhraseSwapper(alignment)


class TextSwapper:
    """Swaps phrases in raw text, with donors from `corpus`. The checkpoint needs augmenters."""

    def __init__(
        self, checkpoint: Checkpoint, corpus: Sequence[Pair], rate: float, seed: int
    ) -> None:
        data = checkpoint.data
        self._pipelines = data.source_pipeline, data.target_pipeline
        self._dictionaries = data.source_dictionary, data.target_dictionary
        self._rate, self._seed, self._calls = rate, seed, 0
        swapper = relearn_swapper(
            checkpoint, lambda row: self._ids(self._subwords(corpus[row])), len(corpus)
        )
        if swapper is None:
            raise UserError(f"nothing to swap: every pair is over {LONGEST_SENTENCE} subwords")
        self._swapper = swapper

    def variants(self, pairs: Sequence[Pair], n: int) -> list[Pair]:
        """`n` in a row for each pair. One that is too long to align is repeated."""
        subwords = [own for pair in pairs for own in [self._subwords(pair)] * n]
        ids = list(map(self._ids, subwords))
        lengths = np.array([max(map(len, pair)) for pair in ids], dtype=np.int64)
        order = lengths.argsort(kind="stable")
        batches = batch_by_size(
            order[lengths[order] <= LONGEST_SENTENCE],
            lengths.__getitem__,
            max_tokens=SUBWORDS_PER_BATCH,
        )
        variants = [pair for pair in pairs for _ in range(n)]
        self._calls += 1
        with private_randomness(torch.device("cpu"), self._seed, "swaps", self._calls):
            for rows in batches:
                source, target = (
                    pad_sequence([ids[row][side] for row in rows], True, dictionary.pad())
                    for side, dictionary in enumerate(self._dictionaries)
                )
                swapped = self._swapper.swap(source, target, self._rate)
                for row, *sides in zip(rows, *swapped, strict=True):
                    first, second = (self._text(s, sides[s], subwords[row][s]) for s in (0, 1))
                    variants[row] = first, second
        return variants

    def _subwords(self, pair: Pair) -> list[list[str]]:
        return [own.encode(line).split() for own, line in zip(self._pipelines, pair, strict=True)]

    def _ids(self, subwords: list[list[str]]) -> TokenPair:
        source, target = (
            torch.tensor([*map(dictionary.index, own), dictionary.eos()])
            for dictionary, own in zip(self._dictionaries, subwords, strict=True)
        )
        return source, target

    def _text(self, side: int, tokens: Tensor, original: list[str]) -> str:
        """A swap neither moves nor writes an unknown token, so each keeps its own text."""
        dictionary = self._dictionaries[side]
        places = zip(tokens.tolist(), original, strict=False)  # up to the end of the sentence
        spelt = (own if token == dictionary.unk() else dictionary[token] for token, own in places)
        return self._pipelines[side].decode(" ".join(spelt))
