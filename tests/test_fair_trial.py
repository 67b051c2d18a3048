"""How the fair trial chooses its learning rates."""

import importlib.util
import math
from argparse import Namespace
from pathlib import Path

import pytest

from fairseq_s2sdm.files import write_json

SCRIPT = Path(__file__).parents[1] / "examples/fair_trial/run.py"


@pytest.fixture
def tune(tmp_path):
    """Tunes methods whose scores fall away from a known best rate. Gives the grids too."""
    spec = importlib.util.spec_from_file_location("fair_trial", SCRIPT)
    trial = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(trial)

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
