"""The sentences that a report on translation shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from fairseq_s2sdm.metrics.translation import metrics_for
from fairseq_s2sdm.plugin.matching_flags import settings_in_force
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.training.datasets.base import Outputs, first_of_each_method
from fairseq_s2sdm.translating.augmented_corpus import relearn_swapper
from fairseq_s2sdm.translating.checkpoints import Checkpoint
from fairseq_s2sdm.translating.paraphrase_formats import Span, word_diff
from fairseq_s2sdm.translating.paraphraser import SIDES, Paraphraser
from s2sdm.augmenters.alignment import TokenPair
from s2sdm.distributed import private_randomness
from s2sdm.errors import UserError

DRAWN, SHOWN = 40, 5  # paraphrased pairs
SHOWN_EACH_WAY = 3  # test sentences

MarkedPair = tuple[list[Span], ...]  # the source, then the target


@dataclass(frozen=True)
class Examples:
    method: str
    seed: int
    drawn: int = 0
    edited: int = 0
    pairs: list[MarkedPair] = field(default_factory=list)
    problem: str = ""  # why there are none


def paraphrased_pairs(runs: Sequence[Outputs], data: DataFolder) -> list[Examples]:
    """Training pairs as each method's augmenters rewrite them."""
    rows = _training_rows(data)
    return [_examples(run, data, rows) for run in first_of_each_method(runs) if run.augmenters]


def _training_rows(data: DataFolder) -> list[TokenPair]:
    """Spread evenly over the corpus, and the same for every method."""
    sources, targets = data.source_ids("train"), data.target_ids("train")
    spread = np.unique(np.linspace(0, len(sources) - 1, DRAWN, dtype=int)).tolist()
    rows = [(sources[row], targets[row]) for row in spread]
    return [row for row in rows if not any(data.source_dictionary.unk() in ids for ids in row)]


def _examples(run: Outputs, data: DataFolder, rows: list[TokenPair]) -> Examples:
    assert run.augmenters is not None
    try:
        checkpoint = Checkpoint.open(run.augmenters, data)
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

    if checkpoint.state["criterion"][side]["settings"]["kind"] == "none":
        return [
            word_diff(text(old), text(new)) for old, new in zip(originals, swapped, strict=True)
        ]
    paraphraser = Paraphraser(checkpoint, side)
    paraphrases = paraphraser.paraphrase(map(text, swapped), 1)
    return [
        word_diff(paraphraser.unedited(text(original)), paraphrase.text)
        for original, (paraphrase,) in zip(originals, paraphrases, strict=True)
    ]


@dataclass(frozen=True)
class Difference:
    line: int  # from 1
    source: str
    reference: str
    translation: str
    baseline_translation: str
    chrf: float
    baseline_chrf: float

    @property
    def gain(self) -> float:
        return self.chrf - self.baseline_chrf


@dataclass(frozen=True)
class Contrast:
    method: str
    seed: int
    changed: int  # sentences whose translations are not the same
    better: list[Difference]
    worse: list[Difference]


def contrasts(runs: Sequence[Outputs], baseline: str, data: DataFolder) -> list[Contrast]:
    """Where a method and the baseline differ most by chrF, which suits a single sentence."""
    baselines = {run.seed: run.lines for run in runs if run.method == baseline}
    paired = [run for run in runs if run.method != baseline and run.seed in baselines]
    sources, all_references = data.sources("test"), data.all_references("test")
    chrf, found = metrics_for(data)["chrf"], []
    for run in first_of_each_method(paired):
        rows = zip(sources, all_references, run.lines, baselines[run.seed], strict=True)
        differences = []
        for line, (source, references, ours, theirs) in enumerate(rows, 1):
            if ours != theirs:
                a, b = (chrf.corpus_score([text], [references]) for text in (ours, theirs))
                differences.append(Difference(line, source, references[0], ours, theirs, a, b))
        differences.sort(key=lambda difference: -abs(difference.gain))
        better = [d for d in differences if d.gain > 0][:SHOWN_EACH_WAY]
        worse = [d for d in differences if d.gain < 0][:SHOWN_EACH_WAY]
        found.append(Contrast(run.method, run.seed, len(differences), better, worse))
    return found
