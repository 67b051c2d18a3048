"""Translate raw text, line for line. Several checkpoints make an ensemble."""

import argparse
import json
import logging
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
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
from fairseq_s2sdm.files import stream_lines
from fairseq_s2sdm.inference.confidence import WARNINGS
from fairseq_s2sdm.inference.practice import SEARCHES
from fairseq_s2sdm.inference.translator import DEFAULT_BEAM, Translation, Translator
from fairseq_s2sdm.text.text import read_lines

logger = logging.getLogger(__name__)

LINES_AT_ONCE, NAMED_LINES = 1000, 5
LONG_INPUT = 100_000  # characters; from here on, progress goes to a log file too


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("--input", type=Path, metavar="FILE", help="default: standard input")
    add(
        "--search",
        type=str.lower,
        choices=SEARCHES,
        help="mbr is the consensus of samples (default: what validation chose, or the beam with "
        "--beam or --lenpen)",
    )
    add("--beam", type=positive_integer, metavar="N", help=f"default: {DEFAULT_BEAM}")
    add("--lenpen", type=float, metavar="P", help="the length penalty (default: the model's own)")
    add("--seed", type=int, default=1, metavar="N", help="for the samples (default: 1)")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--scores", action="store_true", help="add a tab and a confidence from 0 to 1")
    form("--json", action="store_true", help="a record a line, with its confidence and warnings")
    add(
        "--nbest",
        type=positive_integer,
        metavar="N",
        help="up to N translations a line, each after the line's number and a tab; at most --beam",
    )
    add_text_arguments(parser, references=False)


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    lines = read_lines(args.input) if args.input and args.input != Path("-") else None
    settings = {name: getattr(args, name) for name in ("beam", "search", "lenpen", "seed")}
    translator = Translator(args.checkpoints, args.data, options=text_options(args), **settings)
    translate = partial(translator.nbest, n=args.nbest or 1, rated=args.scores or args.json)
    translate([])  # a mistake in the flags shows before any input is awaited
    troubled: dict[str, list[int]] = defaultdict(list)

    def write(translations: Sequence[Sequence[Translation]], lines_before: int) -> None:
        for number, found in enumerate(translations, lines_before + 1):
            for warning in found[0].warnings:
                troubled[warning].append(number)
        print_lines(_rows(translations, lines_before, args))

    if lines is None and sys.stdin.isatty():
        print("Type a sentence on each line. Ctrl-D ends.", file=sys.stderr)
        for start, line in enumerate(stream_lines(sys.stdin.buffer, "standard input")):
            write(translate([line]), start)
    else:
        if lines is None:
            lines = list(stream_lines(sys.stdin.buffer, "standard input"))
        with _progress_bar(sum(map(len, lines))) as bar:
            for start in range(0, len(lines), LINES_AT_ONCE):
                characters = sum(map(len, block := lines[start : start + LINES_AT_ONCE]))
                translations = translate(block, progress=partial(_advance, bar, characters))
                with bar.external_write_mode():
                    write(translations, start)
    _count_troubles(troubled)


def _rows(
    lines: Sequence[Sequence[Translation]], lines_before: int, args: argparse.Namespace
) -> Iterator[str]:
    for number, translations in enumerate(lines, lines_before + 1):
        for each in translations:
            if args.json:
                record = {"line": number, "translation": each.text}
                record |= {"confidence": round(each.confidence, 4), "warnings": each.warnings}
                yield json.dumps(record, ensure_ascii=False)
            else:
                row = f"{number}\t{each.text}" if args.nbest else each.text
                yield f"{row}\t{each.confidence:.4f}" if args.scores else row


def _count_troubles(troubled: dict[str, list[int]]) -> None:
    if troubled:
        logger.warning(f"Lines to check: {len(set().union(*troubled.values())):,}")
    for name in filter(troubled.__contains__, WARNINGS):
        numbers = troubled[name]
        shown = ", ".join(map(str, numbers[:NAMED_LINES])) + ", …" * (len(numbers) > NAMED_LINES)
        logger.warning(f"  {len(numbers):,} where {WARNINGS[name]} ({name}): line {shown}")


def _progress_bar(characters: int) -> tqdm:
    """It counts text and not lines, since one line can be a whole book."""
    terminal = sys.stderr.isatty()
    return tqdm(
        desc="translating",
        total=characters,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
        disable=not terminal and characters < LONG_INPUT,
        mininterval=0.1 if terminal else 10,
        miniters=0,
        leave=not terminal,
    )


def _advance(bar: tqdm, characters: int, share: float) -> None:
    bar.update(min(characters * share, bar.total - bar.n))
