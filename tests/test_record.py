"""The record of the suite's runs, and the tables that the docs make of it."""

import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def suite(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("suite")


@pytest.fixture
def record(suite):
    return suite.record


def run(record, method, seed, score, flags=""):
    identity = dict(zip(record.IDENTITY, ["g2p", flags, method, str(seed)], strict=True))
    cost = {"Settings": "", "Updates": "1200", "CPU minutes": "3.0"}
    return identity | cost | dict.fromkeys(record.SCORES, str(score))


def test_runs_add_up_and_a_repeated_one_replaces_its_line(record, tmp_path):
    file = tmp_path / "runs.csv"
    record.add(file, [run(record, "mle", 1, 10), run(record, "dm", 1, 99)])
    record.add(file, [run(record, "dm", 1, 11), run(record, "dm", 2, 13), run(record, "dm", 3, 15)])
    rows = record.summarise(record.read(file))
    assert [(r["Method"], r["Seeds"], r["Test chrF++"], r["Gap to MLE"]) for r in rows] == [
        ("dm", "3", "13.00 ± 2.00", "+3.00"),
        ("mle", "1", "10.00", ""),
    ]


def test_a_gap_is_to_mle_under_the_same_flags(record):
    runs = [run(record, "mle", 1, 10), run(record, "mle", 1, 4, "short")]
    runs += [run(record, "dm", 1, 5, "short"), run(record, "dm", 1, 20, "long")]
    assert [row["Gap to MLE"] for row in record.summarise(runs)] == ["", "", "+1.00", ""]


def test_a_gap_is_to_mle_without_the_flags_of_a_criterion(record):
    runs = [run(record, "mle", 1, 10), run(record, "mle", 1, 4, "--max-update 90")]
    runs += [run(record, "dm", 1, 5, "--dm-source-samples 1 --max-update 90")]
    runs += [run(record, "dm", 1, 12, "--dm-source-samples 1")]
    assert [row["Gap to MLE"] for row in record.summarise(runs)] == ["", "", "+1.00", "+2.00"]


def test_a_run_is_recorded_under_the_flags_that_reached_it(record):
    flags = ["--dm-source-samples", "1", "--max-update", "90"]
    mle = "fairseq-train data --max-update 90 --seed 1"
    assert record.flags_that_reached(mle, flags) == ["--max-update", "90"]
    assert record.flags_that_reached(f"{mle} --dm-source-samples 1", flags) == flags


def test_a_run_at_equal_time_is_recorded_as_such(record):
    flags = ["--methods", "mle,dm", "--time-of", "dm", "--seeds=2"]
    assert record.time_flags(flags) == ["--time-of", "dm"]
    assert record.time_flags(["--cpu-minutes=5"]) == ["--cpu-minutes", "5"]
    assert record.time_flags(flags[:2]) == []


def test_a_further_column_is_blank_unless_every_seed_has_it(record):
    runs = [run(record, "mle", 1, 0) | {"More": "10"}, run(record, "mle", 2, 0) | {"More": "20"}]
    runs += [run(record, "dm", 1, 0) | {"More": "10"}, run(record, "dm", 2, 0)]
    assert [row["More"] for row in record.summarise(runs, ["More"])] == ["15", ""]


def test_the_table_of_more_data_is_that_of_its_record(record):
    more_data = importlib.import_module("more_data")
    runs, page = record.read(more_data.RECORD), more_data.PAGE.read_text("utf-8")
    assert more_data.page_of(runs) == page, "run benchmarks/more_data.py --only --record"
    assert more_data.page_of(runs[1:]) != page


def test_the_tables_of_the_results_are_those_of_the_record(suite, record):
    runs, page = record.read(suite.RECORD), suite.PAGE.read_text("utf-8")
    assert suite.page_of(runs) == page, "run benchmarks/suite.py --only --record"
    assert suite.page_of(runs[1:]) != page


def test_the_readme_repeats_the_record(suite, record):
    runs = [
        run
        for run in record.read(suite.RECORD)
        if not run["Flags"] or (run["Method"] == "mle" and run["Flags"].startswith("--dropout"))
    ]
    rows = sorted(record.summarise(runs), key=lambda row: float(row["Valid chrF++"].split()[0]))
    means = {  # of several, the last and best stays
        (row["Corpus"], row["Method"]): [row[s].split()[0] for s in ("Test chrF++", "Test BLEU")]
        for row in rows
    }
    figures = (ROOT / "README.md").read_text("utf-8").partition("## Figures")[2].split("\n## ")[0]
    lines = [line for line in figures.splitlines() if line.startswith("|")][2:]
    assert len(lines) == len(suite.CORPORA)
    for line, (name, corpus) in zip(lines, suite.CORPORA.items(), strict=True):
        assert line.startswith(f"| {corpus.title}")
        recorded = [float(score) for m in suite.HEADLINE for score in means.get((name, m), [])]
        shown = list(map(float, re.findall(r"\d+\.\d", line)))
        assert shown == pytest.approx(recorded, abs=0.051)


def test_reverse_time_is_that_of_the_run_that_was_needed(record, tmp_path):
    needs = {"dm": "reverse-b", "mle": "reverse-a", "reverse-a": None, "reverse-b": None}
    for seconds, (name, needed) in zip([1, 20, 300, 4000], needs.items(), strict=True):
        (folder := tmp_path / name).mkdir()
        flag = f"--synthetic-sources-path '/moved since/{needed}/sources.tsv'" if needed else ""
        (folder / "commands.sh").write_text(f"fairseq-train data {flag}\n")
        (folder / "trained.json").write_text(f'{{"cpu_seconds": {seconds}}}')
    reverse_seconds = importlib.import_module("more_data").reverse_seconds
    assert [reverse_seconds(tmp_path / name) for name in needs] == [4000, 300, 0, 0]


def test_the_readme_repeats_what_more_data_bought(suite, record):
    more_data = importlib.import_module("more_data")
    runs = record.read(suite.RECORD)
    runs = [run for run in runs if not run["Flags"]] + record.read(more_data.RECORD)
    scores = {}
    for row in record.summarise(runs):  # a run with no flags comes before one with them
        scores.setdefault((row["Corpus"], row["Method"]), float(row["Test chrF++"].split()[0]))
    rows = [
        *("multi30k+text mle", "multi30k+text dm", "ashaninka+text mle", "ashaninka+text dm"),
        *("multi30k+appended dm", "luganda+appended mle", "luganda+appended dm"),
        *("multi30k+parent mle", "multi30k+parent dm", "luganda+parent mle", "luganda+parent dm"),
    ]
    gains = [scores[s, m] - scores[s.split("+")[0], m] for s, m in map(str.split, rows)]
    table = (ROOT / "README.md").read_text("utf-8").partition("## More than")[2].split("\n## ")[0]
    shown = re.findall(r"[+-]\d+\.\d", table.replace("\N{MINUS SIGN}", "-"))
    assert list(map(float, shown)) == pytest.approx(gains, abs=0.051)
