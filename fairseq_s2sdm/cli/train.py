"""Train a model with distribution matching, as compare does for its first seed.

Flags after -- go to fairseq-train. Run the same command again to resume.
"""

import argparse
from pathlib import Path

from fairseq_s2sdm.cli.options import add_training_arguments, log_to_standard_error, text_options
from fairseq_s2sdm.training.datasets import open_dataset
from fairseq_s2sdm.training.flags import parse_flags, refuse
from fairseq_s2sdm.training.train import train_model
from fairseq_s2sdm.translating.language_tags import MULTILINGUAL_TASKS

BOTH = "--both-directions"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="MODEL", help="the model folder to write")
    add(BOTH, action="store_true", help="one model that translates either way")
    add_training_arguments(parser)


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    given = parse_flags(args.fairseq_flags)
    if args.both_directions:
        refuse(given, dict.fromkeys(["--task", "--lang-pairs"], "it chooses that"), f"with {BOTH}")
        given["--task"] = MULTILINGUAL_TASKS[0]
    dataset = open_dataset(args.data, text_options(args), args.metric, given)
    print(train_model(dataset, args.out, given, args.start))
    print(f"Model: {args.out}")
