"""The scores of finished runs, a line each, and the tables that are made of them.

The suite takes more time than one machine may have, so runs from anywhere add to one record.
"""

import csv
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev

from tabulate import tabulate

from fairseq_s2sdm.files import atomic_file, file_lines, read_json
from fairseq_s2sdm.metrics.translation import metrics_for
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.training.flags import as_words, parse_flags

Row = dict[str, str]
IDENTITY = ("Corpus", "Flags", "Method", "Seed")
SCORES = ("Valid chrF++", "Valid chrF", "Test chrF++", "Test chrF", "Test BLEU", "Lines wrong, %")
TIME = ("--time-of", "--cpu-minutes")
# With its value. Such a flag never reaches MLE.
CRITERION_FLAG = re.compile(r"--(dm|rdrop|simcut|raml|reinforce)-\S+( (?!--)\S+)?")


def runs_in(
    comparison: Path, corpus: str, flags: Sequence[str] = (), time: Sequence[str] = ()
) -> list[Row]:
    """`flags` are those after --, and `time` those that held time equal.

    The data folder lies beside `comparison`.
    """
    data, runs = DataFolder.open(comparison.with_name("data")), []
    results = read_json(comparison / "results.json")
    # These change every run too, so such a run must not take the place of a default one.
    common = list(time)
    common += ["--metric", results["metric"]] if results["metric"] != "chrf++" else []
    common += ["--from", Path(results["from"]).name] if results["from"] else []
    for run in results["runs"]:
        lines = list(file_lines(comparison / run["translations"]))
        right = metrics_for(data)["exact"].corpus_score(lines, data.all_references("test"))
        scores = [run["valid"]["chrf++"], run["valid"]["chrf"]]
        scores += [run["test"]["chrf++"], run["test"]["chrf"], run["test"]["bleu"], 100 - right]
        own = [*common, *flags_that_reached(run["commands"][0], flags)]
        identity = corpus, " ".join(own), run["method"], str(run["seed"])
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


def flags_that_reached(command: str, flags: Sequence[str]) -> list[str]:
    """A criterion's flag leaves the other methods' runs as they are, and so must their lines."""
    words = {word.partition("=")[0] for word in shlex.split(command)}
    return as_words({name: value for name, value in parse_flags(flags).items() if name in words})


def time_flags(flags: Sequence[str]) -> list[str]:
    """Of the flags for `s2sdm compare`, those that hold time equal."""
    return as_words({name: value for name, value in parse_flags(flags).items() if name in TIME})


def read(record: Path) -> list[Row]:
    return list(csv.DictReader(file_lines(record))) if record.exists() else []


def latest(runs: Iterable[Row]) -> list[Row]:
    """A run replaces an earlier one with its corpus, flags, method and seed."""
    kept = {tuple(run[key] for key in IDENTITY): run for run in runs}
    return [kept[identity] for identity in sorted(kept)]


def add(record: Path, runs: Iterable[Row]) -> None:
    lines = latest([*read(record), *runs])
    with atomic_file(record) as file:
        writer = csv.DictWriter(file, list(lines[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(lines)


def summarise(runs: Iterable[Row], extras: Sequence[str] = ()) -> list[Row]:
    """A row for the seeds of each method. Its gap is between the means of test chrF++.

    `extras` are further columns, whose mean is blank unless every seed has a value.
    """
    groups = defaultdict(list)
    for run in runs:
        groups[run["Corpus"], run["Flags"], run["Method"], run["Settings"]].append(run)
    means = {key: _mean(seeds, "Test chrF++") for key, seeds in groups.items()}
    baselines = {key[:2]: mean for key, mean in means.items() if key[2] == "mle"}
    rows = []
    for key, seeds in groups.items():
        corpus, flags, method, settings = key
        shared = " ".join(CRITERION_FLAG.sub("", flags).split())
        baseline = baselines.get((corpus, flags), baselines.get((corpus, shared)))
        baseline = None if method == "mle" else baseline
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
            | {
                name: f"{_mean(seeds, name):.0f}" if all(run.get(name) for run in seeds) else ""
                for name in extras
            }
        )
    return rows


def _mean(runs: Sequence[Row], column: str) -> float:
    return fmean(float(run[column]) for run in runs)


def _mean_and_spread(runs: Sequence[Row], column: str) -> str:
    spread = f" ± {stdev(float(run[column]) for run in runs):.2f}" if runs[1:] else ""
    return f"{_mean(runs, column):.2f}{spread}"


def markdown(rows: Sequence[Row]) -> str:
    return tabulate(rows, headers="keys", tablefmt="github", disable_numparse=True) + "\n"


def with_tables(page: str, tables: Mapping[str, str]) -> str:
    """Puts each table between the comments <!-- NAME --> and <!-- end of NAME -->."""
    return re.sub(
        r"(<!-- (\w+) -->\n).*?(?=<!-- end of \2 -->)",
        lambda found: found[1] + tables[found[2]],
        page,
        flags=re.DOTALL,
    )
