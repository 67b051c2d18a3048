"""Turn raw parallel text into a data folder for fairseq."""

import argparse
from pathlib import Path

from fairseq_s2sdm.cli.options import log_to_standard_error, positive_integer
from fairseq_s2sdm.data.corpus import read_prefix
from fairseq_s2sdm.data.folder import SPLITS
from fairseq_s2sdm.data.pipeline import SUBWORD_FILES
from fairseq_s2sdm.data.preparation import choose_settings, prepare


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--source-lang", "-s", required=True, metavar="LANG", help="a code such as de")
    add("--target-lang", "-t", required=True, metavar="LANG", help="a code such as en")
    add("--train", required=True, type=Path, metavar="P", help="the prefix of P.de and P.en")
    add("--valid", type=Path, metavar="P")
    add("--test", type=Path, metavar="P")
    add("--out", required=True, type=Path, metavar="DIR", help="the folder to write")
    add("--lowercase", action="store_true", help="train and score in lower case")
    add("--no-tokenize", action="store_true", help="the text is already tokenised")
    add(
        "--subwords",
        choices=SUBWORD_FILES,
        help="default: bpe if Moses knows both languages, else sentencepiece",
    )
    add("--vocab-size", type=positive_integer, metavar="N", help="default: suits the corpus")


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    sides = choose_settings(
        args.source_lang,
        args.target_lang,
        subwords=args.subwords,
        tokenize=not args.no_tokenize,
        lowercase=args.lowercase,
    )
    corpus = {
        split: read_prefix(path, args.source_lang, args.target_lang)
        for split in SPLITS
        if (path := getattr(args, split))
    }
    prepare(corpus, sides, args.out, args.vocab_size)
