import json

import pytest

from fairseq_s2sdm.experiments.history import History, before_matching

# The clock's reading, the logger, and what it logged.
EVENTS = [
    (5, "fairseq_cli.train", "anything"),
    (7, "train_inner", {"num_updates": "5"}),
    (9, "train_inner", {"num_updates": "10", "loss": "nan"}),
    (10, "fairseq_cli.train", "anything"),
    (30, "valid", {"valid_num_updates": "10", "valid_chrf++": "12.5"}),
    (33, "train_inner", {"num_updates": "15", "ess": "1.2"}),
]


def follow(path, events, resumed_at=0):
    history = History(path, resumed_at, clock=iter([0, *(e[0] for e in events)]).__next__)
    for time, logger, logged in events:
        message = json.dumps(logged) if isinstance(logged, dict) else logged
        history.observe(f"2024-01-01 00:00:00 | INFO | {logger} | {message}\n", time.__float__)
    return json.loads(path.read_text())


def test_the_clock_leaves_out_start_up_and_validation_and_cpu_time_does_not(tmp_path):
    curves = follow(tmp_path / "history.json", EVENTS)
    assert [(r["seconds"], r["cpu_seconds"]) for r in curves["train"]] == [(2, 7), (4, 9), (7, 33)]
    assert curves["valid"] == [{"updates": 10, "seconds": 4, "cpu_seconds": 30, "chrf++": 12.5}]


def test_a_resumed_run_counts_on_from_its_checkpoint(tmp_path):
    follow(tmp_path / "history.json", EVENTS)
    again = [(4, "fairseq_cli.train", "anything"), (6, "train_inner", {"num_updates": "15"})]
    curves = follow(tmp_path / "history.json", again, resumed_at=10)
    assert curves["train"][2:] == [{"updates": 15, "seconds": 6, "cpu_seconds": 36}]


@pytest.mark.parametrize(("update", "before"), [(10, True), (15, False), (17, False)])
def test_the_records_show_where_matching_began(tmp_path, update, before):
    assert before_matching(follow(tmp_path / "history.json", EVENTS), update) == before
