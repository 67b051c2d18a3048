"""One run: its folder, its exact commands, and doing what is left of them."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
import zipfile
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fairseq_s2sdm.files import file_lines, read_text, write_json, write_lines, write_text
from fairseq_s2sdm.training import decoding
from fairseq_s2sdm.training.datasets.base import Dataset
from fairseq_s2sdm.training.decoding import BEST, LAST, Choice, updates_in
from fairseq_s2sdm.training.flags import Flags, as_words
from fairseq_s2sdm.training.history import LOG_LINE, History, warning_in
from fairseq_s2sdm.training.processes import Supervisor
from s2sdm.errors import UserError

FORMAT_VERSION = 2  # of a run's folder
SHARED_WITH_DECODING = ("--user-dir", "--cpu", "--fp16", "--max-target-positions")
WITH_PLUGIN = "fairseq_s2sdm.training.with_plugin"
# A file in the working folder must not stand in for a module, as `python -m` would let it.
PROCESS_SETTINGS = {"LOGLEVEL": "INFO", "PYTHONIOENCODING": "utf-8", "PYTHONSAFEPATH": "1"}
EXCEPTION = re.compile(r"[\w.]*(Error|Exception)\b")
LINES_KEPT = 40


@dataclass(frozen=True)
class Run:
    method: str
    settings: Flags  # its point on the method's grid
    seed: int
    dataset: Dataset
    flags: Flags
    planned_updates: int
    folder: Path
    tested: bool = True
    reverse: "Run | None" = None  # whose translations are the sources of monolingual targets

    @property
    def label(self) -> str:
        return " ".join([self.method, *as_words(self.settings), f"(seed {self.seed})"])

    @property
    def checkpoints(self) -> Path:
        return self.folder / decoding.CHECKPOINTS

    @property
    def log_file(self) -> Path:
        return self.folder / "train.log"

    @property
    def history_file(self) -> Path:
        return self.folder / "history.json"

    @property
    def summary_file(self) -> Path:
        """Written once training has ended."""
        return self.folder / "trained.json"

    @property
    def translations_file(self) -> Path:
        return decoding.translations_file(self.folder, "test")

    @property
    def failure_file(self) -> Path:
        return self.folder / "failure.txt"

    @property
    def failure(self) -> str | None:
        return read_text(self.failure_file).strip() if self.failure_file.exists() else None

    @property
    def choice(self) -> Choice | None:
        return Choice.load(self.folder)

    @property
    def is_finished(self) -> bool:
        return bool(self.choice) and (self.translations_file.exists() or not self.tested)

    @property
    def status(self) -> str:
        if self.is_finished:
            return "finished"
        if self.failure_file.exists():
            return "failed"
        return "started" if self.folder.exists() else "waiting"

    def translations(self) -> list[str]:
        lines, size = list(file_lines(self.translations_file)), self.dataset.folder.size("test")
        if len(lines) != size:
            raise UserError(
                f"{self.translations_file} has {len(lines):,} lines of {size:,}: "
                "delete it and rerun"
            )
        return lines

    def train_command(self) -> list[str]:
        flags = self.flags | {"--save-dir": str(self.checkpoints)}
        if self.reverse:
            flags["--synthetic-sources-path"] = str(self.reverse.translations_file)
        data = self.dataset.training_path(self.folder)
        return [*self._program("fairseq-train"), str(data), *as_words(flags)]

    def decoding_command(self) -> list[str]:
        return [sys.executable, "-m", decoding.__name__, str(self.folder)]

    def decoding_flags(self) -> Flags:
        shared = {name: self.flags[name] for name in SHARED_WITH_DECODING if name in self.flags}
        return shared | self.dataset.decoding_flags() | {"--num-workers": "0"}

    def commands(self) -> list[str]:
        """The last repeats the decoding of the test set."""
        commands = [self.train_command(), self.decoding_command()]
        if self.tested and (choice := self.choice):
            checkpoint, flags = self.checkpoints / choice.checkpoint, self.decoding_flags()
            if words := self.dataset.test_command(checkpoint, choice.as_search, flags):
                commands.append([*self._program(words[0]), *words[1:]])
        return [shlex.join(command) for command in commands]

    def _program(self, name: str) -> list[str]:
        if self.flags["--user-dir"] != "fairseq_s2sdm" and name.startswith("fairseq-"):
            return [sys.executable, "-m", WITH_PLUGIN, name.removeprefix("fairseq-")]
        # The command of our own environment, which need not be on the PATH.
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
        return [shutil.which(name, path=path) or name]


class Undecoded(Run):
    """A run that is finished once it has trained."""

    @property
    def is_finished(self) -> bool:
        return self.summary_file.exists()


class Watcher(Protocol):
    def update(self, run: Run, updates: int, activity: str) -> None: ...

    def warn(self, run: Run, message: str) -> None: ...


class RunFailedError(Exception):
    """The message is the cause."""


@dataclass
class Execution:
    run: Run
    supervisor: Supervisor
    environment: Mapping[str, str]
    watcher: Watcher

    def finish(self) -> None:
        """Leaves the run finished, or failed with its cause."""
        run = self.run
        run.folder.mkdir(parents=True, exist_ok=True)
        with self.supervisor.lock(
            run.folder / "lock", lambda: self.watcher.update(run, 0, "held by another process")
        ) as lock:
            run.failure_file.unlink(missing_ok=True)
            write_lines(run.folder / "commands.sh", run.commands())
            try:
                if not run.summary_file.exists():
                    self._train(lock)
                if run.status != "finished":
                    self._decode(lock)
            except (RunFailedError, UserError, OSError) as error:
                write_text(run.failure_file, f"{error}\n")

    def _train(self, lock: int) -> None:
        run, last = self.run, self.run.checkpoints / LAST
        run.dataset.prepare_training(run.folder)
        _replace_if_damaged(last)
        history = History(run.history_file, resumed_at=updates_in(last) if last.exists() else 0)

        def observe(line: str, cpu_seconds: Callable[[], float]) -> None:
            history.observe(line, cpu_seconds)
            if warning := warning_in(line):
                self.watcher.warn(run, warning)
            self.watcher.update(run, history.updates, history.latest(run.dataset.measure))

        # Resumed at the end of its budget, fairseq would make one update more.
        if history.updates < float(run.flags.get("--max-update") or "inf"):
            self.watcher.update(run, history.updates, "starting")
            self._call(run.train_command(), run.log_file, lock, observe)
        if not (run.checkpoints / BEST).exists():
            raise RunFailedError("training ended before any validation, so it chose no checkpoint")
        warnings = map(warning_in, file_lines(run.log_file, any_size=True))
        summary = {
            "format_version": FORMAT_VERSION,
            "updates": updates_in(last),
            "train_seconds": round(history.seconds, 2),
            "cpu_seconds": round(history.cpu_seconds, 2),
            "warnings": list(dict.fromkeys(filter(None, warnings))),
        }
        write_json(run.summary_file, summary)

    def _decode(self, lock: int) -> None:
        run = self.run
        self.watcher.update(run, run.planned_updates, "translating")
        decoding.write_job(run.folder, run.dataset, run.decoding_flags(), tested=run.tested)
        self._call(run.decoding_command(), run.folder / "generate.log", lock, lambda *_: None)
        write_lines(run.folder / "commands.sh", run.commands())

    def _call(
        self,
        command: list[str],
        log_file: Path,
        lock: int,
        observe: Callable[[str, Callable[[], float]], None],
    ) -> None:
        tail: deque[str] = deque(maxlen=LINES_KEPT)
        with log_file.open("a", encoding="utf-8", buffering=1) as log:

            def on_line(line: str, cpu_seconds: Callable[[], float]) -> None:
                log.write(line)
                tail.append(line.rstrip())
                observe(line, cpu_seconds)

            environment = {**self.environment, **PROCESS_SETTINGS}
            if not self.supervisor.run(
                command, environment=environment, lock=lock, on_line=on_line
            ):
                raise RunFailedError(f"{_cause_in(tail)} (see {log.name})")


def _replace_if_damaged(last: Path) -> None:
    """By the newest whole checkpoint. A kill cannot cut the file, but a failing machine can."""
    if last.exists() and not zipfile.is_zipfile(last):
        last.unlink()
        if whole := list(filter(zipfile.is_zipfile, last.parent.glob("checkpoint*.pt"))):
            shutil.copyfile(max(whole, key=lambda file: file.stat().st_mtime_ns), last)


def _cause_in(last_lines: Sequence[str]) -> str:
    """The exception that ended a traceback, or else the last words that are not routine log."""
    lines = [line for line in last_lines if line.strip() and not LOG_LINE.match(line)]
    exceptions = [line for line in lines if EXCEPTION.match(line)]
    return (exceptions or lines or ["it ended without a message"])[-1][:500]
