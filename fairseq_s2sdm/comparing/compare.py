"""The steps of `s2sdm compare`: list a plan's runs, do them, and collect their results."""

import logging
from collections.abc import Sequence
from pathlib import Path

from tabulate import tabulate

from fairseq_s2sdm.comparing.plan import Plan
from fairseq_s2sdm.comparing.report import render_report
from fairseq_s2sdm.comparing.results import RESULTS_FILE, build_results, stored_results
from fairseq_s2sdm.comparing.score import score_methods
from fairseq_s2sdm.files import write_json, write_text
from fairseq_s2sdm.training.back_translation import back_translate
from fairseq_s2sdm.training.datasets.base import Json
from fairseq_s2sdm.training.revisions import present_revision, revisions_of
from fairseq_s2sdm.training.run import Run
from fairseq_s2sdm.training.scheduler import finish_runs, job_environments
from s2sdm.errors import UserError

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
    if left and _by_other_code(plan):
        logger.info("The code has changed since the last results, so their runs are made again")
    if not (left := _with_sources(left)):
        return
    environments = job_environments(len(left), jobs, cpu="--cpu" in left[0].flags)
    device = "GPU" if environments[0]["CUDA_VISIBLE_DEVICES"] else "CPU"
    budgets = " or ".join(f"{each:,}" for each in sorted({run.planned_updates for run in left}))
    logger.info(
        f"{len(left)} to run, {budgets} updates each,"
        f" {len(environments)} at a time on the {device}. Logs are under {plan.out / 'runs'}"
    )
    finish_runs(left, environments)


def _with_sources(runs: Sequence[Run]) -> list[Run]:
    """Back-translates for `runs`. Where that fails, so do the runs that need it, and no others."""
    causes: dict[Path | None, UserError] = {}
    ready = []
    for run in runs:
        reverse = run.reverse.folder if run.reverse else None
        if reverse not in causes:
            try:
                back_translate(run)
                ready.append(run)
                continue
            except UserError as error:
                causes[reverse] = error
        run.folder.mkdir(parents=True, exist_ok=True)
        write_text(run.failure_file, f"{causes[reverse]}\n")
    return ready


def collect(plan: Plan) -> Json:
    """Writes results.json and report.html from the runs that have finished.

    The finished runs of other code are in no plan of this one, so its two files cannot be written
    again. They are shown while the folder has nothing newer, and then kept under other names.
    """
    earlier = _by_other_code(plan)
    if all(run.status == "waiting" for run in plan.runs):
        if not earlier:
            raise UserError(f"{plan.out} has no run with these data, methods and flags")
        logger.warning("These results are those that other code stored, on its own flags.")
        return earlier
    methods = score_methods(plan)
    results = build_results(plan, methods)
    results["revision"] = present_revision(plan.runs[0])
    made_by = {run.label: revisions_of(run.folder) for run in plan.runs if run.is_finished}
    if mixed := [label for label, each in made_by.items() if each != [results["revision"]]]:
        results["cautions"].append(
            f"Another version of the code worked on {', '.join(mixed)}. Delete a run's folder to "
            "make it again."
        )
    report = render_report(results, methods, plan.dataset)
    if earlier:
        mark = earlier.get("revision", f"v{earlier['format_version']}")
        for file in filter(lambda f: f.exists(), (plan.out / REPORT_FILE, plan.out / RESULTS_FILE)):
            kept = file.rename(file.with_stem(f"{file.stem}-{mark}"))
            logger.info(f"The earlier {file.name} is now {kept}")
    write_json(plan.out / RESULTS_FILE, results)
    write_text(plan.out / REPORT_FILE, report)
    return results


def _by_other_code(plan: Plan) -> Json | None:
    stored = stored_results(plan.out)
    return stored if stored and stored.get("revision") != present_revision(plan.runs[0]) else None
