"""The flags that a run gets unless its user says otherwise: a small model that suits a CPU."""

from dataclasses import dataclass

import torch

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.captioning.task import TASK_NAME
from fairseq_s2sdm.experiments.any_data import Data
from fairseq_s2sdm.experiments.flags import Flags, flags_in, refuse, whole_number, without
from fairseq_s2sdm.experiments.planning import budget
from fairseq_s2sdm.text import recipe
from fairseq_s2sdm.text.folder import DataFolder

TRAINING = flags_in(
    "--user-dir fairseq_s2sdm --task s2sdm_translation --lr-scheduler polynomial_decay"
    " --num-workers 0 --distributed-world-size 1"
    " --best-checkpoint-metric bleu --maximize-best-checkpoint-metric"
    " --skip-invalid-size-inputs-valid-test --no-epoch-checkpoints --keep-interval-updates 1"
    " --log-format json"
)
CAPTION_MODEL = flags_in("--arch att2in2_small")
CAPTIONING = flags_in(
    f"--task {TASK_NAME} --lr 0.002 --max-tokens 800 --best-checkpoint-metric cider"
    " --label-smoothing 0.1 --optimizer adam --adam-betas (0.9,0.98) --clip-norm 1"
)
NEVER = 1_000_000_000
LOG_RECORDS = 50

RESERVED = {
    "--save-dir": "each run has its own folder under --out",
    "--log-format": "progress is read from the JSON log",
    **dict.fromkeys(
        ["--restore-file", "--continue-once", "--reset-optimizer", "--reset-dataloader"],
        "a run resumes from its own last checkpoint",
    ),
    **dict.fromkeys(
        ["--no-save", "--no-last-checkpoints", "--no-save-optimizer-state", "--checkpoint-suffix"],
        "resuming and decoding need checkpoint_last.pt and checkpoint_best.pt",
    ),
    **dict.fromkeys(
        ["--disable-validation", "--valid-subset"], "the `valid` split chooses the checkpoint"
    ),
    **dict.fromkeys(
        ["--source-lang", "--target-lang", "--train-subset", "--dataset-impl"],
        "the data folder decides it",
    ),
}


@dataclass(frozen=True)
class Recipe:
    flags: Flags
    updates: int  # planned; an estimate where the budget is in epochs
    updates_per_epoch: int


def make_recipe(data: Data, given: Flags, start: Flags | None = None) -> Recipe:
    """Our defaults under the user's flags. `start` holds the flags of a checkpoint to fine-tune."""
    refuse(given, RESERVED, "after --")
    if isinstance(data, CaptionFolder):
        flags = TRAINING | CAPTIONING | (start or CAPTION_MODEL)
    else:
        gpu = torch.cuda.is_available() and "--cpu" not in given
        flags = TRAINING | flags_in(recipe.training_flags(data, gpu=gpu)) | _validation(data)
        flags |= start or _model(data, given, gpu)
    flags = without(flags, _displaced(given)) | given

    per_epoch = budget.updates_per_epoch(data, flags)
    epochs, updates = whole_number(flags, "--max-epoch"), whole_number(flags, "--max-update")
    if epochs:
        updates = min(epochs * per_epoch, updates or NEVER)
    updates = updates or budget.default_updates(data, per_epoch, fine_tuning=start is not None)
    interval = whole_number(flags, "--validate-interval-updates")
    interval = interval or budget.validation_interval(updates)
    schedule = {
        "--max-update": updates,
        "--total-num-update": updates,
        "--warmup-updates": recipe.warmup_updates(updates),
        "--validate-interval-updates": interval,
        "--save-interval-updates": interval,
        # fairseq validates after the last update of a budget, but not after its last epoch.
        "--validate-interval": epochs or NEVER,
        "--save-interval": whole_number(flags, "--validate-interval") or epochs or NEVER,
        "--log-interval": min(max(1, updates // LOG_RECORDS), 100),
    }
    scheduled: Flags = {name: str(value) for name, value in schedule.items()}
    return Recipe(flags | without(scheduled, _displaced(given)) | given, updates, per_epoch)


def _model(data: DataFolder, given: Flags, gpu: bool) -> Flags:
    if "--arch" in given:
        return {"--lr": str(recipe.CAUTIOUS_LR)}
    return flags_in(recipe.model_flags(data, gpu=gpu))


def _validation(data: DataFolder) -> Flags:
    """Greedy BLEU on whole words, under the stock task too if the user asks for that one."""
    flags: Flags = {
        "--source-lang": data.source_lang,
        "--target-lang": data.target_lang,
        "--eval-bleu": None,
        "--eval-bleu-args": '{"beam":1,"max_len_a":2,"max_len_b":10}',
    }
    if subwords := data.target_pipeline.settings.subwords:
        flags["--eval-bleu-remove-bpe"] = "subword_nmt" if subwords == "bpe" else subwords
    return flags


def _displaced(given: Flags) -> list[str]:
    """Our flags that would clash with a choice of the user's."""
    scheduler = given.get("--lr-scheduler", "polynomial_decay")
    clashes = [
        (given.get("--optimizer", "adam") != "adam", ["--adam-betas", "--lr"]),
        (scheduler != "polynomial_decay", ["--total-num-update"]),
        (scheduler not in ("polynomial_decay", "inverse_sqrt"), ["--warmup-updates"]),
        ("--batch-size" in given, ["--max-tokens"]),
        ("--max-epoch" in given, ["--max-update"]),
        (
            "--validate-interval" in given,
            ["--validate-interval-updates", "--save-interval-updates"],
        ),
        (
            given.get("--best-checkpoint-metric", "bleu") not in ("bleu", "cider"),
            ["--maximize-best-checkpoint-metric"],
        ),
    ]
    return [name for clash, names in clashes if clash for name in names]
