"""Translate raw text, line for line. Several checkpoints make an ensemble."""

import argparse
import sys
from pathlib import Path

from tqdm import tqdm

from fairseq_s2sdm.cli.options import (
    add_model_arguments,
    add_text_arguments,
    log_to_standard_error,
    positive_integer,
    print_lines,
    text_options,
)
from fairseq_s2sdm.inference.translator import Translator
from fairseq_s2sdm.text.text import read_lines, stream_lines

LINES_AT_ONCE = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("--input", type=Path, metavar="FILE", help="default: standard input")
    add("--beam", type=positive_integer, default=5, metavar="N", help="default: 5")
    add_text_arguments(parser, references=False)


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    lines = read_lines(args.input) if args.input and args.input != Path("-") else None
    translator = Translator(args.checkpoints, args.data, args.beam, options=text_options(args))
    if lines is None and sys.stdin.isatty():
        print("Type a sentence on each line. Ctrl-D ends.", file=sys.stderr)
        for line in stream_lines(sys.stdin.buffer, "standard input"):
            print_lines(translator.translate([line]))
        return
    if lines is None:
        lines = list(stream_lines(sys.stdin.buffer, "standard input"))
    # A bar would mix with translations that go to the same terminal.
    with tqdm(total=len(lines), unit=" lines", disable=sys.stdout.isatty() or None) as progress:
        for start in range(0, len(lines), LINES_AT_ONCE):
            print_lines(translations := translator.translate(lines[start : start + LINES_AT_ONCE]))
            progress.update(len(translations))
