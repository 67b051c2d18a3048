"""Translate raw text, line for line. Several checkpoints make an ensemble."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path

from tqdm import tqdm

from fairseq_s2sdm.cli.options import (
    add_text_arguments,
    log_to_standard_error,
    positive_integer,
    text_options,
)
from fairseq_s2sdm.data.text import read_lines, stream_lines
from fairseq_s2sdm.inference.translator import Translator

LINES_AT_ONCE = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoints", nargs="+", type=Path, metavar="CHECKPOINT", help="or a model folder")
    add("--input", type=Path, metavar="FILE", help="default: standard input")
    add("--data", type=Path, metavar="DIR", help="the data folder, if it has moved since training")
    add("--beam", type=positive_integer, default=5, metavar="N", help="default: 5")
    add_text_arguments(parser, references=False)


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    lines = read_lines(args.input) if args.input and args.input != Path("-") else None
    translator = Translator(args.checkpoints, args.data, args.beam, options=text_options(args))
    if lines is None and sys.stdin.isatty():
        print("Type a sentence on each line. Ctrl-D ends.", file=sys.stderr)
        for line in stream_lines(sys.stdin.buffer, "standard input"):
            _write(translator.translate([line]))
        return
    if lines is None:
        lines = list(stream_lines(sys.stdin.buffer, "standard input"))
    # A bar would mix with translations that go to the same terminal.
    with tqdm(total=len(lines), unit=" lines", disable=sys.stdout.isatty() or None) as progress:
        for start in range(0, len(lines), LINES_AT_ONCE):
            _write(translations := translator.translate(lines[start : start + LINES_AT_ONCE]))
            progress.update(len(translations))


def _write(lines: Iterable[str]) -> None:
    """As UTF-8, whatever the locale."""
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
    sys.stdout.buffer.flush()
