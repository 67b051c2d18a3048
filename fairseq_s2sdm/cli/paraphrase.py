"""Show the paraphrases that a checkpoint's augmenters have learnt, or add them to a corpus."""

import argparse
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from tqdm import tqdm

from fairseq_s2sdm.cli.options import (
    add_text_arguments,
    log_to_standard_error,
    positive_integer,
    text_options,
)
from fairseq_s2sdm.files import require_vacant, stream_lines
from fairseq_s2sdm.text.readers.sides import pairs_of, read_prefix
from fairseq_s2sdm.text.text import normalize, read_lines
from fairseq_s2sdm.translating.augmented_corpus import (
    LINES_AT_ONCE,
    TextSwapper,
    write_augmented_corpus,
)
from fairseq_s2sdm.translating.checkpoints import Checkpoint
from fairseq_s2sdm.translating.paraphrase_formats import as_diff, as_jsonl, as_tsv
from fairseq_s2sdm.translating.paraphraser import SIDES, Paraphraser, check_count
from s2sdm.errors import UserError

RECORDS = {"tsv": as_tsv, "jsonl": as_jsonl}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", type=Path, metavar="CHECKPOINT", help="or a model folder")
    add("--side", choices=SIDES, help="the sentences' language; for --corpus, default: both")
    add("-n", type=positive_integer, default=1, metavar="K", help="paraphrases a line (default: 1)")
    add("--input", type=Path, metavar="FILE", help="default: standard input")
    add("--format", choices=("diff", *RECORDS), help="default: diff on a terminal, else tsv")
    add("--corpus", type=Path, metavar="P", help="augment two files such as P.de and P.en")
    add("--out", type=Path, metavar="DIR", help="the folder for the augmented corpus")
    add("--swap-rate", type=float, default=0.0, metavar="R", help="for --corpus; training uses 0.3")
    add("--seed", type=int, default=1, metavar="N", help="default: 1")
    add("--data", type=Path, metavar="DIR", help="the data folder, if it has moved since training")
    add_text_arguments(parser, references=False)


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    check_count(args.n)
    if not 0 <= args.swap_rate <= 1:
        raise UserError(f"--swap-rate {args.swap_rate} is outside 0 to 1")
    if args.swap_rate and (args.side or not args.corpus):
        raise UserError("--swap-rate edits both sides of a pair: it needs --corpus, and no --side")
    if args.corpus or args.out:
        _augment_corpus(args)
    else:
        _paraphrase_lines(args)


def _augment_corpus(args: argparse.Namespace) -> None:
    if not (args.corpus and args.out) or args.input or args.format:
        raise UserError("--corpus P and --out DIR go together, and without --input or --format")
    require_vacant(args.out)
    checkpoint = Checkpoint.open(args.checkpoint, args.data, text_options(args))
    sides = [args.side] if args.side else SIDES
    paraphrasers = {side: Paraphraser(checkpoint, side, seed=args.seed) for side in sides}
    languages = checkpoint.data.source_lang, checkpoint.data.target_lang
    examples, _ = read_prefix(args.corpus, *languages)
    given = pairs_of(examples)
    if not (pairs := [pair for pair in given if all(pair)]):
        raise UserError(f"--corpus {args.corpus} holds no sentence pairs")
    swapper = TextSwapper(checkpoint, pairs, args.swap_rate, args.seed) if args.swap_rate else None
    write_augmented_corpus(pairs, languages, paraphrasers, args.n, args.out, swapper)
    if len(pairs) < len(given):
        print(f"pairs with an empty side, left out: {len(given) - len(pairs):,}", file=sys.stderr)
    print(f"wrote {len(pairs) * (args.n + 1):,} pairs to {args.out}", file=sys.stderr)


def _paraphrase_lines(args: argparse.Namespace) -> None:
    if not args.side:
        raise UserError("say which language the sentences are in: --side source or --side target")
    lines = read_lines(args.input) if args.input and args.input != Path("-") else None
    paraphraser = Paraphraser(
        args.checkpoint, args.side, args.data, args.seed, options=text_options(args)
    )
    typed = map(normalize, stream_lines(sys.stdin.buffer, "standard input"))
    if lines is None and sys.stdin.isatty():
        print("Type a sentence on each line. Ctrl-D ends.", file=sys.stderr)
        for index, line in enumerate(typed):
            _write(_formatted(paraphraser, [line], index, args))
        return
    if lines is None:
        lines = list(typed)
    # A bar would mix with paraphrases that go to the same terminal.
    with tqdm(total=len(lines), unit=" lines", disable=sys.stdout.isatty() or None) as progress:
        for start in range(0, len(lines), LINES_AT_ONCE):
            block = lines[start : start + LINES_AT_ONCE]
            _write(_formatted(paraphraser, block, start, args))
            progress.update(len(block))


def _formatted(
    paraphraser: Paraphraser, lines: list[str], earlier_lines: int, args: argparse.Namespace
) -> Iterator[str]:
    terminal = sys.stdout.isatty()
    name = args.format or ("diff" if terminal else "tsv")
    colour = terminal and not os.environ.get("NO_COLOR")
    found = zip(lines, paraphraser.paraphrase(lines, args.n), strict=True)
    for number, (line, paraphrases) in enumerate(found, earlier_lines + 1):
        if name in RECORDS:
            yield from RECORDS[name](number, line, paraphrases)
        else:
            yield from as_diff(paraphraser.unedited(line), paraphrases, colour=colour)


def _write(lines: Iterable[str]) -> None:
    """As UTF-8, whatever the locale."""
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
    sys.stdout.buffer.flush()
