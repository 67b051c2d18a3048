"""Turns a request into its runs, and refuses early what could not work."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from fairseq import options, utils
from fairseq.criterions import CRITERION_REGISTRY

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.experiments.back_translation import ReverseRun
from fairseq_s2sdm.experiments.datasets import as_trained
from fairseq_s2sdm.experiments.datasets.base import Dataset
from fairseq_s2sdm.experiments.fine_tuning import Start, open_start, warn_of_forgotten_parent
from fairseq_s2sdm.experiments.flags import OFF, Flags, as_words, flags_in, refuse, without
from fairseq_s2sdm.experiments.idle import Idleness, without_repeats
from fairseq_s2sdm.experiments.methods import BASELINE, METHODS, Method
from fairseq_s2sdm.experiments.recipe import RESERVED, Recipe, check_all_used, make_recipe
from fairseq_s2sdm.experiments.run import Run
from fairseq_s2sdm.experiments.run_folders import RunFolders
from fairseq_s2sdm.plugin.base import TrainingCriterion

MAX_RUNS = 2_000
FINETUNE = "--finetune-from-model"
# All that a reverse run takes of the user's flags. The rest were chosen for another model.
FOR_REVERSE_TOO = ("--cpu", "--fp16", "--bf16", "--amp", "--cpu-bfloat16", "--cpu-fp32")
FOR_PARENT_TOO = flags_in("--lora-rank --optimizer --lr --max-tokens --batch-size --update-freq")
FOR_MATCHING_TOO = ("--dm-grid-slices", "--dm-source-samples")  # they bound its memory

SET_BY_COMPARE = {
    "--criterion": "use --methods",
    "--seed": "use --seeds",
    FINETUNE: "use --from",
    "--distributed-world-size": "each run has one device. --update-freq makes batches larger",
    **dict.fromkeys(
        ["--patience", "--stop-time-hours", "--stop-min-lr"],
        "methods would stop after different numbers of updates. Use --max-update",
    ),
}
SAME_FOR_ALL = dict.fromkeys(
    flags_in(
        "--max-update --max-epoch --max-tokens --batch-size --update-freq --task --user-dir --cpu"
        " --best-checkpoint-metric --maximize-best-checkpoint-metric --eval-bleu-args"
        " --eval-cider-beam --validate-interval --validate-interval-updates"
        " --validate-after-updates --save-interval --save-interval-updates --keep-interval-updates"
    ),
    "every method gets the same data, updates and choice of checkpoint. Put it after --",
)


@dataclass(frozen=True)
class Plan:
    dataset: Dataset
    out: Path
    methods: Sequence[Method]
    runs: Sequence[Run]
    start: Path | None


def plan_comparison(
    dataset: Dataset,
    out: Path,
    methods: Sequence[Method],
    *,
    seeds: int,
    given: Flags,
    start: Path | None = None,
) -> Plan:
    if (count := seeds * sum(len(method.grid) for method in methods)) > MAX_RUNS:
        raise UserError(f"this comparison has {count:,} runs, and the limit is {MAX_RUNS:,}")
    refuse(given, SET_BY_COMPARE, "after --")
    check_all_used(given, methods)
    dataset = as_trained(dataset, given)
    begun = _checked_start(dataset, out, given, start)
    dataset.folder.all_references("test")
    folders = RunFolders(root := out.resolve() / "runs")
    recipe, runs = make_recipe(dataset, given, begun), []
    for method in methods:
        _check_method(method, recipe)
    idleness = Idleness.under(recipe)
    whole = [recipe.for_method(each.flags | point) for each in methods for point in each.grid]
    for flag in given:
        idleness.refuse(flag, whole)
    distinct = [without_repeats(method, recipe, idleness) for method in methods]
    reverses: dict[str, Run | None] = {}
    # Seed by seed, so that a comparison cut short has something of every method.
    for seed in range(1, seeds + 1):
        for method in distinct:
            for settings in method.grid:
                flags = recipe.for_method(method.flags | settings) | {"--seed": str(seed)}
                flags = without(flags, idleness.of(flags))
                if (key := str(own := _reverse_method(flags))) not in reverses:
                    reverses[key] = _plan_reverse(recipe, own, root)
                job = dataset, flags, recipe.updates, root
                run = Run(method.name, settings, seed, *job, reverse=reverses[key])
                runs.append(folders.place(run, method.name))
    planned = [
        replace(
            each, grid=[run.settings for run in runs if (run.method, run.seed) == (each.name, 1)]
        )
        for each in methods
    ]
    return Plan(dataset, out, planned, runs, start)


def plan_training(dataset: Dataset, out: Path, given: Flags, start: Path | None = None) -> Run:
    """The run that a comparison would make of `dm` and seed 1, unless `given` names others."""
    if checkpoint := given.get(FINETUNE):
        if start:
            raise UserError(f"give --from or {FINETUNE}, not both")
        if "--arch" in given:
            dataset.starting_checkpoint(Path(checkpoint))
        else:  # today's default model need not have the checkpoint's shape
            start, given = Path(checkpoint), without(given, [FINETUNE])
    dataset = as_trained(dataset, given)
    begun = _checked_start(dataset, out, given, start)
    own = {"--criterion": given.get("--criterion", METHODS["dm"].flags["--criterion"])}
    runs, tested = (
        out.resolve().with_name(f"{out.resolve().name}.training"),
        dataset.can_score_test(),
    )

    recipe = make_recipe(dataset, given, begun)
    flags = recipe.for_method(own) | {"--seed": "1"} | given
    seed = check_with_fairseq(flags, dataset, "this run").seed
    idleness = Idleness.under(recipe)
    for flag in given:
        idleness.refuse(flag, [flags])
    reverse = _plan_reverse(recipe, _reverse_method(flags), runs)
    run = Run("training", {}, seed, dataset, flags, recipe.updates, runs, tested, reverse)
    return RunFolders(runs).place(run, "train")


def _reverse_method(main: Flags) -> Flags:
    """Matching, if the `main` run matches with no preset, which would name a rival."""
    matching = METHODS["dm"].flags
    if main["--criterion"] != matching["--criterion"] or "--dm-preset" in main:
        return METHODS[BASELINE].flags
    return matching | {flag: main[flag] for flag in FOR_MATCHING_TOO if flag in main}


def _plan_reverse(served: Recipe, method: Flags, runs: Path) -> Run | None:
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
    updates = min(make_recipe(dataset, given, start).updates, served.updates)
    recipe = make_recipe(dataset, given | {"--max-update": str(updates)}, start)
    flags = recipe.for_method(method) | {"--seed": "1"}
    return ReverseRun("back-translation", {}, 1, dataset, flags, updates, runs, tested=False)


def _checked_start(dataset: Dataset, out: Path, given: Flags, start: Path | None) -> Start | None:
    dataset.check(out)
    _import_user_dir(given)  # it may define the architecture
    if not start and "--arch" not in given:
        warn_of_forgotten_parent(dataset)
    return open_start(start, dataset, given) if start else None


def _check_method(method: Method, recipe: Recipe) -> None:
    unseen = {pair for settings in method.grid for pair in settings.items()}
    for index, settings in enumerate(method.grid):
        refuse(settings, RESERVED | SET_BY_COMPARE | SAME_FOR_ALL, f"for {method.name} alone")
        # Parsing is slow, and a large grid only repeats its values.
        if index == 0 or unseen & set(settings.items()):
            flags = recipe.for_method(method.flags | settings)
            parsed = check_with_fairseq(flags, recipe.dataset, method.name)
            for flag, value in settings.items():
                if value == OFF and getattr(parsed, flag[2:].replace("-", "_"), None):
                    raise UserError(f"{method.name}: false cannot turn off {flag}, on by default")
            unseen -= set(settings.items())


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
