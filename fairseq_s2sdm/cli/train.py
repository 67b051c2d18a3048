"""Train a model with distribution matching, as compare does for its first seed.

Flags after -- go to fairseq-train. Run the same command again to resume.
"""

import argparse
from pathlib import Path

from fairseq_s2sdm.cli.options import add_training_arguments, log_to_standard_error, text_options
from fairseq_s2sdm.experiments.datasets import open_dataset
from fairseq_s2sdm.experiments.flags import parse_flags
from fairseq_s2sdm.experiments.train import train_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="MODEL", help="the model folder to write")
    add_training_arguments(parser)


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    dataset = open_dataset(args.data, text_options(args), args.metric)
    print(train_model(dataset, args.out, parse_flags(args.fairseq_flags), args.start))
    print(f"Model: {args.out}")
