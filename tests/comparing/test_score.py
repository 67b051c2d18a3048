"""Scoring runs whose outputs the test wrote, so that the right answer is known."""

import json
import shutil
import statistics
from pathlib import Path

import pytest
import sacrebleu

from fairseq_s2sdm.comparing.compare import collect
from fairseq_s2sdm.comparing.plan import plan_comparison
from fairseq_s2sdm.training.datasets import open_dataset
from fairseq_s2sdm.training.decoding import BEST, Choice
from fairseq_s2sdm.training.methods import METHODS, Method

pytestmark = pytest.mark.slow

VERSION_1 = Path(__file__).parents[1] / "formats" / "results-v1.json"


def finish(run, right_lines, valid=50, warm_up=0, warnings=()):
    """`right_lines` of the test translations equal their reference. Returns their chrF++."""
    run.folder.mkdir(parents=True)
    summary = {"updates": 20, "train_seconds": 1, "cpu_seconds": 2, "warnings": warnings}
    run.summary_file.write_text(json.dumps(summary))
    Choice(BEST, [10], 1.0, {run.dataset.measure.key: valid}, {}, 1).save(run.folder)
    train = [
        {"updates": n, "seconds": n} | ({"strength": 0.5} if n > warm_up else {}) for n in (10, 20)
    ]
    run.history_file.write_text(json.dumps({"train": train, "valid": []}))
    references = run.dataset.folder.references("test")
    lines = references[:right_lines] + ["wrong"] * (len(references) - right_lines)
    run.translations_file.write_text("\n".join(lines) + "\n")
    return sacrebleu.corpus_chrf(lines, [references], word_order=2).score


def plan_of(prepared, out, method, seeds, metric=None):
    methods = [METHODS["mle"], method]
    return plan_comparison(
        open_dataset(prepared, metric=metric), out, methods, seeds=seeds, given={}
    )


def test_validation_chooses_the_settings_even_where_test_disagrees(prepared, tmp_path):
    grid = Method("tuned", "", METHODS["mle"].flags, [{"--lr": "0.1"}, {"--lr": "0.2"}])
    plan = plan_of(prepared, tmp_path, grid, seeds=2)
    right = {None: (0, 70), "0.1": (50, 95), "0.2": (60, 40)}
    chosen = []
    for run in plan.runs:
        valid, test = right[lr := run.settings.get("--lr")]
        score = finish(run, test + run.seed, valid)
        chosen += [score] * (lr == "0.2")

    results = collect(plan)
    tuned = results["methods"][1]
    assert tuned["settings"] == {"--lr": "0.2"}
    assert tuned["test"]["chrf++"] == pytest.approx(
        {"mean": statistics.mean(chosen), "sd": statistics.stdev(chosen)}
    )
    assert results["verdict"] == "tuned is behind mle."
    assert "Settings chosen on validation" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("warm_up", "cautioned"), [(0, False), (10, True)])
def test_a_checkpoint_from_the_warm_up_is_pointed_out(prepared, tmp_path, warm_up, cautioned):
    plan = plan_of(prepared, tmp_path, METHODS["dm"], seeds=1)
    for run in plan.runs:
        finish(run, 50, warm_up=warm_up)
    assert ("own loss began" in " ".join(collect(plan)["cautions"])) == cautioned


@pytest.mark.parametrize(("last", "cautioned"), [(19, False), (4, True)])
def test_a_run_that_broke_down_is_pointed_out(prepared, tmp_path, last, cautioned):
    plan = plan_of(prepared, tmp_path, METHODS["simcut"], seeds=1)
    for run in plan.runs:
        finish(run, 50)
    valid = [{"updates": n, "seconds": n, "chrf++": score} for n, score in ((10, 20), (20, last))]
    plan.runs[1].history_file.write_text(json.dumps({"train": [], "valid": valid}))
    assert ("simcut, validation chrF++ ended" in " ".join(collect(plan)["cautions"])) == cautioned


def test_without_the_baseline_there_are_scores_and_no_verdict(prepared, tmp_path):
    plan = plan_of(prepared, tmp_path, METHODS["dm"], seeds=1)
    score = finish(plan.runs[1], 50)
    results = collect(plan)
    assert results["verdict"].startswith("No verdict")
    assert [run["test"]["chrf++"] for run in results["runs"]] == [pytest.approx(score)]
    assert [run["method"] for run in results["unfinished"]] == ["mle"]


def test_another_metric_decides_the_verdict_and_warnings_are_kept(prepared, tmp_path):
    plan = plan_of(prepared, tmp_path, METHODS["rdrop"], seeds=1, metric="exact")
    finish(plan.runs[0], 40)
    finish(plan.runs[1], 65, warnings=["it has no dropout"])
    results = collect(plan)
    assert results["methods"][1]["against_mle"]["exact"] == 25
    assert "The training of rdrop warned: it has no dropout" in results["cautions"]


def test_an_earlier_releases_folder_is_shown_and_then_kept(prepared, tmp_path):
    shutil.copy(VERSION_1, tmp_path / "results.json")
    (tmp_path / "report.html").write_text("earlier")
    plan = plan_of(prepared, tmp_path, METHODS["rdrop"], seeds=1)
    assert [run["method"] for run in collect(plan)["runs"]] == ["mle", "dm"]
    finish(plan.runs[0], 40)
    assert [run["method"] for run in collect(plan)["runs"]] == ["mle"]
    assert (tmp_path / "results-v1.json").read_bytes() == VERSION_1.read_bytes()
    assert (tmp_path / "report-v1.html").read_text() == "earlier"
