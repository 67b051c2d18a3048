"""Equal time in `compare`: a brief pilot of each method shows how many of its updates fit.

A schedule must know its length beforehand, so a run cannot simply stop when its time is up. The
pilots are kept like other runs, so a comparison that is resumed plans the same budgets.
"""

import logging
from collections.abc import Sequence

from fairseq_s2sdm.files import read_json
from fairseq_s2sdm.training.back_translation import back_translate
from fairseq_s2sdm.training.flags import Flags
from fairseq_s2sdm.training.run import Undecoded
from fairseq_s2sdm.training.scheduler import finish_runs, job_environments
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

PILOT_UPDATES = 200
WARMING_SHARE = 0.3  # of a pilot, in which kernels are compiled and a method may still be MLE


class Pilot(Undecoded):
    @property
    def label(self) -> str:
        return f"the pilot of {super().label}"

    def seconds_an_update(self) -> float:
        records = read_json(self.history_file)["train"]
        first, last = records[int(WARMING_SHARE * len(records))], records[-1]
        return (last["cpu_seconds"] - first["cpu_seconds"]) / (last["updates"] - first["updates"])


def pilot_flags() -> Flags:
    """It validates only at its end."""
    return dict.fromkeys(["--max-update", "--validate-interval-updates"], str(PILOT_UPDATES))


def paces_of(pilots: Sequence[Pilot], jobs: int | None) -> list[float]:
    """In CPU seconds an update. It first runs those that have not run."""
    if left := [pilot for pilot in pilots if not pilot.is_finished]:
        for pilot in left:
            back_translate(pilot)
        logger.info(f"First timing {PILOT_UPDATES} updates of each method")
        finish_runs(left, job_environments(len(left), jobs, cpu="--cpu" in left[0].flags))
    for pilot in left:
        if pilot.failure:
            raise UserError(f"{pilot.label} failed: {pilot.failure}")
    return [pilot.seconds_an_update() for pilot in pilots]


def updates_in(seconds: float, pace: float) -> int:
    """To two figures."""
    return max(1, int(float(f"{seconds / pace:.2g}")))
