"""A run's learning curves, from the JSON records that `fairseq-train` logs as it goes."""

import json
import math
import re
import time
from collections.abc import Callable
from pathlib import Path

from fairseq_s2sdm.files import read_json, write_json
from fairseq_s2sdm.training.datasets.base import HEADINGS, Measure

LOG_LINE = re.compile(
    r"\d{4}-\d\d-\d\d [\d:]+ \| (?P<level>INFO|WARNING) \| (?P<logger>\S+) \| (?P<message>.*)"
)
STREAMS = {"train_inner": "train", "valid": "valid"}  # fairseq's loggers, and our names
KEYS = (
    "loss",
    "nll_loss",
    *HEADINGS,
    "source_edit_rate",
    "target_edit_rate",
    "ess",
    "strength",
    "mle_only",
)
WARNING_LOGGERS = ("s2sdm.", "fairseq_s2sdm.", "fairseq.tasks.fairseq_task")  # it skips long pairs

Record = dict[str, float]
Curves = dict[str, list[Record]]


class History:
    """Each record has `updates`, `seconds` and `cpu_seconds`.

    `seconds` stands still during start-up and validation, and `cpu_seconds` counts everything.
    fairseq's own `train_wall` is rounded to whole seconds in each record, so it cannot be summed.
    """

    def __init__(
        self, path: Path, resumed_at: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.path, self.clock, self.updates = path, clock, resumed_at
        earlier = read_json(path) if path.exists() else {"train": [], "valid": []}
        # What came after the last checkpoint was lost, and is about to be trained again.
        self.records: Curves = {
            stream: [record for record in records if record["updates"] <= resumed_at]
            for stream, records in earlier.items()
        }
        kept = self.records["train"] + self.records["valid"]
        self.seconds, self.cpu_seconds = (
            max((record[key] for record in kept), default=0.0) for key in ("seconds", "cpu_seconds")
        )
        self._earlier_cpu_seconds = self.cpu_seconds
        self._since, self._started = clock(), False

    def latest(self, measure: Measure) -> str:
        scores = [record[measure.key] for record in self.records["valid"] if measure.key in record]
        return f"{measure.name} {scores[-1]:.1f}" if scores else "training"

    def observe(self, line: str, cpu_seconds: Callable[[], float]) -> None:
        now, parts = self.clock(), LOG_LINE.match(line)
        if not (parts and parts["logger"] in STREAMS and parts["message"].startswith("{")):
            if not self._started and parts and parts["logger"] == "fairseq_cli.train":
                self._since = now  # this logger is the last to speak before the first update
            return
        stream, logged = STREAMS[parts["logger"]], json.loads(parts["message"])
        if stream == "train":
            self.seconds += now - (self._since)
        self._since, self._started = now, True
        self.cpu_seconds = max(self.cpu_seconds, self._earlier_cpu_seconds + cpu_seconds())

        values = {key.removeprefix("valid_"): value for key, value in logged.items()}
        self.updates = int(float(values["num_updates"] or 0))
        record = {
            "updates": self.updates,
            "seconds": round(self.seconds, 2),
            "cpu_seconds": round(self.cpu_seconds, 2),
        }
        for key in KEYS:
            if (value := values.get(key)) is not None and math.isfinite(float(value)):
                record[key] = float(value)
        self.records[stream].append(record)
        write_json(self.path, self.records)


def in_warm_up(curves: Curves, update: int, *, matching: bool) -> bool:
    """Whether a method's own loss had yet to begin.

    A record covers the updates since the one before it. It has `strength` if any of them matched,
    and a rival's `mle_only` is the share of their pairs that no reward or critic judged.
    """
    later = [record for record in curves["train"] if record["updates"] >= update]
    return any(
        "strength" not in record if matching else record.get("mle_only") == 1
        for record in later[:1] or curves["train"][-1:]
    )


def warning_in(line: str) -> str | None:
    parts = LOG_LINE.match(line)
    if parts and parts["level"] == "WARNING" and parts["logger"].startswith(WARNING_LOGGERS):
        return parts["message"]
    return None
