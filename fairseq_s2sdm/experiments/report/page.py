"""Fills in the report's template."""

import dataclasses
from collections.abc import Sequence

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.experiments.flags import as_words
from fairseq_s2sdm.experiments.report.curves import curves
from fairseq_s2sdm.experiments.report.differences import contrasts
from fairseq_s2sdm.experiments.report.lengths import score_by_length
from fairseq_s2sdm.experiments.report.paraphrases import paraphrased_pairs
from fairseq_s2sdm.experiments.report.photos import captioned_photos
from fairseq_s2sdm.experiments.scoring.results_file import Json
from fairseq_s2sdm.experiments.scoring.scores import ScoredMethod, Scorer
from fairseq_s2sdm.experiments.scoring.table import table_rows
from fairseq_s2sdm.pages.charts import Line, chart, colour
from fairseq_s2sdm.pages.templates import template

LONGEST_IN_SECONDS = 300
AUGMENTER_FIGURES = {
    "source_edit_rate": "Source edit rate",
    "target_edit_rate": "Target edit rate",
    "ess": "Effective sample size",
}


def render_report(results: Json, methods: Sequence[ScoredMethod], scorer: Scorer) -> str:
    data = scorer.plan.data
    examples: dict[str, list] = {"paraphrased": [], "contrasts": [], "photos": []}
    if methods and isinstance(data, CaptionFolder):
        examples["photos"] = captioned_photos(methods, data)
    elif methods and not isinstance(data, CaptionFolder):
        examples["paraphrased"] = paraphrased_pairs(methods, data)
        examples["contrasts"] = contrasts(methods, data)
    return template(__package__, "report.html").render(
        results=results,
        measure=scorer.measure,
        data_name=data.path.resolve().name,
        rows=table_rows(results),
        colour=colour,
        spelt_out=lambda flags: " ".join(as_words(flags)),
        charts=_charts(methods, scorer) if methods else {},
        **examples,
    )


def _charts(methods: Sequence[ScoredMethod], scorer: Scorer) -> dict[str, str]:
    augmenter_charts = {
        key: chart(curves(methods, "train", key), "Updates", label, floor=0, narrow=True)
        for key, label in AUGMENTER_FIGURES.items()
    }
    by_length = score_by_length(methods, scorer.measure)
    key, name = scorer.measure.key, scorer.measure.name
    return {
        "updates": chart(curves(methods, "valid", key), "Updates", f"Validation {name}"),
        "time": _against_time(curves(methods, "valid", key, x="seconds"), f"Validation {name}"),
        "loss": chart(curves(methods, "valid", "nll_loss"), "Updates", "Validation NLL (bits)"),
        "length": chart(
            by_length, f"Tokens in the reference ({scorer.measure.items})", f"Test {name}"
        ),
        **augmenter_charts,
    }


def _against_time(lines: list[Line], label: str) -> str:
    if all(float(line.x[-1]) <= LONGEST_IN_SECONDS for line in lines):
        return chart(lines, "Seconds of training", label)
    lines = [dataclasses.replace(line, x=[float(x) / 60 for x in line.x]) for line in lines]
    return chart(lines, "Minutes of training", label)
