"""Does the unfinished runs, several at once. One that fails does not stop the others."""

import os
import queue
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

import joblib
import torch
from tqdm import tqdm

from fairseq_s2sdm.training.processes import Supervisor
from fairseq_s2sdm.training.revisions import record_revision
from fairseq_s2sdm.training.run import Execution, Run

SECONDS_BETWEEN_LINES = 30


def job_environments(runs: int, jobs: int | None, *, cpu: bool) -> list[dict[str, str]]:
    """One set of environment variables for each job that runs at once.

    A small model makes the best use of a core that it has to itself, so there is a job for each
    GPU or else for each core. Cores that are left over become threads.
    """
    gpus, cores = [] if cpu else _visible_gpus(), _cores()
    jobs = max(1, min(runs, jobs or len(gpus) or cores))
    threads = str(max(1, cores // jobs))
    return [
        {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
        | {"CUDA_VISIBLE_DEVICES": gpus[job % len(gpus)] if gpus else ""}
        for job in range(jobs)
    ]


def _cores() -> int:
    """joblib heeds a container's quota, which torch does not."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() else joblib.cpu_count()


def _visible_gpus() -> list[str]:
    count = torch.cuda.device_count()
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (allowed.split(",") if allowed else [str(gpu) for gpu in range(count)])[:count]


def finish_runs(runs: Sequence[Run], environments: Sequence[Mapping[str, str]]) -> None:
    """As many runs go on at once as there are `environments`."""
    free: queue.SimpleQueue[Mapping[str, str]] = queue.SimpleQueue()
    for environment in environments:
        free.put(environment)

    def finish(run: Run) -> None:
        environment = free.get()
        try:
            if not run.is_finished and record_revision(run):
                progress.say(f"{run.label}: another version of the code began it")
            Execution(run, supervisor, environment, progress).finish()
        finally:
            free.put(environment)
        progress.ended(run, f"FAILED: {run.failure}" if run.failure else "finished")

    with (
        closing(Supervisor()) as supervisor,
        closing(Progress(runs)) as progress,
        ThreadPoolExecutor(len(environments)) as pool,
    ):
        try:
            for future in as_completed([pool.submit(finish, run) for run in runs]):
                future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            supervisor.stop()


class Progress:
    """On standard error: a bar on a terminal, and a line now and then in a log."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._total = sum(run.planned_updates for run in runs)
        self._bound = "at most" if any("--patience" in run.flags for run in runs) else "about"
        self._updates: dict[str, int] = {}
        self._resumed = 0  # updates of an earlier start, which say nothing of the pace
        self._starts: dict[str, tuple[float, int]] = {}  # each running run's clock and updates
        self._seconds_left: dict[str, float] = {}  # of each running run, at its own pace
        self._activities: dict[str, str] = {}
        self._warned: set[str] = set()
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
            if activity != "starting" and updates > self._updates.get(run.folder.name, 0):
                self._time(run, updates)
            self._updates[run.folder.name] = updates
            self._activities[run.label] = activity
            self._show()

    def warn(self, run: Run, message: str) -> None:
        with self._lock:
            if (line := f"{run.label}: warning: {message}") not in self._warned:
                self._warned.add(line)
                self.say(line)

    def ended(self, run: Run, message: str) -> None:
        with self._lock:
            self._resumed += run.planned_updates - self._updates.get(run.folder.name, 0)
            self._updates[run.folder.name] = run.planned_updates
            self._activities.pop(run.label, None)
            self._seconds_left.pop(run.label, None)
            self.say(f"{run.label}: {message}")

    def say(self, message: str) -> None:
        tqdm.write(message, file=sys.stderr)

    def close(self) -> None:
        self._bar.close()

    def _time(self, run: Run, updates: int) -> None:
        """From the run's first record of training, so that its start-up does not count."""
        now = time.monotonic()
        began, first = self._starts.setdefault(run.label, (now, updates))
        if updates > first:
            pace = (now - began) / (updates - first)
            self._seconds_left[run.label] = (run.planned_updates - updates) * pace

    def _show(self) -> None:
        now, done = time.monotonic(), sum(self._updates.values())
        parts = [f"{done:,}/{self._total:,} updates"]
        if (fresh := done - self._resumed) > 0:
            at_mean_pace = (self._total - done) * (now - self._began) / fresh
            # A dear method, or a last run beside idle cores, goes far slower than that.
            seconds_left = max([at_mean_pace, *self._seconds_left.values()])
            parts.append(f"{self._bound} {tqdm.format_interval(seconds_left)} left")
        parts += [f"{label}: {activity}" for label, activity in self._activities.items()]
        if not self._bar.disable:
            self._bar.n = done
            self._bar.set_description_str(", ".join(parts))
        elif now - self._last_line >= SECONDS_BETWEEN_LINES:
            self._last_line = now
            self.say(", ".join(parts))
