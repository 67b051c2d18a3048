"""Training pairs as each method's augmenters rewrite them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from fairseq_s2sdm.augmenters.swaps.swapper import TokenPair
from fairseq_s2sdm.engine.distributed import private_randomness
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.experiments.runs import Run
from fairseq_s2sdm.experiments.scoring.scores import ScoredMethod
from fairseq_s2sdm.inference.checkpoints import Checkpoint
from fairseq_s2sdm.inference.paraphraser import SIDES, Paraphraser
from fairseq_s2sdm.inference.text_swapper import relearn_swapper
from fairseq_s2sdm.inference.word_diff import Span, word_diff
from fairseq_s2sdm.matching.flags import settings_in_force
from fairseq_s2sdm.text.folder import DataFolder

DRAWN, SHOWN = 40, 5

MarkedPair = tuple[list[Span], ...]  # the source, then the target


@dataclass(frozen=True)
class Examples:
    method: str
    seed: int
    drawn: int = 0
    edited: int = 0
    pairs: list[MarkedPair] = field(default_factory=list)
    problem: str = ""  # why there are none


def paraphrased_pairs(methods: Sequence[ScoredMethod], data: DataFolder) -> list[Examples]:
    runs = [method.runs[0].run for method in methods]
    runs = [run for run in runs if run.flags["--criterion"] == "distribution_matching"]
    rows = _training_rows(data)
    return [_examples(run, data, rows) for run in runs]


def _training_rows(data: DataFolder) -> list[TokenPair]:
    """Spread evenly over the corpus, and the same for every method."""
    sources, targets = data.source_ids("train"), data.target_ids("train")
    spread = np.unique(np.linspace(0, len(sources) - 1, DRAWN, dtype=int)).tolist()
    rows = [(sources[row], targets[row]) for row in spread]
    return [row for row in rows if not any(data.source_dictionary.unk() in ids for ids in row)]


def _examples(run: Run, data: DataFolder, rows: list[TokenPair]) -> Examples:
    try:
        # The best checkpoint may date from the warm-up, when the augmenters were half trained.
        checkpoint = Checkpoint.open(run.last_checkpoint, data)
        swapped = _swapped(checkpoint, rows)
        columns = [
            _marked(checkpoint, side, [row[index] for row in rows], [row[index] for row in swapped])
            for index, side in enumerate(SIDES)
        ]
    except UserError as error:  # a deleted checkpoint or an unnamed subword model
        return Examples(run.method, run.seed, problem=str(error))
    marked = zip(*columns, strict=True)
    edited = [pair for pair in marked if any(span.changed for side in pair for span in side)]
    return Examples(run.method, run.seed, len(rows), len(edited), edited[:SHOWN])


def _swapped(checkpoint: Checkpoint, rows: list[TokenPair]) -> list[TokenPair]:
    flags, data = checkpoint.state["cfg"].criterion, checkpoint.data
    if not (rate := settings_in_force(flags)["dm_swap_rate"]):
        return rows
    sources, targets = data.source_ids("train"), data.target_ids("train")
    swapper = relearn_swapper(checkpoint, lambda row: (sources[row], targets[row]), len(sources))
    if swapper is None:
        return rows
    with private_randomness(torch.device("cpu"), "report"):
        batches = [swapper.swap(source[None], target[None], rate) for source, target in rows]
    return [(source[0], target[0]) for source, target in batches]


def _marked(
    checkpoint: Checkpoint, side: str, originals: list[Tensor], swapped: list[Tensor]
) -> list[list[Span]]:
    def text(ids: Tensor) -> str:
        subwords = getattr(checkpoint.data, f"{side}_dictionary").string(ids)
        return getattr(checkpoint.data, f"{side}_pipeline").decode(subwords)

    paraphraser = Paraphraser(checkpoint, side)
    paraphrases = paraphraser.paraphrase(map(text, swapped), 1)
    return [
        word_diff(paraphraser.unedited(text(original)), paraphrase.text)
        for original, (paraphrase,) in zip(originals, paraphrases, strict=True)
    ]
