"""Train a model with distribution matching, until validation stops improving.

Flags after -- go to fairseq-train. Run the same command again to resume.
"""

import argparse
from pathlib import Path

from fairseq_s2sdm.cli.options import add_text_arguments, log_to_standard_error, text_options
from fairseq_s2sdm.experiments.any_data import open_data
from fairseq_s2sdm.experiments.flags import parse_flags
from fairseq_s2sdm.experiments.single import train_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="a folder of s2sdm prepare or fairseq-preprocess")
    add("--out", required=True, type=Path, metavar="MODEL", help="the model folder to write")
    add_text_arguments(parser)
    parser.set_defaults(fairseq_flags=[])


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    data = open_data(args.data, text_options(args))
    print(train_model(data, args.out, parse_flags(args.fairseq_flags)))
    print(f"Model: {args.out}")
