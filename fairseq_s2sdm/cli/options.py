"""Arguments and output that several commands share."""

import argparse
import logging
import sys
from pathlib import Path

from fairseq_s2sdm.data.folder import SPLITS
from fairseq_s2sdm.data.options import BPE_NAMES, TOKENIZER_NAMES, TextOptions


def add_text_arguments(parser: argparse.ArgumentParser, *, references: bool = True) -> None:
    group = parser.add_argument_group(
        "data from fairseq-preprocess", "A folder of `s2sdm prepare` needs none of these."
    )
    group.add_argument("--bpe", choices=BPE_NAMES, help="the kind of subwords")
    group.add_argument("--bpe-codes", type=Path, metavar="FILE", help="subword-nmt's codes")
    group.add_argument("--sentencepiece-model", type=Path, metavar="FILE")
    group.add_argument(
        "--tokenizer", choices=TOKENIZER_NAMES, help="space means that text stays tokenised"
    )
    group.add_argument("--source-lang", "-s", metavar="LANG")
    group.add_argument("--target-lang", "-t", metavar="LANG")
    if references:
        group.add_argument(
            "--references",
            action="append",
            metavar="[SPLIT=]FILE",
            help="the raw target text of the test split; repeat it as valid=FILE for validation",
        )


def text_options(args: argparse.Namespace) -> TextOptions:
    return TextOptions(
        bpe=args.bpe,
        bpe_codes=args.bpe_codes,
        sentencepiece_model=args.sentencepiece_model,
        tokenizer=args.tokenizer,
        source_lang=args.source_lang,
        target_lang=args.target_lang,
        references=dict(map(_split_and_file, getattr(args, "references", None) or [])),
    )


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


def log_to_standard_error() -> None:
    """Shows our own messages, bare, and leaves standard output to results."""
    logger = logging.getLogger("fairseq_s2sdm")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO)
    logger.propagate = False


def _split_and_file(text: str) -> tuple[str, Path]:
    split, _, file = text.partition("=")
    return (split, Path(file)) if split in SPLITS and file else ("test", Path(text))
