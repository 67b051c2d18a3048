"""Progress over all runs, on standard error: a bar on a terminal, a line now and then in a log."""

import sys
import threading
import time
from collections.abc import Sequence

from tqdm import tqdm

from fairseq_s2sdm.experiments.runs import Run

SECONDS_BETWEEN_LINES = 30


class Progress:
    def __init__(self, runs: Sequence[Run], *, may_stop_early: bool = False) -> None:
        self._total = sum(run.planned_updates for run in runs)
        self._bound = "at most" if may_stop_early else "about"
        self._updates: dict[str, int] = {}
        self._resumed = 0  # updates of an earlier start, which say nothing of the pace
        self._activities: dict[str, str] = {}
        self._began = self._last_line = time.monotonic()
        self._lock = threading.Lock()
        self._bar = tqdm(
            total=self._total,
            disable=None,
            leave=False,
            dynamic_ncols=True,
            bar_format="{percentage:3.0f}%|{bar:20}| {desc}",
        )

    def update(self, run: Run, updates: int, activity: str) -> None:
        with self._lock:
            updates = min(updates, run.planned_updates)
            if not self._updates.get(run.folder.name) and activity in ("starting", "translating"):
                self._resumed += updates
                if 0 < updates < run.planned_updates:
                    self.say(f"{run.label}: resuming from update {updates:,}")
            self._updates[run.folder.name] = updates
            self._activities[run.label] = activity
            self._show()

    def ended(self, run: Run, message: str) -> None:
        with self._lock:
            self._resumed += run.planned_updates - self._updates.get(run.folder.name, 0)
            self._updates[run.folder.name] = run.planned_updates
            self._activities.pop(run.label, None)
            self.say(f"{run.label}: {message}")

    def say(self, message: str) -> None:
        tqdm.write(message, file=sys.stderr)

    def close(self) -> None:
        self._bar.close()

    def _show(self) -> None:
        now, done = time.monotonic(), sum(self._updates.values())
        parts = [f"{done:,}/{self._total:,} updates"]
        if (fresh := done - self._resumed) > 0:
            seconds_left = (self._total - done) * (now - self._began) / fresh
            parts.append(f"{self._bound} {tqdm.format_interval(seconds_left)} left")
        parts += [f"{label}: {activity}" for label, activity in self._activities.items()]
        if not self._bar.disable:
            self._bar.n = done
            self._bar.set_description_str(", ".join(parts))
        elif now - self._last_line >= SECONDS_BETWEEN_LINES:
            self._last_line = now
            self.say(", ".join(parts))
