"""The test score by sentence length."""

from collections.abc import Sequence
from statistics import fmean

from fairseq_s2sdm.experiments.scoring.measures import REFERENCE_LENGTH, Measure
from fairseq_s2sdm.experiments.scoring.scores import ScoredMethod
from fairseq_s2sdm.pages.charts import Line
from fairseq_s2sdm.text.scoring import groups_by


def score_by_length(methods: Sequence[ScoredMethod], measure: Measure) -> list[Line]:
    """BLEU's own tokens measure length, so Chinese has one too."""
    lengths = methods[0].runs[0].statistics[:, REFERENCE_LENGTH].astype(int)
    spans = groups_by(lengths)
    groups, labels = spans.values(), [f"{span}\n({own.sum():,})" for span, own in spans.items()]
    lines = []
    for index, method in enumerate(methods):
        scores = [fmean(measure.score(run.statistics[g]) for run in method.runs) for g in groups]
        lines.append(Line(method.name, index, labels, scores))
    return lines
