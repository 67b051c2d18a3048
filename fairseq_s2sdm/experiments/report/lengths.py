"""Test BLEU by sentence length."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from sacrebleu.metrics import BLEU

from fairseq_s2sdm.experiments.report.charts import Line
from fairseq_s2sdm.experiments.scoring.scores import ScoredMethod
from fairseq_s2sdm.experiments.scoring.statistics import bleu_of

GROUPS = 5
REFERENCE_LENGTH = 1  # its column in the sentence statistics


def bleu_by_length(methods: Sequence[ScoredMethod], metric: BLEU) -> list[Line]:
    """Groups of about equal size. BLEU's own tokens measure length, so Chinese has one too."""
    lengths = methods[0].runs[0].statistics[:, REFERENCE_LENGTH]
    limits = np.quantile(lengths, np.arange(1, GROUPS) / GROUPS, method="lower")
    group_of = np.searchsorted(limits, lengths)
    groups = [group_of == group for group in np.unique(group_of)]
    labels = [_label(lengths[group]) for group in groups]
    lines = []
    for index, method in enumerate(methods):
        scores = [fmean(bleu_of(metric, run.statistics[g]) for run in method.runs) for g in groups]
        lines.append(Line(method.name, index, labels, scores))
    return lines


def _label(lengths: np.ndarray) -> str:
    shortest, longest = lengths.min(), lengths.max()
    return f"{shortest}{f'–{longest}' if longest > shortest else ''}\n({len(lengths):,})"
