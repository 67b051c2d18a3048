"""Write a model in another library's format, with all that raw text needs, to deploy it."""

import argparse
from functools import partial
from pathlib import Path

from fairseq_s2sdm.cli.options import add_text_arguments, log_to_standard_error, text_options
from fairseq_s2sdm.files import atomic_folder, require_vacant
from fairseq_s2sdm.translating.checkpoints import Checkpoint
from fairseq_s2sdm.translating.exported import write_ctranslate2
from fairseq_s2sdm.translating.returned_parent import write_transformers
from s2sdm.errors import UserError

# Each writes a checkpoint into an empty folder, or says why it cannot.
WRITERS = {"ctranslate2": write_ctranslate2, "transformers": write_transformers}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a model folder or a checkpoint")
    add("--to", required=True, type=str.lower, choices=WRITERS, help="the library that will run it")
    add("--out", required=True, type=Path, metavar="DIR", help="a new or empty folder")
    add("--int8", action="store_true", help="for ctranslate2: smaller and faster, but not exact")
    add("--data", type=Path, metavar="DIR", help="the data folder, if it has moved since training")
    add_text_arguments(parser, references=False)


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    if args.int8 and args.to != "ctranslate2":
        raise UserError("--int8 goes with --to ctranslate2")
    write = partial(write_ctranslate2, int8=True) if args.int8 else WRITERS[args.to]
    require_vacant(args.out)
    checkpoint = Checkpoint.open(args.model, args.data, text_options(args))
    with atomic_folder(args.out) as folder:
        write(checkpoint, folder)
    print(f"Exported to {args.out}")
