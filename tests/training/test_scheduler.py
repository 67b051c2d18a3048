from types import SimpleNamespace

from fairseq_s2sdm.training import scheduler


def run_of(name):
    return SimpleNamespace(
        label=name, folder=SimpleNamespace(name=name), planned_updates=100, flags={}
    )


def test_the_time_left_counts_waiting_runs_and_then_the_slowest(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(scheduler, "time", clock)
    quick, later, slow = runs = [run_of(name) for name in ("quick", "later", "slow")]
    progress = scheduler.Progress(runs)

    def at(seconds, run, updates, activity="training"):
        clock.monotonic = lambda: seconds
        progress.update(run, updates, activity)
        return capsys.readouterr().err

    at(0, quick, 0, "starting")
    assert "about 05:00 left" in at(60, quick, 50)  # 250 updates, at 50 a minute
    for run in (quick, later):
        at(120, run, 100)
        progress.ended(run, "finished")
    at(120, slow, 0, "starting")
    at(500, slow, 0)  # a slow start-up
    at(600, slow, 10)
    assert "about 08:00 left" in at(660, slow, 20)  # 80 updates, at 10 a minute
