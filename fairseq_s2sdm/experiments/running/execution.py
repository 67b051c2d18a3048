"""Does what is left of one run: training, then translating."""

import re
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.experiments.data_view import needs_view, write_view
from fairseq_s2sdm.experiments.files import write_json, write_lines, write_text
from fairseq_s2sdm.experiments.running import resuming
from fairseq_s2sdm.experiments.running.history import History
from fairseq_s2sdm.experiments.running.processes import Supervisor
from fairseq_s2sdm.experiments.runs import FORMAT_VERSION, Run
from fairseq_s2sdm.text.folder import DataFolder

HYPOTHESIS = re.compile(r"H-(\d+)\t[^\t]*\t(.*)")
LOG_LINE = re.compile(r"\d{4}-\d\d-\d\d [\d:]+ \| (INFO|WARNING) \|")
EXCEPTION = re.compile(r"[\w.]*(Error|Exception)\b")
LINES_KEPT = 40


class RunFailedError(Exception):
    """The message is the cause."""


@dataclass
class Execution:
    run: Run
    supervisor: Supervisor
    environment: Mapping[str, str]
    on_progress: Callable[[Run, int, str], None]  # updates so far, and what is going on

    def finish(self) -> None:
        """Leaves the run finished, or failed with its cause."""
        run = self.run
        run.folder.mkdir(parents=True, exist_ok=True)
        with self.supervisor.lock(
            run.folder / "lock", lambda: self.on_progress(run, 0, "held by another process")
        ) as lock:
            run.failure_file.unlink(missing_ok=True)
            write_lines(run.folder / "commands.sh", run.commands())
            try:
                if not run.summary_file.exists():
                    self._train(lock)
                for split in run.splits_left:
                    self.on_progress(run, run.planned_updates, "translating")
                    self._translate(split, lock)
            except (RunFailedError, UserError, OSError) as error:
                write_text(run.failure_file, f"{error}\n")

    def _train(self, lock: int) -> None:
        run, last = self.run, self.run.last_checkpoint
        if run.data_view and needs_view(run.data):
            write_view(run.data, run.data_view)
        resuming.repair_checkpoints(run.checkpoints)
        history = History(run.history_file, resumed_at=resuming.updates_in(last))

        def observe(line: str) -> None:
            history.observe(line)
            self.on_progress(run, history.updates, history.latest_score)

        # Resumed at the end of its budget, fairseq would make one update more.
        if history.updates < float(run.flags.get("--max-update") or "inf"):
            self.on_progress(run, history.updates, "starting")
            self._call(run.train_command(), "train.log", lock, observe)
        if not run.best_checkpoint.exists():
            raise RunFailedError("training ended before any validation, so it chose no checkpoint")
        resuming.remove_spare_checkpoints(run.checkpoints)
        summary = {
            "format_version": FORMAT_VERSION,
            "updates": resuming.updates_in(last),
            "chosen_update": resuming.updates_in(run.best_checkpoint),
            "train_seconds": round(history.seconds, 2),
        }
        write_json(run.summary_file, summary)

    def _translate(self, split: str, lock: int) -> None:
        """fairseq prints in order of length, and skips a pair that is too long for the model."""
        self._call(self.run.generate_command(split), "generate.log", lock, lambda line: None)
        translations = [""] * self.run.data.size(split)
        output = self.run.folder / f"generate-{split}.txt"
        for line in output.read_text(encoding="utf-8").split("\n"):
            if match := HYPOTHESIS.fullmatch(line):
                translations[int(match[1])] = match[2]
        if isinstance(self.run.data, DataFolder):
            translations = list(map(self.run.data.target_pipeline.decode, translations))
        write_lines(self.run.translations_file(split), translations)

    def _call(
        self, command: list[str], log_name: str, lock: int, observe: Callable[[str], None]
    ) -> None:
        tail: deque[str] = deque(maxlen=LINES_KEPT)
        with (self.run.folder / log_name).open("a", encoding="utf-8", buffering=1) as log:

            def on_line(line: str) -> None:
                log.write(line)
                tail.append(line.rstrip())
                observe(line)

            environment = {**self.environment, "LOGLEVEL": "INFO", "PYTHONIOENCODING": "utf-8"}
            if not self.supervisor.run(
                command, environment=environment, lock=lock, on_line=on_line
            ):
                raise RunFailedError(f"{cause_in(tail)} (see {log.name})")


def cause_in(last_lines: Sequence[str]) -> str:
    """The exception that ended a traceback, or else the last words that are not routine log."""
    lines = [line for line in last_lines if line.strip() and not LOG_LINE.match(line)]
    exceptions = [line for line in lines if EXCEPTION.match(line)]
    return (exceptions or lines or ["it ended without a message"])[-1][:500]
