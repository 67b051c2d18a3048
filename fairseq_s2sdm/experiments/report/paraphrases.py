"""Training pairs as each method's augmenters rewrite them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fairseq_s2sdm.data.folder import DataFolder
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.experiments.runs import Run
from fairseq_s2sdm.experiments.scoring.scores import ScoredMethod
from fairseq_s2sdm.inference.checkpoints import Checkpoint
from fairseq_s2sdm.inference.paraphraser import SIDES, Paraphraser
from fairseq_s2sdm.inference.word_diff import Span, word_diff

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
    pairs = _training_pairs(data)
    return [_examples(run, pairs) for run in runs]


def _training_pairs(data: DataFolder) -> list[list[str]]:
    """Spread evenly over the corpus, and the same for every method."""
    sides = [
        (data.source_ids("train"), data.source_dictionary, data.source_pipeline),
        (data.target_ids("train"), data.target_dictionary, data.target_pipeline),
    ]
    return [
        [pipeline.decode(dictionary.string(ids[row])) for ids, dictionary, pipeline in sides]
        for row in np.unique(np.linspace(0, data.size("train") - 1, DRAWN, dtype=int)).tolist()
        if not any(dictionary.unk() in ids[row] for ids, dictionary, _ in sides)
    ]


def _examples(run: Run, pairs: list[list[str]]) -> Examples:
    try:
        # The best checkpoint may date from the warm-up, when the augmenters were half trained.
        checkpoint = Checkpoint.open(run.last_checkpoint, run.data)
        columns = [
            _marked(Paraphraser(checkpoint, side), [pair[index] for pair in pairs])
            for index, side in enumerate(SIDES)
        ]
    except UserError as error:  # a deleted checkpoint or an unnamed subword model
        return Examples(run.method, run.seed, problem=str(error))
    marked = zip(*columns, strict=True)
    edited = [pair for pair in marked if any(span.changed for side in pair for span in side)]
    return Examples(run.method, run.seed, len(pairs), len(edited), edited[:SHOWN])


def _marked(paraphraser: Paraphraser, lines: list[str]) -> list[list[Span]]:
    return [
        word_diff(paraphraser.unedited(line), paraphrase.text)
        for line, (paraphrase,) in zip(lines, paraphraser.paraphrase(lines, 1), strict=True)
    ]
