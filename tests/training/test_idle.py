"""In a comparison, no two runs of a method differ by a flag that changes nothing."""

import pytest

from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.comparing.method_file import read_method_file
from fairseq_s2sdm.comparing.plan import plan_comparison
from fairseq_s2sdm.training.datasets import open_dataset
from fairseq_s2sdm.training.flags import as_words, flags_in
from fairseq_s2sdm.training.idle import Idleness
from fairseq_s2sdm.training.methods import METHODS, select_methods
from s2sdm.errors import UserError
from tests import toy
from tests.test_docs import ROOT, code_in

pytestmark = pytest.mark.slow


def plan(data, folder, methods, given="", start=None):
    (file := folder / "m.yaml").write_text(f"methods: {methods}")
    chosen, flags = select_methods([], read_method_file(file)), flags_in(given)
    return plan_comparison(open_dataset(data), folder, chosen, seeds=1, given=flags, start=start)


@pytest.mark.parametrize(
    ("methods", "given", "message"),
    [
        (
            "{dm: {dm-target-edit-rate: [0.02, 0.1]}}",
            "",
            "dm: .*-rate 0.02 .*--dm-target-augmenter",
        ),
        ("{dm: {}}", "--dm-augmenter-width 256", "width 256 .* a parallel, rnn or gaussian"),
        (
            "{dm: {dm-dropout-cut: [0, 0.1]}}",
            "--dropout 0.05 --label-smoothing 0.1",
            "--dropout above 0.05",
        ),
        ("{reinforce: {reinforce-mixer-tokens: [3, 5]}}", "", "--reinforce-mixer-updates above"),
    ],
)
def test_a_flag_that_changes_no_run_is_refused(prepared, tmp_path, methods, given, message):
    with pytest.raises(UserError, match=message):
        plan(prepared, tmp_path, methods, given)


def test_train_refuses_it_before_anything_is_written(prepared, tmp_path):
    with pytest.raises(SystemExit, match="needs a --dm-target-augmenter other than none"):
        main(["train", str(prepared), f"--out={tmp_path}/m", "--", "--dm-target-edit-rate=0.1"])
    assert list(tmp_path.iterdir()) == []


def test_points_that_train_one_model_are_one(prepared, tmp_path):
    grid = "{dm-target-augmenter: [none, parallel], dm-target-edit-rate: [0.1, 0, 1e-1, 0.2]}"
    planned = plan(prepared, tmp_path, f"{{dm: [{grid}, {{dm-source-edit-rate: 0}}]}}")
    assert [" ".join(as_words(point)) for point in planned.methods[1].grid] == [
        "--dm-target-augmenter none",
        "--dm-target-augmenter parallel --dm-target-edit-rate 0.1",
        "--dm-target-augmenter parallel --dm-target-edit-rate 0.2",
        "--dm-source-edit-rate 0",
    ]
    assert [run.settings for run in planned.runs[1:]] == planned.methods[1].grid


def test_a_shared_flag_reaches_only_the_runs_that_it_changes(prepared, tmp_path):
    runs = plan(prepared, tmp_path, "{dm: {}, dm-paper: {}}", "--dm-augmenter-width 32").runs
    assert [run.flags.get("--dm-augmenter-width") for run in runs] == [None, None, "32"]


def test_the_augmenters_of_the_start_count(prepared, tmp_path):
    toy.train(prepared, f"{toy.PARALLEL} --max-update 1 --disable-validation", tmp_path)
    start, methods = tmp_path / "checkpoint_last.pt", "{dm: {dm-target-edit-rate: [0.1, 0.2]}}"
    assert len(plan(prepared, tmp_path, methods, start=start).runs) == 3
    with pytest.raises(UserError, match="would change nothing"):
        plan(prepared, tmp_path, methods, "--dm-preset off", start)


def test_our_own_methods_and_grids_have_no_idle_flag(tmp_path):
    (shown := tmp_path / "shown.yaml").write_text(code_in("docs/comparing.md", "yaml")[0])
    files = [shown, *ROOT.glob("benchmarks/**/*.yaml"), *ROOT.glob("examples/fair_trial/*.yaml")]
    methods = [*METHODS.values(), *(each for file in files for each in read_method_file(file))]
    points = [method.flags | point for method in methods for point in method.grid]
    assert len(points) > 30
    assert [idle for point in points if (idle := Idleness(images=False).of(point))] == []
