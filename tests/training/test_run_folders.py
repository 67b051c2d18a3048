"""Which runs count after the code has changed."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import fairseq_s2sdm
from fairseq_s2sdm.comparing import compare
from fairseq_s2sdm.comparing.plan import plan_comparison
from fairseq_s2sdm.files import write_lines
from fairseq_s2sdm.training.datasets import open_dataset
from fairseq_s2sdm.training.flags import flags_in
from fairseq_s2sdm.training.methods import select_methods
from fairseq_s2sdm.training.plan import plan_training
from fairseq_s2sdm.training.revisions import present_revision, record_revision
from tests import toy
from tests.training.in_process import run_commands_here
from tests.training.test_back_translation import folder_with

FORMATS = Path(__file__).parents[1] / "formats"
BRIEF = f"--arch transformer {toy.LAYERS} --optimizer adam --max-update 4 --cpu"


@pytest.fixture
def edit_code(tmp_path, monkeypatch):
    """Changes one file of what passes for the package's source."""

    def edit(name="criterion.py"):
        (file := tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        with file.open("a") as source:
            source.write("x = 1\n")

    edit()
    monkeypatch.setattr(
        fairseq_s2sdm, "__path__", [str(tmp_path / "source"), *fairseq_s2sdm.__path__]
    )
    return edit


def plan(data, out, flags=BRIEF):
    methods, given = select_methods([]), flags_in(flags)
    return plan_comparison(open_dataset(data), out, methods, seeds=1, given=given)


def interrupt(run):
    run.checkpoints.mkdir(parents=True)
    (run.checkpoints / "checkpoint_last.pt").touch()
    write_lines(run.folder / "commands.sh", run.commands())
    return run


def test_the_revision_follows_the_code_that_a_run_uses(prepared, tmp_path, edit_code):
    (run,) = plan(prepared, tmp_path).runs
    own = replace(run, flags=run.flags | {"--user-dir": str(tmp_path / "own")})
    first = present_revision(run)
    edit_code("cli/main.py")
    assert present_revision(run) == first
    edit_code()
    assert (second := present_revision(own)) != first
    edit_code("../own/__init__.py")
    assert present_revision(own) != second


@pytest.mark.slow
def test_new_code_makes_a_finished_run_again_and_goes_on_with_an_interrupted_one(
    tmp_path, edit_code, monkeypatch, caplog
):
    data, out = folder_with(tmp_path / "data").path, tmp_path / "out"
    started = run_commands_here(monkeypatch, caplog)

    def compared():
        started.clear()
        compare.do_runs(planned := plan(data, out), planned.runs, jobs=1)
        return compare.collect(planned), planned.runs[0], len(started)

    first, run, _ = compared()
    assert run.is_finished
    assert compared()[2] == 0

    edit_code()
    assert compare.collect(plan(data, out))["runs"] == first["runs"]
    second, again, commands = compared()
    assert (again.folder.name, commands) == (f"{run.folder.name}-2", 2)
    assert run.is_finished
    kept = json.loads((out / f"results-{first['revision']}.json").read_text())
    assert kept["runs"] == first["runs"]
    assert not any("Another version" in caution for caution in second["cautions"])

    again.translations_file.unlink()
    edit_code()
    third, resumed, commands = compared()
    assert (resumed.folder, commands) == (again.folder, 1)
    assert "Another version of the code worked on mle (seed 1)" in third["cautions"][-1]

    shutil.copyfile(FORMATS / "results-v2.json", out / "results.json")
    assert compared()[2] == 0
    assert (out / "results-v2.json").read_bytes() == (FORMATS / "results-v2.json").read_bytes()


def test_a_run_from_before_revisions_goes_on_unless_its_data_has_changed(prepared, tmp_path):
    data = shutil.copytree(prepared, tmp_path / "data")
    (run,) = plan(data, tmp_path).runs
    earlier = interrupt(replace(run, folder=run.folder.with_name("mle-seed1-0123456789ab")))
    assert plan(data, tmp_path).runs[0].folder == earlier.folder
    assert record_revision(earlier) == ["unrecorded"]
    assert plan(data, tmp_path).runs[0].folder == earlier.folder
    assert plan(data, tmp_path, f"{BRIEF} --lr 0.1").runs[0].status == "waiting"
    assert plan(prepared, tmp_path).runs[0].status == "waiting"
    later = (earlier.folder / "commands.sh").stat().st_mtime + 1
    os.utime(data / "train.de-en.en.bin", (later, later))
    assert plan(data, tmp_path).runs[0].status == "waiting"


@pytest.mark.slow
def test_an_interrupted_run_keeps_its_back_translations(tmp_path, edit_code):
    data = open_dataset(folder_with(tmp_path / "data", 1).path)

    def planned(seed):
        return plan_training(data, tmp_path / "model", {"--seed": str(seed)})[0]

    run = planned(1)
    for each in (run.reverse, run):
        record_revision(each)
    run.reverse.translations_file.touch()
    interrupt(run)
    edit_code()
    assert (planned(1).folder, planned(1).reverse.folder) == (run.folder, run.reverse.folder)
    assert planned(2).reverse.status == "waiting"
