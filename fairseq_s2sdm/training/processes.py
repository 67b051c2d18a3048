"""Child processes that end with their parent, and the lock that keeps two off one folder."""

import fcntl
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

GUARD = Path(__file__).with_name("guard.py")
LOCK_POLL_SECONDS = 0.5


class StoppedError(Exception):
    """The supervisor was stopped, so the work in hand has neither finished nor failed."""


class Supervisor:
    def __init__(self) -> None:
        self._lifeline, self._our_end = os.pipe()
        self._stopped = threading.Event()
        self._environment = dict(os.environ)

    def stop(self) -> None:
        """Kills every child. The system does the same if this process dies."""
        if not self._stopped.is_set():
            self._stopped.set()
            os.close(self._our_end)

    def close(self) -> None:
        self.stop()
        os.close(self._lifeline)

    @contextmanager
    def lock(self, path: Path, on_wait: Callable[[], None]) -> Iterator[int]:
        with path.open("a") as file:
            while True:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    on_wait()
                    if self._stopped.wait(LOCK_POLL_SECONDS):
                        raise StoppedError from None
            yield file.fileno()

    def run(
        self,
        command: Sequence[str],
        *,
        environment: Mapping[str, str],
        lock: int,
        on_line: Callable[[str, Callable[[], float]], None],
    ) -> bool:
        """True if the command succeeded.

        `on_line` gets each line of its output, and a function that gives its CPU seconds so far.
        """
        with subprocess.Popen(
            [sys.executable, "-I", "-S", str(GUARD), *command],
            stdin=self._lifeline,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[lock],
            start_new_session=True,
            env={**self._environment, **environment},
            encoding="utf-8",
            errors="replace",
        ) as process:
            assert process.stdout is not None
            try:
                for line in process.stdout:
                    on_line(line, lambda: _cpu_seconds(process.pid))
            except BaseException:
                os.killpg(process.pid, signal.SIGKILL)
                raise
        if self._stopped.is_set():
            raise StoppedError
        return process.returncode == 0


def _cpu_seconds(pid: int) -> float:
    """Of a process and its descendants. Those that have ended count in their parents."""
    seconds = 0.0
    with suppress(psutil.Error):  # one of them may end as we look
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            times = process.cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
    return seconds
