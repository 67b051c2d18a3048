"""Turns a request for a comparison into its runs, and refuses early what could not work."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.experiments.any_data import Data
from fairseq_s2sdm.experiments.flags import OFF, Flags, flags_in, refuse
from fairseq_s2sdm.experiments.planning.architecture import fine_tuning_flags
from fairseq_s2sdm.experiments.planning.data_check import check_data
from fairseq_s2sdm.experiments.planning.flag_check import check_with_fairseq, import_user_dir
from fairseq_s2sdm.experiments.planning.method_flags import check_all_used, flags_of
from fairseq_s2sdm.experiments.planning.methods import Method
from fairseq_s2sdm.experiments.planning.recipe import RESERVED, Recipe, make_recipe
from fairseq_s2sdm.experiments.planning.run_names import RunNamer
from fairseq_s2sdm.experiments.runs import Run

MAX_RUNS = 2_000

SET_BY_COMPARE = {
    "--criterion": "use --methods",
    "--seed": "use --seeds",
    "--finetune-from-model": "use --from",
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
        " --validate-after-updates --save-interval --save-interval-updates"
    ),
    "every method gets the same data, updates and choice of checkpoint. Put it after --",
)


@dataclass(frozen=True)
class Plan:
    data: Data
    out: Path
    methods: Sequence[Method]
    runs: Sequence[Run]
    start: Path | None


def plan_comparison(
    data: Data,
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
    check_data(data, out)
    recipe = make_recipe(data, given, _starting_flags(start, data, given) if start else None)
    data.all_references("test")
    if any(len(method.grid) > 1 for method in methods):
        data.all_references("valid")
    for method in methods:
        _check_method(method, recipe, data)

    namer, runs = RunNamer(data), []
    # Seed by seed, so that a comparison cut short has something of every method.
    for seed in range(1, seeds + 1):
        for method in methods:
            splits = ("valid", "test") if len(method.grid) > 1 else ("test",)
            for settings in method.grid:
                flags = flags_of(recipe, method.flags | settings) | {"--seed": str(seed)}
                folder = out.resolve() / "runs" / namer.name(method.name, flags)
                runs.append(
                    Run(method.name, settings, seed, data, flags, recipe.updates, splits, folder)
                )
    return Plan(data, out, methods, runs, start)


def _starting_flags(checkpoint: Path, data: Data, given: Flags) -> Flags:
    import_user_dir(given)
    flags = fine_tuning_flags(checkpoint, data)
    if given.get("--arch", flags["--arch"]) != flags["--arch"]:
        raise UserError(
            f"--arch {given['--arch']} clashes with --from, whose model is a {flags['--arch']}"
        )
    return flags


def _check_method(method: Method, recipe: Recipe, data: Data) -> None:
    unseen = {pair for settings in method.grid for pair in settings.items()}
    for index, settings in enumerate(method.grid):
        refuse(settings, RESERVED | SET_BY_COMPARE | SAME_FOR_ALL, f"for {method.name} alone")
        # Parsing is slow, and a large grid only repeats its values.
        if index == 0 or unseen & set(settings.items()):
            flags = flags_of(recipe, method.flags | settings)
            parsed = check_with_fairseq(flags, data, method.name)
            for flag, value in settings.items():
                if value == OFF and getattr(parsed, flag[2:].replace("-", "_"), None):
                    raise UserError(f"{method.name}: false cannot turn off {flag}, on by default")
            unseen -= set(settings.items())
