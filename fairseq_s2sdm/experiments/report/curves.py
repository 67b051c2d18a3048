"""Learning curves from the runs' histories."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from fairseq_s2sdm.experiments.running.history import Record
from fairseq_s2sdm.experiments.scoring.scores import ScoredMethod
from fairseq_s2sdm.pages.charts import Line


def curves(
    methods: Sequence[ScoredMethod], stream: str, key: str, *, x: str = "updates"
) -> list[Line]:
    """A line for each method that logged `key`, averaged over its seeds."""
    lines = []
    for index, method in enumerate(methods):
        at_update: dict[float, list[Record]] = defaultdict(list)
        for record in (record for run in method.runs for record in run.history[stream]):
            if key in record:
                at_update[record["updates"]].append(record)
        if points := [at_update[update] for update in sorted(at_update)]:
            xs, ys = ([fmean(r[name] for r in point) for point in points] for name in (x, key))
            lines.append(Line(method.name, index, xs, ys))
    return lines
