"""Raw text in, and samples from a checkpoint's augmenter out."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from fairseq.data.data_utils import batch_by_size, collate_tokens

from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.pipeline import shows_moses
from fairseq_s2sdm.text.settings import TextOptions
from fairseq_s2sdm.text.subwords import cut_to_fit
from fairseq_s2sdm.translating.checkpoints import Checkpoint
from s2sdm.augmenters.storage import restore_augmenter
from s2sdm.distributed import private_randomness
from s2sdm.errors import UserError
from s2sdm.protocols import SIDES

logger = logging.getLogger(__name__)

MAX_PARAPHRASES = 100
SAMPLED_SUBWORDS_PER_BATCH = 10_000


@dataclass(frozen=True)
class Paraphrase:
    text: str
    log_prob: float  # of its subwords under the augmenter, in nats


def check_count(n: int) -> None:
    if not 1 <= n <= MAX_PARAPHRASES:
        raise UserError(f"-n {n} is outside 1 to {MAX_PARAPHRASES}")


class Paraphraser:
    """Samples from the "source" or "target" augmenter of a checkpoint or a model folder.

    `data` and `options` are as for `Translator`. The same seed and the same calls give the same
    paraphrases. It runs on the CPU.
    """

    def __init__(
        self,
        checkpoint: Checkpoint | Path | str,
        side: str,
        data: DataFolder | Path | str | None = None,
        seed: int = 1,
        *,
        options: TextOptions | None = None,
    ) -> None:
        if side not in SIDES:
            raise UserError(f"the side is source or target, not {side!r}")
        if not isinstance(checkpoint, Checkpoint):
            checkpoint = Checkpoint.open(checkpoint, data, options)
        self._dictionary = getattr(checkpoint.data, f"{side}_dictionary")
        self._pipeline = getattr(checkpoint.data, f"{side}_pipeline")
        state = checkpoint.state.get("criterion")
        self._augmenter = restore_augmenter(state, side, self._dictionary).eval()
        self._key, self._calls = (seed, side), 0
        settings = self._augmenter.settings
        if settings.kind == "none" or settings.edit_rate == 0:
            logger.warning(
                f"{checkpoint.path} has its {side} augmenter off, so it changes nothing. To learn "
                f"one, train with --dm-{side}-augmenter parallel"
            )
        if not self._pipeline.settings.tokenizer and shows_moses(self._pipeline.vocabulary):
            logger.warning("the model's data was tokenised: for raw text add --tokenizer moses")

    def paraphrase(self, lines: Iterable[str], n: int = 1) -> list[list[Paraphrase]]:
        """`n` independent samples for each line. They may repeat, or equal the line."""
        if isinstance(lines, str):
            raise UserError("paraphrase takes a list of lines: write paraphrase([text])")
        check_count(n)
        encoded = [self._pipeline.encode(line).split() for line in lines]
        longest = self._pipeline.segmenter.longest
        parts = [[line[part] for part in cut_to_fit(line, longest)] for line in encoded]
        self._calls += 1
        with private_randomness(torch.device("cpu"), *self._key, self._calls), torch.no_grad():
            sampled = iter(self._sample([part for cut in parts for part in cut], n))
        by_line = (list(islice(sampled, len(cut))) for cut in parts)
        return [[self._join([part[k] for part in line]) for k in range(n)] for line in by_line]

    def unedited(self, line: str) -> str:
        """The line as a paraphrase with no edits spells it: lower-cased, if the data was."""
        return self._pipeline.decode(self._pipeline.encode(line))

    def _sample(self, sentences: Sequence[list[str]], n: int) -> list[list[Paraphrase]]:
        """Paraphrases whose text is still subwords."""
        index, eos = self._dictionary.index, self._dictionary.eos()
        ids = [torch.tensor([*map(index, sentence), eos]) for sentence in sentences]
        lengths = np.array([len(row) for row in ids], dtype=np.int64)
        budget = max(SAMPLED_SUBWORDS_PER_BATCH // n, self._pipeline.segmenter.longest + 1)
        found: list[list[Paraphrase]] = [[] for _ in sentences]
        for rows in batch_by_size(
            lengths.argsort(kind="stable"), lengths.__getitem__, max_tokens=budget
        ):
            reference = collate_tokens([ids[row] for row in rows], self._dictionary.pad())
            drawn = self._augmenter.sample(reference, n)
            tokens, log_probs = drawn.tokens.tolist(), drawn.log_prob.tolist()
            for row, samples, scores in zip(rows, tokens, log_probs, strict=True):
                texts = (self._spell(sample, sentences[row]) for sample in samples)
                found[row] = list(map(Paraphrase, texts, scores))
        return found

    def _spell(self, tokens: list[int], original: list[str]) -> str:
        """Augmenters copy unknown tokens in order, so each gets its own text back."""
        dictionary = self._dictionary
        unknown = (word for word in original if dictionary.index(word) == dictionary.unk())
        return " ".join(
            next(unknown, "") if token == dictionary.unk() else dictionary[token]
            for token in tokens
            if token not in (dictionary.pad(), dictionary.eos())
        )

    def _join(self, parts: list[Paraphrase]) -> Paraphrase:
        text = self._pipeline.decode(" ".join(part.text for part in parts))
        return Paraphrase(text, sum((part.log_prob for part in parts), 0.0))
