"""Rerank n-best lists by a model's scores averaged with their own, and print the best lines."""

import argparse
import logging
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from fairseq_s2sdm.cli.options import (
    add_model_arguments,
    add_text_arguments,
    log_to_standard_error,
    print_lines,
    text_options,
)
from fairseq_s2sdm.files import atomic_file
from fairseq_s2sdm.translating.ensemble import Ensemble
from fairseq_s2sdm.translating.rescoring import ScoredLists, rerank, tune_weight
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("--source", required=True, type=Path, metavar="FILE", help="a sentence a line")
    add(
        "--nbest",
        required=True,
        type=Path,
        metavar="FILE",
        help="in Moses' format, or the output of fairseq-generate or s2sdm translate --nbest",
    )
    add(
        "--references",
        action="append",
        type=Path,
        metavar="FILE",
        help="report BLEU before, after and for the oracle; repeat it for several references",
    )
    add("--out", type=Path, metavar="FILE", help="write the reranked list, in Moses' format")
    add(
        "--lenpen",
        type=_number_up_to(10),
        metavar="P",
        help="divide the model's score by length to this power (default: 0 for Moses' format, "
        "1 for the others)",
    )
    weight = parser.add_mutually_exclusive_group().add_argument
    weight("--weight", type=_number_up_to(1), default=0.5, help="the model's share (default: 0.5)")
    weight(
        "--tune",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="choose the weight on a validation set: its source, n-best list and references",
    )
    add_text_arguments(parser, references=False)


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    if args.tune and len(args.tune) < 3:
        raise UserError("--tune takes a validation set's source, n-best list and references")
    inputs = [args.source, args.nbest, *(args.references or []), *(args.tune or [])]
    if args.out and args.out.resolve() in [path.resolve() for path in inputs + args.checkpoints]:
        raise UserError(f"--out {args.out} would replace one of the inputs")
    ensemble = Ensemble(args.checkpoints, args.data, text_options(args))
    lists = ScoredLists(ensemble, args.source, args.nbest, args.references or [], args.lenpen)
    with atomic_file(args.out) if args.out else nullcontext() as out:
        weight = args.weight
        if args.tune:
            source, nbest, *references = args.tune
            weight, bleu = tune_weight(
                ScoredLists(ensemble, source, nbest, references, args.lenpen)
            )
            logger.info(f"--weight {weight:g} is best on validation, with BLEU {bleu:.2f}")
        reranking = rerank(lists, weight, out)
    print_lines(reranking.best)
    if reranking.bleu:
        scores = ", ".join(f"{name} {bleu:.2f}" for name, bleu in reranking.bleu.items())
        logger.info(f"BLEU {scores} ({reranking.signature})")


def _number_up_to(highest: int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 <= float(text) <= highest:
            raise argparse.ArgumentTypeError(f"{text} is not from 0 to {highest}")
        return float(text)

    return number
