"""Arguments and output that several commands share."""

import argparse
import logging
import sys
from collections.abc import Iterable
from pathlib import Path

from fairseq_s2sdm.metrics.translation import DEFAULT_METRIC, NAMES
from fairseq_s2sdm.text.folder import SPLITS
from fairseq_s2sdm.text.settings import BPE_NAMES, TOKENIZER_NAMES, TextOptions


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoints", nargs="+", type=Path, metavar="CHECKPOINT", help="or a model folder")
    add("--data", type=Path, metavar="DIR", help="the data folder, if it has moved since training")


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
            dest="split_references",
            metavar="[SPLIT=]FILE",
            help="the raw target text of the test split, or as valid=FILE of validation; repeat "
            "it for several references",
        )


def add_training_arguments(parser: argparse.ArgumentParser, *, several: bool = False) -> None:
    """Those of `train` and `compare`, which also take fairseq's flags after `--`."""
    add = parser.add_argument
    add(
        "data",
        nargs="+" if several else None,
        type=Path,
        metavar="DATA",
        help="a folder of s2sdm prepare or fairseq-preprocess",
    )
    add(
        "--from",
        dest="start",
        type=Path,
        metavar="MODEL",
        help="fine-tune a model folder, a checkpoint, or a Hugging Face name or folder",
    )
    add(
        "--metric",
        type=str.lower,
        choices=NAMES,
        help="what judges translations; exact is the share of lines that are wholly right "
        f"(default: {DEFAULT_METRIC})",
    )
    add_text_arguments(parser)
    parser.set_defaults(fairseq_flags=[])


def text_options(args: argparse.Namespace) -> TextOptions:
    references: dict[str, list[Path]] = {}
    for split, file in map(_split_and_file, getattr(args, "split_references", None) or []):
        references.setdefault(split, []).append(file)
    return TextOptions(
        bpe=args.bpe,
        bpe_codes=args.bpe_codes,
        sentencepiece_model=args.sentencepiece_model,
        tokenizer=args.tokenizer,
        source_lang=args.source_lang,
        target_lang=args.target_lang,
        references=references,
    )


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)


def log_to_standard_error() -> None:
    """Shows our own messages, bare, and leaves standard output to results."""
    for logger in map(logging.getLogger, ("s2sdm", "fairseq_s2sdm")):
        logger.handlers = [logging.StreamHandler(sys.stderr)]
        logger.setLevel(logging.INFO)
        logger.propagate = False


def print_lines(lines: Iterable[str]) -> None:
    """As UTF-8, whatever the locale."""
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
    sys.stdout.buffer.flush()


def _split_and_file(text: str) -> tuple[str, Path]:
    split, _, file = text.partition("=")
    return (split, Path(file)) if split in SPLITS and file else ("test", Path(text))
