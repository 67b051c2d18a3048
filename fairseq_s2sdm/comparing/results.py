"""results.json: what goes into it, reading one of any release, and the table that is made of it."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

from tabulate import tabulate
from tqdm import tqdm

from fairseq_s2sdm.comparing.plan import Plan
from fairseq_s2sdm.comparing.score import ScoredMethod, cautions
from fairseq_s2sdm.comparing.verdict import gap_between, headline, judge
from fairseq_s2sdm.files import read_json
from fairseq_s2sdm.metrics.wholeness import described
from fairseq_s2sdm.training.datasets.base import HEADINGS, Json
from fairseq_s2sdm.training.fine_tuning import parent_name
from fairseq_s2sdm.training.finished import FinishedRun
from fairseq_s2sdm.training.methods import BASELINE
from fairseq_s2sdm.training.run import Run
from fairseq_s2sdm.translating.practice import BEAM
from s2sdm.errors import UserError, refuse_newer_format

FORMAT_VERSION = 2
RESULTS_FILE = "results.json"


def build_results(plan: Plan, methods: Sequence[ScoredMethod]) -> Json:
    dataset, measure = plan.dataset, plan.dataset.measure
    statistics = {method.name: [run.statistics for run in method.runs] for method in methods}
    baseline = statistics.pop(BASELINE, None)
    gaps = {n: gap_between(measure.score, s, baseline) for n, s in statistics.items() if baseline}
    verdicts = judge(gaps, measure)
    against = {n: dataclasses.asdict(gaps[n]) | dataclasses.asdict(verdicts[n]) for n in gaps}
    for gap in against.values():
        gap[measure.key] = gap.pop("points")
    return {
        "format_version": FORMAT_VERSION,
        "verdict": headline(verdicts),
        "cautions": list(cautions(plan, methods)),
        "metric": measure.key,
        "data": dataset.description(),
        "from": plan.start and (parent_name(plan.start) or str(plan.start.resolve())),
        "beam": int(str(dataset.decoding_flags()["--beam"])),
        "signatures": dataset.signatures(dataset.folder.all_references("test")),
        "methods": [_method(method, against.get(method.name), measure.key) for method in methods],
        "runs": [_tested_run(run) for method in methods for run in method.runs],
        "unfinished": [
            _run(run) | {"status": run.status, "cause": run.failure}
            for run in plan.runs
            if run.status != "finished"
        ],
    }


def _method(scored: ScoredMethod, against_baseline: Json | None, metric: str) -> Json:
    runs = scored.runs
    return {
        "method": scored.name,
        "description": scored.method.description,
        "settings": scored.candidates[0].settings,
        "seeds": [run.run.seed for run in runs],
        "updates": max(run.updates for run in runs),
        "train_seconds": fmean(run.train_seconds for run in runs),
        "test": {name: _mean_and_spread([run.test[name] for run in runs]) for name in runs[0].test},
        f"against_{BASELINE}": against_baseline,
        "grid": [
            {
                "settings": candidate.settings,
                f"valid_{metric}": candidate.valid_score,
                "runs": list(map(_finished_run, candidate.runs)),
            }
            for candidate in scored.candidates
            if len(scored.method.grid) > 1
        ],
    }


def _mean_and_spread(scores: Sequence[float]) -> Json:
    return {"mean": fmean(scores), "sd": stdev(scores) if len(scores) > 1 else None}


def _run(run: Run) -> Json:
    return {
        "method": run.method,
        "seed": run.seed,
        "settings": run.settings,
        "folder": f"runs/{run.folder.name}",
        "commands": run.commands(),
    }


def _finished_run(finished: FinishedRun) -> Json:
    choice, out = finished.choice, finished.run.folder.parents[1]
    return _run(finished.run) | {
        "updates": finished.updates,
        "chosen_update": choice.updates[-1],
        "averaged_updates": choice.updates if choice.updates[1:] else [],
        "search": choice.search,
        "length_penalty": choice.length_penalty,
        "checkpoint": str(finished.checkpoint.relative_to(out)),
        "train_seconds": finished.train_seconds,
        "cpu_seconds": finished.cpu_seconds,
        "valid": choice.valid,
    }


def _tested_run(finished: FinishedRun) -> Json:
    translations = finished.run.translations_file.relative_to(finished.run.folder.parents[1])
    scores = {"test": finished.test, "wholeness": finished.wholeness}
    return _finished_run(finished) | scores | {"translations": str(translations)}


def stored_results(out: Path) -> Json | None:
    """A comparison rewrites its own results, but not another program's or a later release's."""
    if out.exists() and not out.is_dir():
        raise UserError(f"--out {out} is a file, and must be a folder")
    return read_results(out / RESULTS_FILE) if (out / RESULTS_FILE).exists() else None


def read_results(path: Path) -> Json:
    """With the keys of the newest format, and the `format_version` that it was stored in."""
    try:
        results = read_json(path)
        if (version := int(results["format_version"])) == 1:
            # Version 1 decoded the best checkpoint as it was, and may not name its metric.
            added = {"averaged_updates": [], "length_penalty": 1.0}
            added |= {"cpu_seconds": None, "valid": None}
            runs = [added | run for run in results["runs"]]
            results = {"metric": "bleu"} | results | {"runs": runs}
        if version <= FORMAT_VERSION:  # version 2 began without these
            added = {"search": BEAM, "wholeness": None}
            results["runs"] = [added | run for run in results["runs"]]
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} was not written by s2sdm compare. Choose another --out") from None
    refuse_newer_format(path, version, FORMAT_VERSION)
    return results


def printed_summary(results: Json) -> str:
    gaps = [method[f"against_{BASELINE}"] for method in results["methods"]]
    paragraphs = [
        tabulate(table_rows(results), headers="keys", disable_numparse=True),
        tabulate(wholeness_rows(results), headers="keys", disable_numparse=True),
        "\n".join(f"{name}: {text}" for name, text in results["signatures"].items()),
        "\n".join([results["verdict"], *(f"- {gap['sentence']}" for gap in gaps if gap)]),
        "\n".join(f"Note: {caution}" for caution in results["cautions"]),
    ]
    return "\n\n".join(filter(None, paragraphs))


def table_rows(results: Json) -> list[dict[str, str]]:
    """For the terminal and the report alike."""
    seconds = {method["method"]: method["train_seconds"] for method in results["methods"]}
    return [_row(m, results["metric"], seconds.get(BASELINE)) for m in results["methods"]]


def wholeness_rows(results: Json) -> list[dict[str, str]]:
    """A row for each measure, with a column for each method: the mean over its seeds."""
    columns = {}
    for name in (method["method"] for method in results["methods"]):
        runs = [run for run in results["runs"] if run["method"] == name and run["wholeness"]]
        if found := [run["wholeness"] for run in runs]:
            means = {key: fmean(each[key] for each in found) for key in found[0]}
            searches = ", ".join(sorted({run["search"] for run in runs}))
            columns[name] = {"Search": searches} | described(means)
    headings = next(iter(columns.values()), {})
    return [{"": each} | {name: own[each] for name, own in columns.items()} for each in headings]


def _row(method: Json, metric: str, baseline_seconds: float | None) -> dict[str, str]:
    gap, seconds, scores = method[f"against_{BASELINE}"], method["train_seconds"], method["test"]
    return {
        "Method": method["method"],
        **{HEADINGS[key]: _score(scores[key]) for key in (metric, *HEADINGS) if key in scores},
        "Gap [95%]": "{:+.2f} [{:+.2f}, {:+.2f}]".format(gap[metric], *gap["interval"])
        if gap
        else "",
        "p": f"{gap['p']:.3f}" if gap else "",
        "Verdict": gap["outcome"] if gap else "baseline" * (method["method"] == BASELINE),
        "Seeds": str(len(method["seeds"])),
        "Updates": f"{method['updates']:,}",
        "Time": tqdm.format_interval(seconds),
        "Cost": f"{seconds / baseline_seconds:.1f}x" if baseline_seconds else "",
    }


def _score(score: Json) -> str:
    return f"{score['mean']:.2f}" + ("" if score["sd"] is None else f" ± {score['sd']:.2f}")
