"""The job of `s2sdm train`: one run, exported as a model folder."""

import contextlib
import logging
import shutil
from pathlib import Path

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.experiments.account import account_of
from fairseq_s2sdm.experiments.back_translation import back_translate
from fairseq_s2sdm.experiments.datasets.base import Dataset
from fairseq_s2sdm.experiments.flags import Flags
from fairseq_s2sdm.experiments.plan import plan_training
from fairseq_s2sdm.experiments.run import Run
from fairseq_s2sdm.experiments.scheduler import finish_runs, job_environments
from fairseq_s2sdm.experiments.score import read_run
from fairseq_s2sdm.files import require_vacant

logger = logging.getLogger(__name__)


def train_model(dataset: Dataset, out: Path, given: Flags, start: Path | None = None) -> str:
    """Returns an account of the model. Until it is written, the run lives in OUT.training."""
    require_vacant(out)
    run = plan_training(dataset, out, given, start)
    back_translate(run)
    bound = "at most " * ("--patience" in given)
    logger.info(f"Training for {bound}{run.planned_updates:,} updates. The log is {run.log_file}")
    (environment,) = job_environments(1, 1, cpu="--cpu" in given)
    del environment["CUDA_VISIBLE_DEVICES"]  # --distributed-world-size may ask for several
    finish_runs([run], [environment])
    if run.failure:
        raise UserError(f"training failed, so {out} was not written: {run.failure}")

    finished = read_run(run)
    # Not inside the model folder, which is made to be shared: the log has paths and sentences.
    log = out.resolve().with_name(f"{out.resolve().name}.train.log")
    account = f"{account_of(finished)}\nLog: {log}"
    run.dataset.export(finished.checkpoint, finished.choice.length_penalty, out)
    _clear_away(run, log)
    with contextlib.suppress(OSError):  # it still holds a run with other settings
        run.folder.parent.rmdir()
    return account


def _clear_away(run: Run, log: Path) -> None:
    if run.reverse:
        _clear_away(run.reverse, log)
    with log.open("ab") as kept:
        kept.write(run.log_file.read_bytes())
    shutil.rmtree(run.folder)
