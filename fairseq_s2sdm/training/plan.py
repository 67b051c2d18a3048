"""Turns a request into its run, and refuses early what could not work."""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from fairseq import options, utils
from fairseq.criterions import CRITERION_REGISTRY

from fairseq_s2sdm.plugin.base import TrainingCriterion
from fairseq_s2sdm.training.back_translation import ReverseRun
from fairseq_s2sdm.training.datasets import as_trained
from fairseq_s2sdm.training.datasets.base import Dataset
from fairseq_s2sdm.training.fine_tuning import Start, open_start, warn_of_forgotten_parent
from fairseq_s2sdm.training.flags import Flags, as_words, flags_in, without
from fairseq_s2sdm.training.idle import Idleness
from fairseq_s2sdm.training.members import spend
from fairseq_s2sdm.training.methods import BASELINE, METHODS
from fairseq_s2sdm.training.run import Run
from fairseq_s2sdm.training.run_folders import RunFolders
from fairseq_s2sdm.training.shared_flags import SharedFlags, share_flags
from s2sdm.errors import UserError

FINETUNE = "--finetune-from-model"
# All that a reverse run takes of the user's flags. The rest were chosen for another model.
FOR_REVERSE_TOO = ("--cpu", "--fp16", "--bf16", "--amp", "--cpu-bfloat16", "--cpu-fp32")
FOR_PARENT_TOO = flags_in("--lora-rank --optimizer --lr --max-tokens --batch-size --update-freq")
FOR_MATCHING_TOO = ("--dm-grid-slices", "--dm-source-samples")  # they bound its memory


def plan_training(
    dataset: Dataset, out: Path, given: Flags, start: Path | None = None, effort: float = 1
) -> list[Run]:
    """A run for each member of the model, on successive seeds.

    By default there is one: that which a comparison would make of `dm` and seed 1.
    """
    if checkpoint := given.get(FINETUNE):
        if start:
            raise UserError(f"give --from or {FINETUNE}, not both")
        if "--arch" in given:
            dataset.starting_checkpoint(Path(checkpoint))
        else:  # today's default model need not have the checkpoint's shape
            start, given = Path(checkpoint), without(given, [FINETUNE])
    dataset = as_trained(dataset, given)
    begun = checked_start(dataset, out, given, start)
    own = {"--criterion": given.get("--criterion", METHODS["dm"].flags["--criterion"])}
    runs, tested = runs_of(out), dataset.can_score_test()

    shared = share_flags(dataset, given, begun)
    spent, count = spend(effort, shared, given, begun)
    shared = share_flags(dataset, spent | given, begun) if spent else shared
    flags = shared.for_method(own) | {"--seed": "1"} | given
    seed = check_with_fairseq(flags, dataset, "this run").seed
    idleness = Idleness.under(shared)
    for flag in given:
        idleness.refuse(flag, [flags])
    reverse = plan_reverse(shared, reverse_method(flags), runs)
    members, folders = [], RunFolders(runs)
    for number in range(count):
        own = flags | {"--seed": str(seed + number)}
        own |= {FINETUNE: str(begun.members[number])} if begun and number else {}
        run = Run(
            "training", {}, seed + number, dataset, own, shared.updates, runs, tested, reverse
        )
        members.append(folders.place(run, f"one_of_{count}" if count > 1 else "train"))
    return [replace(each, reverse=members[0].reverse) for each in members]


def runs_of(out: Path) -> Path:
    """Where a model's runs live until it is written."""
    return out.resolve().with_name(f"{out.resolve().name}.training")


def reverse_method(main: Flags) -> Flags:
    """Matching, if the `main` run matches with no preset, which would name a rival."""
    matching = METHODS["dm"].flags
    if main["--criterion"] != matching["--criterion"] or "--dm-preset" in main:
        return METHODS[BASELINE].flags
    return matching | {flag: main[flag] for flag in FOR_MATCHING_TOO if flag in main}


def plan_reverse(served: SharedFlags, method: Flags, runs: Path) -> Run | None:
    """For no more updates than the runs that it serves, which share it over all their seeds.

    A pretrained parent serves both directions. A model of ours knows only its own.
    """
    if (dataset := served.dataset.reverse()) is None:
        return None
    given: Flags = {flag: None for flag in FOR_REVERSE_TOO if flag in served.flags}
    start = None
    if parent := served.flags.get("--parent-model"):
        given |= {flag: served.flags[flag] for flag in FOR_PARENT_TOO if flag in served.flags}
        if given.get("--lora-rank") == "0":  # no user may give that
            del given["--lora-rank"]
        start = open_start(Path(parent), dataset, given)
    updates = min(share_flags(dataset, given, start).updates, served.updates)
    shared = share_flags(dataset, given | {"--max-update": str(updates)}, start)
    flags = shared.for_method(method) | {"--seed": "1"}
    return ReverseRun("back-translation", {}, 1, dataset, flags, updates, runs, tested=False)


def checked_start(dataset: Dataset, out: Path, given: Flags, start: Path | None) -> Start | None:
    dataset.check(out)
    _import_user_dir(given)  # it may define the architecture
    if not start and "--arch" not in given:
        warn_of_forgotten_parent(dataset)
    return open_start(start, dataset, given) if start else None


def check_with_fairseq(flags: Flags, dataset: Dataset, owner: str) -> argparse.Namespace:
    """Parses the flags as `fairseq-train` would."""

    def fail(message: str) -> NoReturn:
        # The list of choices runs to hundreds of names.
        message = re.sub(r" \(choose from .{300,}", "", message)
        raise UserError(f"fairseq-train refuses the flags of {owner}: {message}")

    parser = options.get_training_parser()
    parser.error = fail
    try:
        parsed = options.parse_args_and_arch(parser, ["DATA", *as_words(flags)])
    except (NameError, SyntaxError) as error:  # fairseq reads some values as Python
        value = error.text if isinstance(error, SyntaxError) else error.name
        fail(f"{value!r} is not a number, True, False or a list")
    task = dataset.build_task(parsed.arch)
    if issubclass(CRITERION_REGISTRY[parsed.criterion], TrainingCriterion):
        task.build_criterion(parsed)  # our criteria check their settings as they are built
    return parsed


def _import_user_dir(flags: Flags) -> None:
    try:
        utils.import_user_module(argparse.Namespace(user_dir=flags.get("--user-dir")))
    except FileNotFoundError:
        raise UserError(f"--user-dir {flags['--user-dir']}: there is no such folder") from None
