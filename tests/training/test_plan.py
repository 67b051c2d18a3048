"""What a comparison would run, and what it refuses. Nothing is trained here."""

import shutil

import joblib
import pytest
import torch

from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.comparing.method_file import read_method_file
from fairseq_s2sdm.comparing.plan import plan_comparison
from fairseq_s2sdm.training.datasets import open_dataset
from fairseq_s2sdm.training.flags import flags_in
from fairseq_s2sdm.training.methods import METHODS, select_methods
from fairseq_s2sdm.training.plan import plan_training
from fairseq_s2sdm.training.scheduler import job_environments
from fairseq_s2sdm.training.shared_flags import share_flags
from s2sdm.augmenters.base import AUGMENTERS, Augmenter
from tests import toy


def plan(data, out, names="mle", flags="", defined=()):
    methods = select_methods(names.split(","), defined)
    return plan_comparison(open_dataset(data), out, methods, seeds=1, given=flags_in(flags))


def folder(*args, **kwargs):
    return plan(*args, **kwargs).runs[0].folder


@pytest.mark.slow
def test_fairseq_accepts_every_method_and_all_get_one_budget(prepared, tmp_path):
    runs = plan(prepared, tmp_path, ",".join(METHODS), "--max-update 200 --rdrop-alpha 2").runs
    assert [run.method for run in runs] == list(METHODS)
    assert {run.flags["--max-update"] for run in runs} == {"200"}
    assert [run.method for run in runs if "--rdrop-alpha" in run.flags] == ["rdrop"]
    warm_ups = {run.method: run.flags.get("--dm-augmenter-warmup") for run in runs}
    assert warm_ups == dict.fromkeys(METHODS) | {"dm-paper": "50"}


@pytest.mark.parametrize(("given", "stage"), [("", "20"), ("--reinforce-mixer-updates 7", "7")])
def test_a_stage_of_mixer_is_a_tenth_of_the_run_unless_given(prepared, given, stage):
    recipe = share_flags(open_dataset(prepared), flags_in(f"--max-update 200 {given}"))
    assert recipe.for_method(METHODS["mixer"].flags)["--reinforce-mixer-updates"] == stage


@pytest.mark.parametrize(("kind", "warm_up"), [("own", None), ("uniform", None), ("rnn", "50")])
def test_only_an_augmenter_that_pretrains_gets_a_warm_up(prepared, monkeypatch, kind, warm_up):
    monkeypatch.setitem(AUGMENTERS, "own", Augmenter)
    given = flags_in(f"--max-update 200 --dm-source-augmenter {kind}")
    flags = share_flags(open_dataset(prepared), given).for_method(METHODS["dm"].flags)
    assert flags.get("--dm-augmenter-warmup") == warm_up


def test_a_run_is_reused_only_with_the_same_data_and_settings(prepared, tmp_path):
    copy = shutil.copytree(prepared, tmp_path / "copy")
    original = folder(prepared, tmp_path)
    assert folder(copy, tmp_path) == original
    assert folder(copy, tmp_path, flags="--dropout 0.123") != original
    for file in copy.glob("valid.de-en.*"):
        shutil.copyfile(copy / file.name.replace("valid", "test"), file)
    assert folder(copy, tmp_path) != original


def test_more_methods_grids_and_seeds_keep_the_folders_of_earlier_runs(prepared, tmp_path):
    (file := tmp_path / "m.yaml").write_text("methods: {mle: {dropout: [0.123, 0.2]}}")
    methods, given = select_methods(["rdrop"], read_method_file(file)), {"--dropout": "0.123"}
    later = plan_comparison(open_dataset(prepared), tmp_path, methods, seeds=2, given=given)
    assert later.runs[0].folder == folder(prepared, tmp_path, flags="--dropout 0.123")


def test_runs_are_found_from_another_kind_of_machine(prepared, tmp_path, monkeypatch):
    def folder_on(gpu):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu)
        return folder(prepared, tmp_path)

    assert folder_on(True) == folder_on(False)


def test_validation_has_larger_batches_unless_the_user_sizes_them(prepared):
    def size_under(given):
        return share_flags(open_dataset(prepared), given).flags.get("--max-tokens-valid")

    assert size_under({}) == "6000"
    assert size_under({"--max-tokens": "300"}) is size_under({"--batch-size": "8"}) is None
    assert size_under({"--max-tokens": "300", "--max-tokens-valid": "400"}) == "400"


def test_the_schedule_ends_with_the_last_epoch_on_several_ranks(prepared):
    def updates(flags):
        flags = flags_in(f"--max-epoch 2 --batch-size 10 {flags}")
        return share_flags(open_dataset(prepared), flags).flags["--total-num-update"]

    assert (updates(""), updates("--distributed-world-size 2 --update-freq 2")) == ("200", "50")


