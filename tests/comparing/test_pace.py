"""Equal time in `compare`, on a clock by which R-Drop's update takes twice as long as MLE's."""

import json

import pytest

from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.comparing import pace
from fairseq_s2sdm.training.history import History
from tests import toy
from tests.training.in_process import run_commands_here
from tests.training.test_back_translation import folder_with

MODEL = f"--arch transformer {toy.LAYERS} --optimizer adam --cpu --validate-interval-updates 100"
START_UP = 7  # seconds, which are no part of the pace


@pytest.mark.slow
@pytest.mark.parametrize("time", ["--cpu-minutes 0.2 --", "--time-of rdrop -- --max-update 6"])
def test_a_method_that_costs_twice_as_much_gets_half_the_updates(
    tmp_path, monkeypatch, caplog, time
):
    started, observe = run_commands_here(monkeypatch, caplog), History.observe

    def timed(history, line, _):
        logged = json.loads(line[line.index("{") :]) if "| train_inner |" in line else {}
        seconds = int(logged.get("num_updates", 0)) * (2 if "rdrop" in started[-1] else 1)
        observe(history, line, lambda: START_UP + seconds)

    monkeypatch.setattr(History, "observe", timed)
    monkeypatch.setattr(pace, "PILOT_UPDATES", 5)
    data, out = folder_with(tmp_path / "data", 0).path, tmp_path / "out"
    command = f"compare {data} --out {out} --methods rdrop --seeds 1 --jobs 1 {time}"
    main(f"{command} {MODEL}".split())
    methods = json.loads((out / "results.json").read_text())["methods"]
    assert {each["method"]: each["updates"] for each in methods} == {"mle": 12, "rdrop": 6}

    started.clear()
    main(f"{command} {MODEL}".split())
    assert started == []


def test_a_budget_of_updates_is_refused_beside_one_of_time(prepared, tmp_path):
    with pytest.raises(SystemExit, match="--max-update cannot be set with --cpu-minutes"):
        main(f"compare {prepared} --out {tmp_path} --cpu-minutes 5 -- --max-update 9".split())


def test_the_method_whose_time_is_given_must_be_compared(prepared, tmp_path):
    with pytest.raises(SystemExit, match="--time-of rdrop: the methods are mle, dm"):
        main(f"compare {prepared} --out {tmp_path} --time-of rdrop".split())
