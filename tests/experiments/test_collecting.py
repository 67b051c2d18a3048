"""Scoring runs whose outputs the test wrote, so that the right answer is known."""

import json
import statistics

import pytest
import sacrebleu

from fairseq_s2sdm.experiments.comparison import collect
from fairseq_s2sdm.experiments.planning.methods import METHODS, Method
from fairseq_s2sdm.experiments.planning.plan import plan_comparison
from fairseq_s2sdm.experiments.running.history import History
from fairseq_s2sdm.experiments.scoring.cautions import chosen_before_matching
from fairseq_s2sdm.text.folder import DataFolder


def finish(run, right_lines, warm_up=0):
    """`right_lines` says how many translations of each split equal their reference."""
    run.folder.mkdir(parents=True)
    summary = {"updates": 20, "chosen_update": 10, "train_seconds": 1}
    run.summary_file.write_text(json.dumps(summary))
    train = [{"updates": n, "seconds": n} | ({"ess": 1} if n > warm_up else {}) for n in (10, 20)]
    run.history_file.write_text(json.dumps({"train": train, "valid": []}))
    for split in run.splits:
        references, right = run.data.references(split), right_lines[split]
        lines = references[:right] + ["wrong"] * (len(references) - right)
        run.translations_file(split).write_text("\n".join(lines) + "\n")
    return sacrebleu.corpus_bleu(lines, [references]).score


def plan_of(prepared, out, method, seeds):
    methods = [METHODS["mle"], method]
    return plan_comparison(DataFolder.open(prepared), out, methods, seeds=seeds, given={})


def test_validation_chooses_the_settings_even_where_test_disagrees(prepared, tmp_path):
    grid = Method("tuned", "", METHODS["mle"].flags, [{"--lr": "0.1"}, {"--lr": "0.2"}])
    plan = plan_of(prepared, tmp_path, grid, seeds=2)
    right = {None: (0, 70), "0.1": (50, 95), "0.2": (60, 40)}
    chosen = []
    for run in plan.runs:
        valid, test = right[lr := run.settings.get("--lr")]
        score = finish(run, {"valid": valid, "test": test + run.seed})
        chosen += [score] * (lr == "0.2")

    results = collect(plan)
    tuned = results["methods"][1]
    assert tuned["settings"] == {"--lr": "0.2"}
    assert tuned["test"]["bleu"] == pytest.approx(
        {"mean": statistics.mean(chosen), "sd": statistics.stdev(chosen)}
    )
    assert results["verdict"] == "tuned is behind mle."
    assert "Settings chosen on validation" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("warm_up", "cautioned"), [(0, False), (10, True)])
def test_a_checkpoint_from_the_warm_up_is_pointed_out(prepared, tmp_path, warm_up, cautioned):
    plan = plan_of(prepared, tmp_path, METHODS["dm"], seeds=1)
    for run in plan.runs:
        finish(run, {"test": 50}, warm_up)
    assert ("before matching began" in " ".join(collect(plan)["cautions"])) == cautioned


@pytest.mark.parametrize(("warm_up", "cautioned"), [(9, False), (10, True)])
def test_a_warm_up_that_ends_between_two_records_is_seen(tmp_path, warm_up, cautioned):
    history = History(tmp_path / "history.json", resumed_at=0)
    events = {
        0: f"| the augmenters warm up for {warm_up} updates",
        8: '| INFO | train_inner | {"num_updates": "8"}',
        10: '| INFO | valid | {"valid_num_updates": "10"}',
        warm_up + 0.5: f"| matching begins after {warm_up} updates",
        16: '| INFO | train_inner | {"num_updates": "16", "ess": "1.2"}',
    }
    for time in sorted(events):
        history.observe(events[time])
    assert chosen_before_matching(METHODS["dm"].flags, history.records, 10) == cautioned


@pytest.mark.parametrize(("last", "cautioned"), [(19, False), (4, True)])
def test_a_run_that_broke_down_is_pointed_out(prepared, tmp_path, last, cautioned):
    plan = plan_of(prepared, tmp_path, METHODS["simcut"], seeds=1)
    for run in plan.runs:
        finish(run, {"test": 50})
    valid = [{"updates": n, "seconds": n, "bleu": bleu} for n, bleu in ((10, 20), (20, last))]
    plan.runs[1].history_file.write_text(json.dumps({"train": [], "valid": valid}))
    assert ("simcut, validation BLEU ended" in " ".join(collect(plan)["cautions"])) == cautioned


def test_without_the_baseline_there_are_scores_and_no_verdict(prepared, tmp_path):
    plan = plan_of(prepared, tmp_path, METHODS["dm"], seeds=1)
    score = finish(plan.runs[1], {"test": 50})
    results = collect(plan)
    assert results["verdict"].startswith("No verdict")
    assert [run["test"]["bleu"] for run in results["runs"]] == [pytest.approx(score)]
    assert [run["method"] for run in results["unfinished"]] == ["mle"]
