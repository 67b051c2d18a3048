import json
from pathlib import Path

import pytest

from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.comparing.results import printed_summary, read_results

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.mark.parametrize(("version", "metric"), [(1, "bleu"), (2, "chrf++")])
def test_every_version_opens_with_the_newest_keys(version, metric):
    results = read_results(FORMATS / f"results-v{version}.json")
    summary = printed_summary(results)
    assert [run["method"] for run in results["runs"]] == ["mle", "dm"]
    assert all(f"{run['test'][metric]:.2f}" in summary for run in results["runs"])
    assert results["metric"] == metric
    assert results["runs"][0].keys() == read_results(FORMATS / "results-v2.json")["runs"][0].keys()


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_todays_results_keep_the_keys_of_every_version(compared, version):
    stored = read_results(FORMATS / f"results-v{version}.json")
    written = read_results(compared / "out" / "results.json")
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
