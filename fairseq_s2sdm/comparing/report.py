"""report.html: one file, with no script and nothing to fetch."""

import dataclasses
import logging
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from fairseq_s2sdm.comparing.results import table_rows, wholeness_rows
from fairseq_s2sdm.comparing.score import ScoredMethod
from fairseq_s2sdm.pages.charts import Line, chart, colour
from fairseq_s2sdm.pages.templates import template
from fairseq_s2sdm.training.datasets.base import Dataset, Json, Outputs
from fairseq_s2sdm.training.decoding import LAST
from fairseq_s2sdm.training.finished import FinishedRun
from fairseq_s2sdm.training.flags import as_words
from fairseq_s2sdm.training.history import Record
from fairseq_s2sdm.training.methods import BASELINE
from fairseq_s2sdm.translating.analysis import groups_by

# Importing fairseq sets the root logger to INFO, which would show matplotlib's routine messages.
logging.getLogger("matplotlib").setLevel(logging.WARNING)

LONGEST_IN_SECONDS = 300
AUGMENTER_FIGURES = {
    "source_edit_rate": "Source edit rate",
    "target_edit_rate": "Target edit rate",
    "ess": "Effective sample size",
}


def render_report(results: Json, methods: Sequence[ScoredMethod], dataset: Dataset) -> str:
    runs = [_outputs(run) for method in methods for run in method.runs]
    return template(f"{__package__}.templates", "report.html").render(
        results=results,
        measure=dataset.measure,
        data_name=dataset.folder.path.resolve().name,
        rows=table_rows(results),
        wholeness=wholeness_rows(results),
        colour=colour,
        spelt_out=lambda flags: " ".join(as_words(flags)),
        charts=_charts(methods, dataset) if methods else {},
        examples=defaultdict(list, dataset.examples(runs, BASELINE) if runs else {}),
    )


def _outputs(finished: FinishedRun) -> Outputs:
    run = finished.run
    # The chosen checkpoint may date from the warm-up, when the augmenters were half trained.
    augmenters = run.checkpoints / LAST if finished.matches else None
    return Outputs(run.method, run.seed, finished.translations, finished.statistics, augmenters)


def _charts(methods: Sequence[ScoredMethod], dataset: Dataset) -> dict[str, str]:
    augmenter_charts = {
        key: chart(_curves(methods, "train", key), "Updates", label, floor=0, narrow=True)
        for key, label in AUGMENTER_FIGURES.items()
    }
    key, name, items = dataset.measure.key, dataset.measure.name, dataset.measure.items
    by_length = _score_by_length(methods, dataset)
    return {
        "updates": chart(_curves(methods, "valid", key), "Updates", f"Validation {name}"),
        "time": _against_time(_curves(methods, "valid", key, x="seconds"), f"Validation {name}"),
        "loss": chart(_curves(methods, "valid", "nll_loss"), "Updates", "Validation NLL (bits)"),
        "length": chart(by_length, f"Tokens in the reference ({items})", f"Test {name}"),
        **augmenter_charts,
    }


def _curves(
    methods: Sequence[ScoredMethod], stream: str, key: str, *, x: str = "updates"
) -> list[Line]:
    """A line for each method that logged `key`, averaged over its seeds."""
    lines = []
    for index, method in enumerate(methods):
        at_update: dict[float, list[Record]] = defaultdict(list)
        for record in (record for run in method.runs for record in run.curves[stream]):
            if key in record:
                at_update[record["updates"]].append(record)
        if points := [at_update[update] for update in sorted(at_update)]:
            xs, ys = ([fmean(r[name] for r in point) for point in points] for name in (x, key))
            lines.append(Line(method.name, index, xs, ys))
    return lines


def _against_time(lines: list[Line], label: str) -> str:
    if all(float(line.x[-1]) <= LONGEST_IN_SECONDS for line in lines):
        return chart(lines, "Seconds of training", label)
    lines = [dataclasses.replace(line, x=[float(x) / 60 for x in line.x]) for line in lines]
    return chart(lines, "Minutes of training", label)


def _score_by_length(methods: Sequence[ScoredMethod], dataset: Dataset) -> list[Line]:
    spans = groups_by(dataset.reference_lengths(dataset.folder.all_references("test")))
    labels = [f"{span}\n({own.sum():,})" for span, own in spans.items()]
    score = dataset.measure.score
    lines = []
    for index, method in enumerate(methods):
        means = [fmean(score(run.statistics[g]) for run in method.runs) for g in spans.values()]
        lines.append(Line(method.name, index, labels, means))
    return lines
