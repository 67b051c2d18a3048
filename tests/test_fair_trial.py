"""How the fair trial chooses its learning rates, and what it refuses."""

import importlib.util
import math
from argparse import Namespace
from pathlib import Path

import pytest

from fairseq_s2sdm import UserError
from fairseq_s2sdm.files import write_json

SCRIPT = Path(__file__).parents[1] / "examples/fair_trial/run.py"


@pytest.fixture
def trial():
    spec = importlib.util.spec_from_file_location("fair_trial", SCRIPT)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def tune(trial, tmp_path):
    """Tunes methods whose scores fall away from a known best rate. Gives the grids too."""

    def run(best, given):
        tried = {}

        def compare(args, start, grids, seeds):
            tried.update(grids)
            methods = []
            for name, grid in grids.items():
                misses = {rate: abs(math.log(float(rate) / best[name])) for rate in grid}
                methods.append({"method": name, "settings": {"--lr": min(grid, key=misses.get)}})
            write_json(tmp_path / "results.json", {"methods": methods})
            return tmp_path / "results.json"

        trial.compare = compare
        args = Namespace(methods=list(best), rates=given, out=tmp_path)
        return trial.tune(args, tmp_path), tried

    return run


def test_a_grid_grows_until_its_best_rate_has_a_neighbour_on_each_side(tune):
    chosen, tried = tune({"mle": 0.0001, "raml": 0.0064}, given={})
    assert chosen == {"mle": "0.0001", "raml": "0.0064"}
    assert tried["mle"] == ["0.000025", "0.0001", "0.0004", "0.0016"]
    assert tried["raml"] == ["0.0004", "0.0016", "0.0064", "0.0256"]


def test_a_grid_stops_at_the_last_rate(tune):
    assert tune({"mle": 1.0}, given={})[0] == {"mle": "0.0256"}


def test_a_given_rate_is_the_only_one_tried(tune):
    chosen, tried = tune({"mle": 0.0016, "raml": 0.0064}, given={"raml": "0.003"})
    assert chosen == {"mle": "0.0016", "raml": "0.003"}
    assert tried["raml"] == ["0.003"]


def test_a_given_rate_is_spelt_as_a_tuned_one_so_that_its_run_is_reused(trial):
    assert trial.named_rates("mle=2.5e-5,raml=.0064") == {"mle": "0.000025", "raml": "0.0064"}


@pytest.mark.parametrize("flag", ["--lr", "--max-update", "--patience", "--seed"])
def test_a_flag_that_would_spoil_a_later_stage_is_refused_at_once(trial, monkeypatch, flag):
    monkeypatch.setattr("sys.argv", ["run.py", "data", "out", "--", flag, "1"])
    with pytest.raises(UserError, match=flag):
        trial.parse_arguments()
