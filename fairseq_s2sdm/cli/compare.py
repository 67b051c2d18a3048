"""Train several methods on the same data, and report which is ahead.

Flags after -- go to every fairseq-train. Run the same command again to resume.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from fairseq_s2sdm.cli.options import (
    add_training_arguments,
    log_to_standard_error,
    positive_integer,
    text_options,
)
from fairseq_s2sdm.comparing.compare import REPORT_FILE, collect, do_runs, list_runs
from fairseq_s2sdm.comparing.method_file import read_method_file
from fairseq_s2sdm.comparing.plan import plan_comparison
from fairseq_s2sdm.comparing.results import printed_summary, stored_results
from fairseq_s2sdm.training.datasets import open_dataset
from fairseq_s2sdm.training.flags import parse_flags
from fairseq_s2sdm.training.methods import METHODS, select_methods
from fairseq_s2sdm.training.run import Run
from s2sdm.errors import UserError

MOST_MINUTES = 1_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="DIR", help="for the runs and the report")
    add(
        "--methods",
        default="mle,dm",
        metavar="A,B",
        help=f"of {', '.join(METHODS)}; mle always runs (default: %(default)s)",
    )
    add("--config", type=Path, metavar="FILE", help="YAML that adds variants and grids of settings")
    add("--seeds", type=positive_integer, default=3, metavar="K", help="default: %(default)s")
    equal_time = parser.add_mutually_exclusive_group()
    equal_time.add_argument(
        "--cpu-minutes",
        type=minutes,
        metavar="N",
        help="give each run the updates that take this long (default: the same updates for all)",
    )
    equal_time.add_argument(
        "--time-of", metavar="METHOD", help="give the others the time that this one takes"
    )
    add(
        "--jobs",
        type=positive_integer,
        metavar="N",
        help="runs at once (default: one a GPU, or one a core)",
    )
    step = parser.add_argument_group("job arrays").add_mutually_exclusive_group()
    step.add_argument("--list", action="store_true", help="print the runs and their state")
    step.add_argument("--run", type=positive_integer, metavar="INDEX", help="do one, from 1")
    step.add_argument("--collect", action="store_true", help="report on the finished runs")
    add_training_arguments(parser)


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    stored_results(args.out)  # refuses a file that is not ours to replace
    defined = read_method_file(args.config) if args.config else []
    given = parse_flags(args.fairseq_flags)
    plan = plan_comparison(
        open_dataset(args.data, text_options(args), args.metric, given),
        args.out,
        select_methods(args.methods.split(","), defined),
        seeds=args.seeds,
        given=given,
        start=args.start,
        cpu_minutes=args.cpu_minutes,
        time_of=args.time_of,
        jobs=args.jobs,
    )
    if args.list:
        print(list_runs(plan))
    elif args.run:
        if args.run > len(plan.runs):
            raise UserError(f"--run {args.run}: the runs are numbered 1 to {len(plan.runs)}")
        do_runs(plan, chosen := [plan.runs[args.run - 1]], jobs=1)
        _raise_failures(chosen)
    else:
        if not args.collect:
            do_runs(plan, plan.runs, args.jobs)
        print(printed_summary(collect(plan)))
        print(f"\nReport: {args.out / REPORT_FILE}", flush=True)
        _raise_failures(plan.runs)


def minutes(text: str) -> float:
    if not 0 < (count := float(text)) <= MOST_MINUTES:
        raise argparse.ArgumentTypeError(f"{text} is not above 0 and at most {MOST_MINUTES:,}")
    return count


def _raise_failures(runs: Sequence[Run]) -> None:
    if failed := [f"\n  {run.label}: {run.failure}" for run in runs if run.status == "failed"]:
        raise UserError(f"{len(failed)} of {len(runs)} runs failed:{''.join(failed)}")
