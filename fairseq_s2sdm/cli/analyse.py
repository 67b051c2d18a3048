"""Plot BLEU against sentence length and word rarity, and the encoder's vectors for sentences."""

import argparse
import logging
from pathlib import Path

from tabulate import tabulate

from fairseq_s2sdm.cli.options import (
    add_model_arguments,
    add_text_arguments,
    log_to_standard_error,
    positive_integer,
    print_lines,
    text_options,
)
from fairseq_s2sdm.files import atomic_file
from fairseq_s2sdm.text.text import read_lines
from fairseq_s2sdm.translating.analysis import break_down, map_sentences, render_page
from fairseq_s2sdm.translating.translator import Translator
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="FILE.html", help="the page to write")
    add("--sentences", type=Path, metavar="FILE", help="source sentences to plot, one a line")
    add("--split", choices=["valid", "test"], default="test", help="default: test")
    add("--beam", type=positive_integer, default=5, metavar="N", help="default: 5")
    add_text_arguments(parser)


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    if args.out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out {args.out} is a web page: end its name in .html")
    sentences = list(filter(None, read_lines(args.sentences))) if args.sentences else None
    translator = Translator(args.checkpoints, args.data, args.beam, options=text_options(args))
    if lacking := [s for s in ("train", args.split) if s not in translator.data.splits]:
        problem = f"{translator.data.path} has no {lacking[0]} split, so BLEU is not analysed"
        if sentences is None:
            raise UserError(f"{problem}. Name the data folder with --data, or give --sentences.")
        logger.warning(problem)
    with atomic_file(args.out) as page:
        sentence_map = None if sentences is None else map_sentences(translator, sentences)
        breakdown = None if lacking else break_down(translator, args.split)
        name = args.checkpoints[0].resolve().name
        if len(args.checkpoints) > 1:
            name = f"an ensemble of {len(args.checkpoints)}"
        page.write(render_page(name, args.split, breakdown, sentence_map))
    for measure, groups in (breakdown.groups if breakdown else {}).items():
        rows = [(group.span, group.sentences, group.bleu) for group in groups]
        print_lines([tabulate(rows, [measure, "Sentences", "BLEU"], floatfmt=".2f"), ""])
    logger.info(f"wrote {args.out}")
