"""The job of `s2sdm train`: one run of distribution matching, exported as a model folder."""

import contextlib
import logging
import shutil
from pathlib import Path

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.experiments.any_data import Data
from fairseq_s2sdm.experiments.files import read_json, read_lines
from fairseq_s2sdm.experiments.flags import Flags
from fairseq_s2sdm.experiments.planning.data_check import check_data
from fairseq_s2sdm.experiments.planning.flag_check import check_with_fairseq
from fairseq_s2sdm.experiments.planning.method_flags import with_warmup_that_fits
from fairseq_s2sdm.experiments.planning.methods import METHODS
from fairseq_s2sdm.experiments.planning.recipe import make_recipe
from fairseq_s2sdm.experiments.planning.run_names import RunNamer
from fairseq_s2sdm.experiments.running.devices import job_environments
from fairseq_s2sdm.experiments.running.scheduler import finish_runs
from fairseq_s2sdm.experiments.runs import Run
from fairseq_s2sdm.experiments.scoring.cautions import chosen_before_matching
from fairseq_s2sdm.experiments.scoring.measures import HEADINGS, measure_for
from fairseq_s2sdm.files import atomic_folder, require_vacant
from fairseq_s2sdm.inference.checkpoint_file import copy_weights
from fairseq_s2sdm.inference.checkpoints import export_model
from fairseq_s2sdm.text.folder import DataFolder

logger = logging.getLogger(__name__)

PATIENCE = 5
BUDGETS_AT_MOST = 4  # a cap, in budgets of a comparison, in case validation creeps up for ever


def train_model(data: Data, out: Path, given: Flags) -> str:
    """Returns an account of the model. Until it is written, the run lives in OUT.training."""
    require_vacant(out)
    run = plan_run(data, out, given)
    logger.info(
        f"Training for at most {run.planned_updates:,} updates, until validation stops improving."
        f" The log is {run.folder / 'train.log'}"
    )
    environment = job_environments(1, 1, cpu="--cpu" in given)[0]
    del environment["CUDA_VISIBLE_DEVICES"]  # --distributed-world-size may ask for several
    finish_runs([run], [environment])
    if run.failure:
        raise UserError(f"training failed, so {out} was not written: {run.failure}")
    account = _account(run, data)
    if isinstance(data, DataFolder):
        export_model(run.best_checkpoint, data, out)
    else:
        with atomic_folder(out) as folder:
            copy_weights(run.best_checkpoint, folder)
    shutil.rmtree(run.folder)
    with contextlib.suppress(OSError):  # it still holds a run with other settings
        run.folder.parent.rmdir()
    return account


def plan_run(data: Data, out: Path, given: Flags) -> Run:
    check_data(data, out)
    # The end is not known in advance, so the learning rate cannot fall to zero there.
    recipe = make_recipe(data, {"--lr-scheduler": "inverse_sqrt"} | given)
    flags = METHODS["dm"].flags | {"--seed": "1", "--patience": str(PATIENCE)} | recipe.flags
    flags, updates = with_warmup_that_fits(flags, recipe), recipe.updates
    if not {"--max-update", "--max-epoch"} & set(given):
        updates *= BUDGETS_AT_MOST
        flags["--max-update"] = str(updates)
    seed = check_with_fairseq(flags, data, "this run").seed
    name = RunNamer(data).name("train", flags)
    folder = out.resolve().with_name(f"{out.resolve().name}.training") / name
    splits = ("test",) if _can_score_test(data) else ()
    return Run("training", {}, seed, data, flags, updates, splits, folder)


def _can_score_test(data: Data) -> bool:
    if "test" not in data.splits:
        return False
    try:
        data.all_references("test")
    except UserError as error:
        if not isinstance(data, DataFolder) or "test" in data.options.references:
            raise
        logger.warning(f"The test set will not be scored: {error}")
        return False
    return True


def _account(run: Run, data: Data) -> str:
    summary, history = read_json(run.summary_file), read_json(run.history_file)
    chosen = f"Kept the checkpoint of update {summary['chosen_update']:,} of {summary['updates']:,}"
    measure = measure_for(data)
    for record in history["valid"]:
        if record["updates"] == summary["chosen_update"] and measure.key in record:
            chosen += f", with a validation {measure.name} of {record[measure.key]:.2f}"
    lines = [f"{chosen}."]
    if chosen_before_matching(run.flags, history, summary["chosen_update"]):
        lines.append(
            "That is from before matching began, so the model is one of maximum likelihood."
        )
    if run.splits:
        translations = read_lines(run.translations_file("test"))
        scores = measure.all_scores(translations, data.all_references("test"))
        signatures = {key: f" ({text})" for key, text in measure.signatures().items()}
        for key in filter(scores.__contains__, HEADINGS):
            lines.append(f"Test {HEADINGS[key]} {scores[key]:.2f}{signatures.get(key, '')}")
    return "\n".join(lines)
