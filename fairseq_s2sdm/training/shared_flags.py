"""The flags that a run gets: the data's defaults, one schedule, the user's, then its method's."""

import math
import re
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from fairseq.data import data_utils

from fairseq_s2sdm.plugin.matching_flags import settings_in_force
from fairseq_s2sdm.recipe.values import SAMPLING_INTERVAL
from fairseq_s2sdm.speed.updates import tight_order
from fairseq_s2sdm.training.datasets.base import HEADINGS, Dataset
from fairseq_s2sdm.training.fine_tuning import Start
from fairseq_s2sdm.training.flags import OFF, Flags, flags_in, refuse, whole_number, without
from fairseq_s2sdm.training.methods import Method
from s2sdm.errors import UserError
from s2sdm.protocols import SIDES
from s2sdm.sides import pretrains
from s2sdm.stages import default_warmup

EVERY_RUN = flags_in(
    "--user-dir fairseq_s2sdm --lr-scheduler polynomial_decay --num-workers 0"
    " --distributed-world-size 1 --maximize-best-checkpoint-metric"
    " --skip-invalid-size-inputs-valid-test --no-epoch-checkpoints --log-format json"
)
BATCHES_IN_AN_UPDATE = ("--update-freq", "--distributed-world-size")  # their product
NEVER = 1_000_000_000
VALIDATIONS, LOG_RECORDS = 10, 50  # in a run

