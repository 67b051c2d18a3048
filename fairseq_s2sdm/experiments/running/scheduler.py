"""Does the unfinished runs, several at once. One that fails does not stop the others."""

import queue
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

from fairseq_s2sdm.experiments.running.execution import Execution
from fairseq_s2sdm.experiments.running.processes import Supervisor
from fairseq_s2sdm.experiments.running.progress import Progress
from fairseq_s2sdm.experiments.runs import Run


def finish_runs(runs: Sequence[Run], environments: Sequence[Mapping[str, str]]) -> None:
    """As many runs go on at once as there are `environments`."""
    free: queue.SimpleQueue[Mapping[str, str]] = queue.SimpleQueue()
    for environment in environments:
        free.put(environment)

    def finish(run: Run) -> None:
        environment = free.get()
        try:
            Execution(run, supervisor, environment, progress.update).finish()
        finally:
            free.put(environment)
        progress.ended(run, f"FAILED: {run.failure}" if run.failure else "finished")

    may_stop_early = any("--patience" in run.flags for run in runs)
    with (
        closing(Supervisor()) as supervisor,
        closing(Progress(runs, may_stop_early=may_stop_early)) as progress,
        ThreadPoolExecutor(len(environments)) as pool,
    ):
        try:
            for future in as_completed([pool.submit(finish, run) for run in runs]):
                future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            supervisor.stop()
