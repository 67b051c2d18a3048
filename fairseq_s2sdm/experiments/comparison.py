"""The steps of `s2sdm compare`: list a plan's runs, do them, and collect their results."""

import logging
from collections.abc import Sequence

from tabulate import tabulate

from fairseq_s2sdm.experiments.files import write_json, write_text
from fairseq_s2sdm.experiments.planning.plan import Plan
from fairseq_s2sdm.experiments.report.page import render_report
from fairseq_s2sdm.experiments.running.devices import job_environments
from fairseq_s2sdm.experiments.running.scheduler import finish_runs
from fairseq_s2sdm.experiments.runs import Run
from fairseq_s2sdm.experiments.scoring.results import build_results
from fairseq_s2sdm.experiments.scoring.results_file import RESULTS_FILE, Json
from fairseq_s2sdm.experiments.scoring.scores import Scorer

logger = logging.getLogger(__name__)

REPORT_FILE = "report.html"


def list_runs(plan: Plan) -> str:
    """A line a run, with no header, so that counting lines gives a job array's size."""
    rows = [
        (index, run.status, run.label, run.folder.name) for index, run in enumerate(plan.runs, 1)
    ]
    return tabulate(rows, tablefmt="plain")


def do_runs(plan: Plan, runs: Sequence[Run], jobs: int | None) -> None:
    left = [run for run in runs if run.status != "finished"]
    if len(left) < len(runs):
        logger.info(f"{len(runs) - len(left)} of {len(runs)} runs are already finished")
    if not left:
        return
    environments = job_environments(len(left), jobs, cpu="--cpu" in left[0].flags)
    device = "GPU" if environments[0]["CUDA_VISIBLE_DEVICES"] else "CPU"
    logger.info(
        f"{len(left)} to run, {left[0].planned_updates:,} updates each,"
        f" {len(environments)} at a time on the {device}. Logs are under {plan.out / 'runs'}"
    )
    finish_runs(left, environments)


def collect(plan: Plan) -> Json:
    """Writes results.json and report.html from the runs that have finished."""
    scorer = Scorer(plan)
    methods = scorer.score_methods()
    results = build_results(plan, scorer, methods)
    write_json(plan.out / RESULTS_FILE, results)
    write_text(plan.out / REPORT_FILE, render_report(results, methods, scorer))
    return results