RESERVED = {
    "--save-dir": "each run has its own folder under --out",
    "--synthetic-sources-path": "a run of the opposite direction writes them",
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
# fairseq refuses these flags under any other criterion.
CRITERION_OF_PREFIX = {
    "dm": "distribution_matching",
    "bso": "beam_search_optimisation",
    **{name.replace("_", "-"): name for name in ("self_critical", "softmax_q", "actor_critic")},
    **{name: name for name in ("raml", "reinforce", "rdrop", "simcut")},
}
LONGEST_WARMUP_SHARE = 0.25


@dataclass(frozen=True)
class SharedFlags:
    """What all methods share."""

    dataset: Dataset
    flags: Flags
    updates: int  # planned; an estimate where the budget is in epochs
    updates_per_epoch: int

    def for_method(self, own: Flags) -> Flags:
        """`own` holds what defines the method, so it wins."""
        wanted = (None, own["--criterion"])
        shared = {name: value for name, value in self.flags.items() if _criterion(name) in wanted}
        switched_off = [name for name, value in own.items() if value == OFF]
        flags = without(shared | own | self._shares_of_updates(own), switched_off)
        return flags | without(self._for_matching(flags), flags)

    def _shares_of_updates(self, own: Flags) -> Flags:
        """Turns a percentage into updates, unless the user has given a number."""
        return {
            name: self.flags.get(name, str(max(1, self.updates * int(value[:-1]) // 100)))
            for name, value in own.items()
            if value and re.fullmatch(r"[0-9]+%", value)
        }

    def _for_matching(self, flags: Flags) -> Flags:
        """The recipe's sampling interval, and a warm-up that leaves most of the run to matching."""
        if flags["--criterion"] != "distribution_matching":
            return {}
        given = Namespace(**{flag[2:].replace("-", "_"): value for flag, value in flags.items()})
        settings, own = settings_in_force(given, images=self.dataset.images), Flags()
        is_default = not self.dataset.images and "--dm-preset" not in flags
        if is_default and str(settings["dm_source_samples"]) != "1":
            own["--dm-sampling-interval"] = str(SAMPLING_INTERVAL)
        warms_up = any(pretrains(side, settings[f"dm_{side}_augmenter"]) for side in SIDES)
        longest = int(self.updates * LONGEST_WARMUP_SHARE)
        if warms_up and default_warmup(self.updates_per_epoch) > longest:
            own["--dm-augmenter-warmup"] = str(longest)
        return own


def share_flags(dataset: Dataset, given: Flags, start: Start | None = None) -> SharedFlags:
    refuse(given, RESERVED, "after --")
    defaults = EVERY_RUN | dataset.default_flags(given, start.flags if start else None)
    if (defaults | given)["--best-checkpoint-metric"] not in HEADINGS:  # a loss
        del defaults["--maximize-best-checkpoint-metric"]
    flags = without(defaults, _displaced(given)) | given

    per_epoch = updates_per_epoch(dataset, flags)
    epochs, updates = whole_number(flags, "--max-epoch"), whole_number(flags, "--max-update")
    if epochs:
        updates = min(epochs * per_epoch, updates or NEVER)
    if not updates:
        updates = dataset.default_updates(per_epoch)
        updates = max(1, dataset.fine_tuning_updates(updates, start.updates) if start else updates)
    interval = whole_number(flags, "--validate-interval-updates")
    interval = interval or math.ceil(updates / VALIDATIONS)
    schedule = {
        "--max-update": updates,
        "--total-num-update": updates,
        "--warmup-updates": dataset.warmup_updates(updates),
        "--validate-interval-updates": interval,
        "--save-interval-updates": interval,
        "--keep-interval-updates": 1,
        # fairseq validates after the last update of a budget, but not after its last epoch.
        "--validate-interval": epochs or NEVER,
        "--save-interval": whole_number(flags, "--validate-interval") or epochs or NEVER,
        "--log-interval": _log_interval(updates, interval),
    }
    scheduled: Flags = {name: str(value) for name, value in schedule.items()}
    flags |= without(scheduled, [*_displaced(given), *flags])
    return SharedFlags(dataset, flags, updates, per_epoch)


def updates_per_epoch(dataset: Dataset, flags: Flags) -> int:
    """Close to fairseq's own count, which depends on how it shuffles pairs of equal length."""
    source, target = dataset.training_lengths()
    max_tokens = whole_number(flags, "--max-tokens")
    order = tight_order(source, target)
    batches = data_utils.batch_by_size(
        order,
        num_tokens_fn=None,
        num_tokens_vec=np.maximum(source, target).clip(1, max_tokens)[order],
        max_tokens=max_tokens,
        max_sentences=whole_number(flags, "--batch-size"),
        required_batch_size_multiple=whole_number(flags, "--required-batch-size-multiple") or 8,
    )
    at_once = (whole_number(flags, name) or 1 for name in BATCHES_IN_AN_UPDATE)
    return math.ceil(len(batches) / math.prod(at_once))


def _log_interval(updates: int, between_validations: int) -> int:
    """A record of training then comes just before each validation, which the clock leaves out."""
    longest = min(max(1, updates // LOG_RECORDS), 100)
    return max(n for n in range(1, longest + 1) if between_validations % n == 0)


def _displaced(given: Flags) -> list[str]:
    """Our flags that would clash with a choice of the user's."""
    scheduler = given.get("--lr-scheduler", "polynomial_decay")
    clashes = [
        (
            given.get("--optimizer", "adam") not in ("adam", "muon"),
            ["--adam-betas", "--adam-eps", "--lr", "--weight-decay"],
        ),
        (scheduler != "polynomial_decay", ["--total-num-update"]),
        (scheduler not in ("polynomial_decay", "inverse_sqrt"), ["--warmup-updates"]),
        ("--batch-size" in given, ["--max-tokens"]),
        ("--batch-size" in given or "--max-tokens" in given, ["--max-tokens-valid"]),
        ("--max-epoch" in given, ["--max-update"]),
        (
            "--validate-interval" in given,
            ["--validate-interval-updates", "--save-interval-updates"],
        ),
    ]
    return [name for clash, names in clashes if clash for name in names]


def check_all_used(given: Flags, methods: Sequence[Method]) -> None:
    criteria = {None, *(method.flags["--criterion"] for method in methods)}
    for name in given:
        if _criterion(name) not in criteria:
            raise UserError(f"{name} is a flag of {_criterion(name)}, which no chosen method uses")


def _criterion(flag: str) -> str | None:
    owners = (name for start, name in CRITERION_OF_PREFIX.items() if flag.startswith(f"--{start}-"))
    return next(owners, None)