@pytest.mark.parametrize(("method", "flags"), [("dm", ""), ("mle", f"{toy.MLE} --seed 1")])
def test_train_makes_the_run_that_compare_measured(prepared, tmp_path, method, flags):
    trained = plan_training(open_dataset(prepared), tmp_path, flags_in(flags))[0].flags
    assert trained == plan(prepared, tmp_path, method).runs[-1].flags
    assert trained["--total-num-update"] == trained["--max-update"]
    assert "--patience" not in trained


@pytest.mark.parametrize(
    ("metric", "flags", "chooses", "highest"),
    [
        (None, "", "chrf++", True),
        ("exact", "", "exact", True),
        (None, "--eval-bleu --best-checkpoint-metric bleu", "bleu", True),
        (None, "--best-checkpoint-metric loss", "loss", False),
        (None, "--task translation", "bleu", True),
    ],
)
def test_the_metric_chooses_checkpoints(prepared, metric, flags, chooses, highest):
    recipe = share_flags(open_dataset(prepared, metric=metric), flags_in(flags))
    assert recipe.flags["--best-checkpoint-metric"] == chooses
    assert ("--maximize-best-checkpoint-metric" in recipe.flags) == highest


def test_false_takes_a_shared_switch_away(prepared, tmp_path):
    (file := tmp_path / "m.yaml").write_text(
        "methods: {mle: {share-all-embeddings: [true, false]}}"
    )
    runs = plan(prepared, tmp_path, "mle", "--share-all-embeddings", read_method_file(file)).runs
    assert ["--share-all-embeddings" in run.train_command() for run in runs] == [True, False]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--methods mle,dn", "no method is named 'dn'"),
        ("--run 7", "numbered 1 to 6"),
        ("--collect", "has no run with these data"),
        ("--from missing.pt", "there is no checkpoint"),
        ("--seeds 5000", "the limit is 2,000"),
        ("-- --dropuot 0.1", "unrecognized arguments: --dropuot"),
        ("-- --arch lightconv --encoder-glu false", "'false' is not a number"),
        ("-- --lr 1e", "'1e' is not a number"),
        ("-- --patience 3", "different numbers of updates"),
        ("-- --save-dir elsewhere", "its own folder"),
        ("-- --max-update 0", "--max-update must be a whole number"),
        ("-- --rdrop-alpha 2", "no chosen method uses"),
        ("-- --dm-source-edit-rate 2", "--dm-source-edit-rate 2.0 cannot work"),
        ("--methods raml -- --raml-samples 0", "--raml-samples 0 cannot work"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(prepared, tmp_path, words, message):
    with pytest.raises(SystemExit, match=message):
        main(["compare", str(prepared), f"--out={tmp_path}/out", *words.split()])
    assert list(tmp_path.iterdir()) == []


def test_one_method_cannot_have_a_larger_budget(prepared, tmp_path):
    (file := tmp_path / "m.yaml").write_text("methods: {dm: {max-update: 9000}}")
    with pytest.raises(SystemExit, match="--max-update cannot be set for dm alone"):
        plan(prepared, tmp_path, defined=read_method_file(file))


@pytest.mark.slow
def test_references_with_unknown_tokens_are_refused(plain, tmp_path):
    with pytest.raises(SystemExit, match="--references test=FILE"):
        plan(plain / "bin", tmp_path)


def test_jobs_share_the_visible_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")

    def devices(jobs, cpu=False):
        return [job["CUDA_VISIBLE_DEVICES"] for job in job_environments(6, jobs, cpu=cpu)]

    assert devices(None) == ["3", "5"]
    assert devices(3) == ["3", "5", "3"]
    assert devices(2, cpu=True) == ["", ""]


@pytest.mark.parametrize(("runs", "threads"), [(1, ["8"]), (4, ["2"] * 4), (20, ["1"] * 8)])
def test_every_core_is_used(monkeypatch, runs, threads):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    assert [job["OMP_NUM_THREADS"] for job in job_environments(runs, None, cpu=True)] == threads


@pytest.mark.parametrize(
    ("given", "interval"),
    [
        ("", "4"),
        ("--dm-sampling-interval 1", "1"),
        ("--dm-source-samples 1", None),
        ("--dm-preset paper", None),
    ],
)
def test_the_recipe_draws_a_second_source_in_one_update_of_four(prepared, given, interval):
    flags = share_flags(open_dataset(prepared), flags_in(given)).for_method(METHODS["dm"].flags)
    assert flags.get("--dm-sampling-interval") == interval
