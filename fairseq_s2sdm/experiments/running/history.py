"""A run's learning curves, taken from `fairseq-train`'s log as it is written."""

import json
import math
import re
import time
from collections.abc import Callable
from pathlib import Path

from fairseq_s2sdm.experiments.files import read_json, write_json

RECORD = re.compile(r"\| INFO \| (train_inner|valid) \| (\{.*\})$")
KEYS = ("loss", "nll_loss", "bleu", "cider", "source_edit_rate", "target_edit_rate", "ess")

Record = dict[str, float]


class History:
    """Records with `updates` and `seconds`. The clock stands during start-up and validation.

    fairseq's own `train_wall` is rounded to whole seconds in each record, so it cannot be summed.
    """

    def __init__(
        self, path: Path, resumed_at: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.path, self.clock = path, clock
        earlier = read_json(path) if path.exists() else {"train": [], "valid": []}
        # What came after the last checkpoint was lost, and is about to be trained again.
        self.records: dict[str, list[Record]] = {
            stream: [record for record in records if record["updates"] <= resumed_at]
            for stream, records in earlier.items()
        }
        kept = self.records["train"] + self.records["valid"]
        self.seconds = max((record["seconds"] for record in kept), default=0.0)
        self.updates = resumed_at
        self._running_since: float | None = None
        self._warming_up = False

    @property
    def latest_score(self) -> str:
        for record in reversed(self.records["valid"]):
            for name in ("BLEU", "CIDEr"):
                if name.lower() in record:
                    return f"{name} {record[name.lower()]:.1f}"
        return "training"

    def observe(self, line: str) -> None:
        now = self.clock()
        if self._running_since is not None:
            self.seconds += now - self._running_since
            self._running_since = now
        if "| begin validation on" in line:
            self._running_since = None
        elif "| Start iterating over samples" in line:
            self._running_since = now
        elif "| the augmenters warm up for" in line:
            self._warming_up = True
        elif "| matching begins after" in line:
            self._warming_up = False
        elif match := RECORD.search(line):
            self._running_since = now
            self._add("valid" if match[1] == "valid" else "train", json.loads(match[2]))

    def _add(self, stream: str, logged: dict[str, str | None]) -> None:
        values = {key.removeprefix("valid_"): value for key, value in logged.items()}
        self.updates = int(float(values["num_updates"] or 0))
        record = {"updates": self.updates, "seconds": round(self.seconds, 2)}
        for key in KEYS:
            if (value := values.get(key)) is not None and math.isfinite(float(value)):
                record[key] = float(value)
        if stream == "valid" and self._warming_up:
            record["warm_up"] = True
        self.records[stream].append(record)
        write_json(self.path, self.records)
