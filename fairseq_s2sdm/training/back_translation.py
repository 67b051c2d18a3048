"""The run that comes first where there is text in the target language alone.

It trains the opposite direction, and in place of decoding a test set proposes sources:

    python -m fairseq_s2sdm.training.back_translation RUN_FOLDER
"""

import logging
import sys
from itertools import chain
from pathlib import Path
from typing import cast

import torch

from fairseq_s2sdm.files import read_json, write_lines
from fairseq_s2sdm.training.datasets.text import TextDataset
from fairseq_s2sdm.training.decoding import BEST, CHECKPOINTS, JOB_FILE
from fairseq_s2sdm.training.run import Run
from fairseq_s2sdm.training.scheduler import finish_runs, job_environments
from fairseq_s2sdm.translating.checkpoints import Checkpoint
from fairseq_s2sdm.translating.proposals import propose_sources
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

MODULE = "fairseq_s2sdm.training.back_translation"
SOURCES_FILE = "sources.tsv"


class ReverseRun(Run):
    @property
    def translations_file(self) -> Path:
        return self.folder / SOURCES_FILE

    @property
    def is_finished(self) -> bool:
        return self.translations_file.exists()

    def decoding_command(self) -> list[str]:
        return [sys.executable, "-m", MODULE, str(self.folder)]


def back_translate(run: Run) -> None:
    """Finishes the reverse run that `run` needs, if any."""
    if (reverse := run.reverse) is None or reverse.is_finished:
        return
    directions = cast(TextDataset, reverse.dataset).folders
    names = " and ".join(f"{data.source_lang} to {data.target_lang}" for data in directions)
    sources = " and ".join(dict.fromkeys(data.source_lang for data in directions))
    logger.info(
        f"First training {names} for {reverse.planned_updates:,} updates, to "
        f"back-translate the text in {sources}. The log is {reverse.log_file}"
    )
    finish_runs([reverse], job_environments(1, 1, cpu="--cpu" in reverse.flags))
    if reverse.failure:
        raise UserError(f"back-translation failed: {reverse.failure}")
    measure = reverse.dataset.measure
    score = max(record[measure.key] for record in read_json(reverse.history_file)["valid"])
    caution = ", which is so low that its sources may not help" * (score < measure.useless)
    logger.info(f"That model has a validation {measure.name} of {score:.2f}{caution}")


def write_sources(folder: Path) -> None:
    job = read_json(folder / JOB_FILE)
    gpu = torch.cuda.is_available() and "--cpu" not in job["flags"]
    model = Checkpoint.open(folder / CHECKPOINTS / BEST, job["data"])
    device = torch.device("cuda" if gpu else "cpu")
    lines = (propose_sources(each, device) for each in model.in_each_direction())
    write_lines(folder / SOURCES_FILE, chain.from_iterable(lines))
    for spare in (folder / CHECKPOINTS).glob("checkpoint_*_*.pt"):
        spare.unlink()


if __name__ == "__main__":
    write_sources(Path(sys.argv[1]))
