import json
from pathlib import Path

import pytest

from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.experiments.results import printed_summary, read_results

STORED = Path(__file__).parents[1] / "formats" / "results-v1.json"


def test_version_1_still_opens():
    results = read_results(STORED)
    summary = printed_summary(results)
    assert [run["method"] for run in results["runs"]] == ["mle", "dm"]
    assert all(f"{run['test']['bleu']:.2f}" in summary for run in results["runs"])


def test_todays_results_keep_the_keys_of_version_1(compared):
    stored, written = read_results(STORED), read_results(compared / "out" / "results.json")
    assert stored.keys() <= written.keys()
    for entries in ("runs", "methods"):
        assert stored[entries][1].keys() <= written[entries][1].keys()


@pytest.mark.parametrize(
    ("content", "message"),
    [({"format_version": 99}, "format version 99"), ({"accuracy": 1}, "not written by s2sdm")],
)
def test_a_newer_or_foreign_file_is_refused_and_kept(prepared, tmp_path, content, message):
    (file := tmp_path / "results.json").write_text(json.dumps(content))
    with pytest.raises(SystemExit, match=message):
        main(["compare", str(prepared), "--out", str(tmp_path)])
    assert json.loads(file.read_text()) == content
