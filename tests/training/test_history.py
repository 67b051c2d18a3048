import json

import pytest

from fairseq_s2sdm.training.history import History, in_warm_up
from tests import toy

# The clock's reading, the logger, and what it logged.
EVENTS = [
    (5, "fairseq_cli.train", "anything"),
    (7, "train_inner", {"num_updates": "5"}),
    (9, "train_inner", {"num_updates": "10", "loss": "nan"}),
    (10, "fairseq_cli.train", "anything"),
    (30, "valid", {"valid_num_updates": "10", "valid_chrf++": "12.5"}),
    (33, "train_inner", {"num_updates": "15", "strength": "0.2"}),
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
    assert in_warm_up(follow(tmp_path / "history.json", EVENTS), update, matching=True) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "warm_up"),
    [
        (toy.MLE, 0),
        ("--criterion reinforce", 0),
        ("--criterion reinforce --reinforce-mixer-updates 3", 3),
        ("--criterion actor_critic --actor-critic-warmup 2", 2),
    ],
)
def test_a_real_log_shows_where_a_rivals_own_loss_began(tmp_path, caplog, flags, warm_up):
    caplog.set_level("INFO")
    data = toy.write_folder(tmp_path / "data", toy.word_for_word(48))
    toy.train(data, f"{flags} --max-update 5 --log-interval 1 --disable-validation", tmp_path)
    events = [(0, record.name, record.getMessage()) for record in caplog.records]
    curves = follow(tmp_path / "history.json", events)
    assert len(curves["train"]) == 5
    found = [update for update in range(1, 6) if in_warm_up(curves, update, matching=False)]
    assert found == list(range(1, warm_up + 1))
