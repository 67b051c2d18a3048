"""The scores of finished runs, a line each, and the tables that are made of them.

The suite takes more time than one machine may have, so runs from anywhere add to one record.
"""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean, stdev

from tabulate import tabulate

from fairseq_s2sdm.files import atomic_file, file_lines, read_json
from fairseq_s2sdm.metrics.translation import metrics_for
from fairseq_s2sdm.text.folder import DataFolder

Row = dict[str, str]
IDENTITY = ("Corpus", "Flags", "Method", "Seed")
SCORES = ("Valid chrF++", "Valid chrF", "Test chrF++", "Test chrF", "Test BLEU", "Lines wrong, %")


def runs_in(comparison: Path, corpus: str, flags: Sequence[str] = ()) -> list[Row]:
    """`flags` are those that every method was given. The data folder lies beside `comparison`."""
    data, runs = DataFolder.open(comparison.with_name("data")), []
    results = read_json(comparison / "results.json")
    # These change every run too, so such a run must not take the place of a default one.
    if results["from"]:
        flags = ["--from", Path(results["from"]).name, *flags]
    if results["metric"] != "chrf++":
        flags = ["--metric", results["metric"], *flags]
    for run in results["runs"]:
        lines = list(file_lines(comparison / run["translations"]))
        right = metrics_for(data)["exact"].corpus_score(lines, data.all_references("test"))
        scores = [run["valid"]["chrf++"], run["valid"]["chrf"]]
        scores += [run["test"]["chrf++"], run["test"]["chrf"], run["test"]["bleu"], 100 - right]
        identity = corpus, " ".join(flags), run["method"], str(run["seed"])
        runs.append(
            dict(zip(IDENTITY, identity, strict=True))
            | {
                "Settings": " ".join(f"{flag} {value}" for flag, value in run["settings"].items()),
                "Updates": str(run["updates"]),
                "CPU minutes": f"{run['cpu_seconds'] / 60:.1f}",
            }
            | {name: f"{score:.2f}" for name, score in zip(SCORES, scores, strict=True)}
        )
    return runs


def read(record: Path) -> list[Row]:
    return list(csv.DictReader(file_lines(record))) if record.exists() else []


def add(record: Path, runs: Iterable[Row]) -> None:
    """A run replaces the one with its corpus, flags, method and seed."""
    latest = {tuple(run[key] for key in IDENTITY): run for run in [*read(record), *runs]}
    with atomic_file(record) as file:
        writer = csv.DictWriter(file, list(next(iter(latest.values()))), lineterminator="\n")
        writer.writeheader()
        writer.writerows(latest[identity] for identity in sorted(latest))


def summarise(runs: Iterable[Row]) -> list[Row]:
    """A row for the seeds of each method. Its gap is between the means of test chrF++."""
    groups = defaultdict(list)
    for run in runs:
        groups[run["Corpus"], run["Flags"], run["Method"], run["Settings"]].append(run)
    means = {key: _mean(seeds, "Test chrF++") for key, seeds in groups.items()}
    baselines = {key[:2]: mean for key, mean in means.items() if key[2] == "mle"}
    rows = []
    for key, seeds in groups.items():
        corpus, flags, method, settings = key
        baseline = baselines.get((corpus, flags)) if method != "mle" else None
        rows.append(
            {
                "Corpus": corpus,
                "Flags": flags,
                "Method": method,
                "Settings": settings,
                "Seeds": str(len(seeds)),
                "Updates": f"{_mean(seeds, 'Updates'):,.0f}",
                "CPU minutes": f"{_mean(seeds, 'CPU minutes'):.0f}",
                "Gap to MLE": "" if baseline is None else f"{means[key] - baseline:+.2f}",
            }
            | {name: _mean_and_spread(seeds, name) for name in SCORES}
        )
    return rows


def _mean(runs: Sequence[Row], column: str) -> float:
    return fmean(float(run[column]) for run in runs)


def _mean_and_spread(runs: Sequence[Row], column: str) -> str:
    spread = f" ± {stdev(float(run[column]) for run in runs):.2f}" if runs[1:] else ""
    return f"{_mean(runs, column):.2f}{spread}"


def markdown(rows: Sequence[Row]) -> str:
    return tabulate(rows, headers="keys", tablefmt="github", disable_numparse=True) + "\n"
