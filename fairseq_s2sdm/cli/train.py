"""Train a model with distribution matching, as compare does for its first seed.

Several folders give one model for all their directions.
Flags after -- go to fairseq-train. Run the same command again to resume.
"""

import argparse
import contextlib
from pathlib import Path

from fairseq_s2sdm.cli.options import add_training_arguments, log_to_standard_error, text_options
from fairseq_s2sdm.recipe.effort import LEAST_EFFORT, MOST_EFFORT
from fairseq_s2sdm.training.datasets import open_dataset
from fairseq_s2sdm.training.flags import parse_flags
from fairseq_s2sdm.training.several import as_one_folder
from fairseq_s2sdm.training.train import train_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="MODEL", help="the model folder to write")
    add("--both-directions", action="store_true", help="one model that translates either way")
    add(
        "--effort",
        type=_effort,
        default=1,
        metavar="N",
        help="about N times the default's arithmetic, spent on width, updates and an ensemble",
    )
    add_training_arguments(parser, several=True)


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    request = args.data, text_options(args), parse_flags(args.fairseq_flags), args.out, args.start
    with as_one_folder(*request, both_ways=args.both_directions) as (path, options, given):
        dataset = open_dataset(path, options, args.metric, given)
        print(train_model(dataset, args.out, given, args.start, args.effort))
    print(f"Model: {args.out}")


def _effort(text: str) -> float:
    with contextlib.suppress(ValueError):
        if LEAST_EFFORT <= (effort := float(text)) <= MOST_EFFORT:
            return effort
    raise argparse.ArgumentTypeError(f"{text} is not a number from {LEAST_EFFORT} to {MOST_EFFORT}")
