"""Write a model in another library's format, with all that raw text needs, to deploy it."""

import argparse
from pathlib import Path

from fairseq_s2sdm.cli.options import add_text_arguments, log_to_standard_error, text_options
from fairseq_s2sdm.files import atomic_folder, require_vacant
from fairseq_s2sdm.translating.checkpoint_file import weights_files
from fairseq_s2sdm.translating.checkpoints import Checkpoint
from fairseq_s2sdm.translating.exported import write_ctranslate2
from fairseq_s2sdm.translating.returned_parent import write_transformers
from s2sdm.errors import UserError

LIBRARIES = ("ctranslate2", "transformers")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a model folder or a checkpoint")
    add("--to", required=True, type=str.lower, choices=LIBRARIES, help="the library to run it")
    add("--out", required=True, type=Path, metavar="DIR", help="a new or empty folder")
    add("--int8", action="store_true", help="for ctranslate2: smaller and faster, but not exact")
    add("--data", type=Path, metavar="DIR", help="the data folder, if it has moved since training")
    add_text_arguments(parser, references=False)


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    if args.int8 and args.to != "ctranslate2":
        raise UserError("--int8 goes with --to ctranslate2")
    require_vacant(args.out)
    options = text_options(args)
    members = [Checkpoint.open(file, args.data, options) for file in weights_files(args.model)]
    with atomic_folder(args.out) as folder:
        if args.to == "ctranslate2":
            write_ctranslate2(members, folder, int8=args.int8)
        else:  # only a tuned parent goes there, and it has one member
            write_transformers(members[0], folder)
    print(f"Exported to {args.out}")
