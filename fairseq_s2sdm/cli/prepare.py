"""Turn raw parallel text, or captions and a feature store, into a data folder for fairseq."""

import argparse
from itertools import chain
from pathlib import Path
from typing import Any

from fairseq_s2sdm.captioning.folder import CaptionFolder, prepare_captions
from fairseq_s2sdm.captioning.splits import read_splits
from fairseq_s2sdm.captioning.store import FeatureStore
from fairseq_s2sdm.cli.options import log_to_standard_error, positive_integer
from fairseq_s2sdm.files import require_vacant
from fairseq_s2sdm.text.folder import SPLITS
from fairseq_s2sdm.text.pipeline import LEARNT_SUBWORDS
from fairseq_s2sdm.text.preparation import PrepareOptions, prepare
from fairseq_s2sdm.text.readers.corpus import read_corpus
from fairseq_s2sdm.text.readers.extras import ExtraFiles
from fairseq_s2sdm.text.settings import FolderSettings
from fairseq_s2sdm.text.text import normalize
from fairseq_s2sdm.training.fine_tuning import inheritance_of
from s2sdm.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    files: dict[str, Any] = {"action": "extend", "nargs": "+", "type": Path, "metavar": "P"}
    add("--source-lang", "-s", metavar="LANG", help="a code such as de")
    add("--target-lang", "-t", metavar="LANG", help="a code such as en")
    add(
        "--train",
        help="CSV, TSV, XLSX, JSON, TMX or XLIFF files, or the prefix P of files P.de and P.en",
        **files,
    )
    add("--valid", help="default: split off the training pairs", **files)
    add("--test", help="default: split off too, unless --valid is given", **files)
    add(
        "--columns",
        type=_two_columns,
        metavar="SOURCE,TARGET",
        help="a table's columns, by name or by number from 1 (default: found by the header)",
    )
    add("--trust", help="files whose languages and lines are not to be checked", **files)
    add("--out", required=True, type=Path, metavar="DIR", help="the folder to write")
    add("--lowercase", action="store_true", help="train and score in lower case")
    add("--no-tokenize", action="store_true", help="the text is already tokenised")
    add(
        "--subwords",
        choices=LEARNT_SUBWORDS,
        help="default: bpe if Moses knows both languages, else sentencepiece",
    )
    add("--vocab-size", type=positive_integer, metavar="N", help="default: suits the corpus")
    add(
        "--like",
        type=Path,
        metavar="MODEL",
        help="use the subwords of this model or Hugging Face parent, to train --from it",
    )

    add = parser.add_argument_group("more data").add_argument
    add("--dictionary", help="a word list: LIFT, SFM, or any form of --train", **files)
    add(
        "--dictionary-columns",
        type=_two_columns,
        metavar="SOURCE,TARGET",
        help="as --columns, for the word list",
    )
    add(
        "--monolingual",
        action="append",
        type=_language_and_file,
        metavar="LANG=FILE",
        help="plain text in one of the two languages; may be repeated",
    )
    add("--synthetic", help="pairs whose sources a machine made, in any form of --train", **files)

    add = parser.add_argument_group(
        "captioning",
        "--train, --valid and --test name caption files or, beside --captions, lists of images.",
    ).add_argument
    add("--features", type=Path, metavar="DIR", help="a store of s2sdm features")
    add("--captions", help="Karpathy or COCO JSON, a Flickr token file, or a table", **files)
    add(
        "--min-count",
        type=positive_integer,
        metavar="N",
        help="rarer words are unknown (default: 6, or less for a small corpus)",
    )


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    paths = {split: given for split in SPLITS if (given := getattr(args, split))}
    if args.features or args.captions or args.min_count:
        _prepare_captions(args, paths)
    elif args.source_lang and args.target_lang and args.train:
        _prepare_text(args, paths)
    else:
        raise UserError(
            "give --source-lang, --target-lang and --train or, for captions, --features"
        )


def _prepare_captions(args: argparse.Namespace, paths: dict[str, list[Path]]) -> None:
    if not (args.features and (args.captions or args.train)):
        raise UserError("captioning needs --features, and --captions or --train")
    extras = ("dictionary", "dictionary_columns", "monolingual", "synthetic")
    for name in ("columns", "no_tokenize", "subwords", "vocab_size", "like", "trust", *extras):
        if getattr(args, name):
            raise UserError(f"--{name.replace('_', '-')} is for parallel text, not for captions")
    if not CaptionFolder.is_one(args.out):
        require_vacant(args.out)
    store = FeatureStore(args.features)
    prepare_captions(
        read_splits(args.captions or [], paths, store), store, args.out, args.min_count
    )


def _prepare_text(args: argparse.Namespace, paths: dict[str, list[Path]]) -> None:
    for name in ("lowercase", "no_tokenize", "subwords", "vocab_size"):
        if args.like and getattr(args, name):
            raise UserError(f"leave out --{name.replace('_', '-')}: the model of --like decides it")
    options = PrepareOptions(
        args.source_lang,
        args.target_lang,
        subwords=args.subwords,
        tokenize=not args.no_tokenize,
        lowercase=args.lowercase,
        vocab_size=args.vocab_size,
        like=inheritance_of(args.like) if args.like else None,
    )
    if FolderSettings.load(args.out) is None:  # our own may be this very corpus, and stay
        require_vacant(args.out)
    languages = args.source_lang, args.target_lang
    if options.like and options.like.knows(languages) and not args.valid:
        raise UserError(
            f"give --valid, since sets that are split off anew may hold pairs that {args.like} has "
            "trained on. Its own data folder has its sets as raw/train, raw/valid and raw/test."
        )
    trusted, monolingual = args.trust or [], args.monolingual or []
    word_lists, made = args.dictionary or (), args.synthetic or ()
    named = chain(*paths.values(), word_lists, made, (path for _, path in monolingual))
    if unknown := set(trusted).difference(named):
        raise UserError(f"--trust {min(unknown)} names no file as another flag gives it")
    corpus = read_corpus(paths, languages, args.columns, trusted, made)
    files = ExtraFiles(
        word_lists, args.dictionary_columns, monolingual, trusted, made, args.columns
    )
    prepare(corpus, options, args.out, files.read(corpus, languages, paths))


def _language_and_file(text: str) -> tuple[str, Path]:
    language, _, file = text.partition("=")
    if not (language and file):
        raise argparse.ArgumentTypeError(f"{text} is not LANG=FILE, such as en=news.txt")
    return language, Path(file).expanduser()  # a shell leaves ~ alone after the sign


def _two_columns(text: str) -> list[str]:
    columns = [normalize(name) for name in text.split(",")]
    if len(columns) != 2 or not all(columns) or columns[0].casefold() == columns[1].casefold():
        raise argparse.ArgumentTypeError(
            f"{text} is not two columns, such as German,English or 2,3"
        )
    return columns
