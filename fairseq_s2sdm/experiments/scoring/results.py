"""The content of results.json, which the printed table and the report also read."""

import dataclasses
from collections.abc import Sequence
from statistics import fmean, stdev

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.experiments.any_data import Data
from fairseq_s2sdm.experiments.planning.methods import BASELINE
from fairseq_s2sdm.experiments.planning.plan import Plan
from fairseq_s2sdm.experiments.runs import Run, decoding_flags
from fairseq_s2sdm.experiments.scoring.cautions import cautions
from fairseq_s2sdm.experiments.scoring.results_file import FORMAT_VERSION, Json
from fairseq_s2sdm.experiments.scoring.scores import ScoredMethod, ScoredRun, Scorer
from fairseq_s2sdm.experiments.scoring.statistics import gap_between
from fairseq_s2sdm.experiments.scoring.verdict import headline, judge


def build_results(plan: Plan, scorer: Scorer, methods: Sequence[ScoredMethod]) -> Json:
    statistics = {method.name: [run.statistics for run in method.runs] for method in methods}
    baseline = statistics.pop(BASELINE, None)
    measure = scorer.measure
    gaps = {n: gap_between(measure.score, s, baseline) for n, s in statistics.items() if baseline}
    verdicts = judge(gaps, measure)
    against = {n: dataclasses.asdict(gaps[n]) | dataclasses.asdict(verdicts[n]) for n in gaps}
    for gap in against.values():
        gap[measure.key] = gap.pop("points")
    return {
        "format_version": FORMAT_VERSION,
        "verdict": headline(verdicts),
        "cautions": list(cautions(plan, methods, measure)),
        "metric": measure.key,
        "data": _data(plan.data),
        "from": str(plan.start.resolve()) if plan.start else None,
        "beam": int(str(decoding_flags(plan.data)["--beam"])),
        "signatures": measure.signatures() if methods else {},
        "methods": [_method(method, against.get(method.name), measure.key) for method in methods],
        "runs": [_scored_run(run) for method in methods for run in method.runs],
        "unfinished": [
            _run(run) | {"status": run.status, "cause": run.failure}
            for run in plan.runs
            if run.status != "finished"
        ],
    }


def _data(data: Data) -> Json:
    path, sizes = str(data.path.resolve()), {split: data.size(split) for split in data.splits}
    if isinstance(data, CaptionFolder):
        return {"path": path, "features": dataclasses.asdict(data.features), "images": sizes}
    languages = {"source_lang": data.source_lang, "target_lang": data.target_lang}
    return {"path": path, **languages, "pairs": sizes}


def _method(scored: ScoredMethod, against_baseline: Json | None, metric: str) -> Json:
    runs = scored.runs
    return {
        "method": scored.name,
        "description": scored.method.description,
        "settings": scored.settings,
        "seeds": [run.run.seed for run in runs],
        "updates": max(run.updates for run in runs),
        "train_seconds": fmean(run.train_seconds for run in runs),
        "test": {name: _mean_and_spread([run.test[name] for run in runs]) for name in runs[0].test},
        f"against_{BASELINE}": against_baseline,
        "grid": [
            {
                "settings": c.settings,
                f"valid_{metric}": c.valid_score,
                "runs": list(map(_run, c.runs)),
            }
            for c in scored.candidates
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


def _scored_run(scored: ScoredRun) -> Json:
    run, out = scored.run, scored.run.folder.parents[1]
    return _run(run) | {
        "updates": scored.updates,
        "chosen_update": scored.chosen_update,
        "train_seconds": scored.train_seconds,
        "test": scored.test,
        "checkpoint": str(run.best_checkpoint.relative_to(out)),
        "translations": str(run.translations_file("test").relative_to(out)),
    }
