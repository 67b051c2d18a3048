"""Turns a comparison into its runs, and refuses early what would not be fair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fairseq_s2sdm.comparing.pace import Pilot, paces_of, pilot_flags, updates_in
from fairseq_s2sdm.training.datasets import as_trained
from fairseq_s2sdm.training.datasets.base import Dataset
from fairseq_s2sdm.training.flags import OFF, Flags, flags_in, refuse, without
from fairseq_s2sdm.training.idle import Idleness, without_repeats
from fairseq_s2sdm.training.methods import Method
from fairseq_s2sdm.training.plan import (
    FINETUNE,
    check_with_fairseq,
    checked_start,
    plan_reverse,
    reverse_method,
)
from fairseq_s2sdm.training.run import Run
from fairseq_s2sdm.training.run_folders import Kind, RunFolders
from fairseq_s2sdm.training.shared_flags import RESERVED, SharedFlags, check_all_used, share_flags
from s2sdm.errors import UserError

MAX_RUNS = 2_000
SET_BY_COMPARE = {
    "--criterion": "use --methods",
    "--seed": "use --seeds",
    FINETUNE: "use --from",
    "--distributed-world-size": "each run has one device. --update-freq makes batches larger",
    **dict.fromkeys(
        ["--patience", "--stop-time-hours", "--stop-min-lr"],
        "methods would stop after different numbers of updates. Use --max-update or --cpu-minutes",
    ),
}
SET_BY_THE_TIME = dict.fromkeys(["--max-update", "--max-epoch"], "the time sets the budget")
SAME_FOR_ALL = dict.fromkeys(
    flags_in(
        "--max-update --max-epoch --max-tokens --batch-size --update-freq --task --user-dir --cpu"
        " --best-checkpoint-metric --maximize-best-checkpoint-metric --eval-bleu-args"
        " --eval-cider-beam --validate-interval --validate-interval-updates"
        " --validate-after-updates --save-interval --save-interval-updates --keep-interval-updates"
    ),
    "every method gets the same data, updates and choice of checkpoint. Put it after --",
)

Point = tuple[Method, Flags]  # on that method's grid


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
    cpu_minutes: float | None = None,
    time_of: str | None = None,
    jobs: int | None = None,
) -> Plan:
    """Time is held at `cpu_minutes`, or at what the method `time_of` takes for the usual budget.

    For either, it first runs any pilots that it lacks, `jobs` at a time.
    """
    if (count := seeds * sum(len(method.grid) for method in methods)) > MAX_RUNS:
        raise UserError(f"this comparison has {count:,} runs, and the limit is {MAX_RUNS:,}")
    refuse(given, SET_BY_COMPARE, "after --")
    if cpu_minutes:
        refuse(given, SET_BY_THE_TIME, "with --cpu-minutes")
    if time_of and time_of not in (names := [method.name for method in methods]):
        raise UserError(f"--time-of {time_of}: the methods are {', '.join(names)}")
    if time_of:
        refuse(given, {"--max-epoch": "use --max-update"}, "with --time-of")
    check_all_used(given, methods)
    dataset = as_trained(dataset, given)
    begun = checked_start(dataset, out, given, start)
    dataset.folder.all_references("test")
    root, shared = out.resolve() / "runs", share_flags(dataset, given, begun)
    for method in methods:
        _check_method(method, shared)
    idleness = Idleness.under(shared)
    whole = [shared.for_method(each.flags | point) for each in methods for point in each.grid]
    for flag in given:
        idleness.refuse(flag, whole)
    distinct = [without_repeats(method, shared, idleness) for method in methods]
    points = [(method, settings) for method in distinct for settings in method.grid]
    folders, reverses = RunFolders(root), dict[str, Run | None]()

    def run_of(kind: type[Kind], point: Point, seed: int, budget: SharedFlags) -> Kind:
        method, settings = point
        flags = budget.for_method(method.flags | settings) | {"--seed": str(seed)}
        flags = without(flags, idleness.of(flags))
        if (key := str(own := reverse_method(flags))) not in reverses:
            reverses[key] = plan_reverse(shared, own, root)
        job = dataset, flags, budget.updates, root
        run = kind(method.name, settings, seed, *job, reverse=reverses[key])
        return folders.place(run, "pilot_" * (kind is Pilot) + method.name)

    budgets = [shared] * len(points)
    if cpu_minutes or time_of:
        brief = share_flags(dataset, given | pilot_flags(), begun)
        paces = paces_of([run_of(Pilot, point, 1, brief) for point in points], jobs)
        owners = [method.name for method, _ in points]
        seconds = shared.updates * paces[owners.index(time_of)] if time_of else 0
        for place, pace in enumerate(paces):
            if owners[place] != time_of:
                updates = updates_in(60 * cpu_minutes if cpu_minutes else seconds, pace)
                budgets[place] = share_flags(dataset, given | {"--max-update": str(updates)}, begun)
    # Seed by seed, so that a comparison cut short has something of every method.
    runs = [
        run_of(Run, point, seed, budget)
        for seed in range(1, seeds + 1)
        for point, budget in zip(points, budgets, strict=True)
    ]
    planned = [
        replace(
            each, grid=[run.settings for run in runs if (run.method, run.seed) == (each.name, 1)]
        )
        for each in methods
    ]
    return Plan(dataset, out, planned, runs, start)


def _check_method(method: Method, shared: SharedFlags) -> None:
    unseen = {pair for settings in method.grid for pair in settings.items()}
    for index, settings in enumerate(method.grid):
        refuse(settings, RESERVED | SET_BY_COMPARE | SAME_FOR_ALL, f"for {method.name} alone")
        # Parsing is slow, and a large grid only repeats its values.
        if index == 0 or unseen & set(settings.items()):
            flags = shared.for_method(method.flags | settings)
            parsed = check_with_fairseq(flags, shared.dataset, method.name)
            for flag, value in settings.items():
                if value == OFF and getattr(parsed, flag[2:].replace("-", "_"), None):
                    raise UserError(f"{method.name}: false cannot turn off {flag}, on by default")
            unseen -= set(settings.items())
