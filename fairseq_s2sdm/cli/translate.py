"""Translate raw text line for line, or a document. Several checkpoints make an ensemble."""

import argparse
import json
import logging
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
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
from fairseq_s2sdm.colleagues.documents import (
    NOT_PLAIN,
    Document,
    PlainText,
    WordDocument,
    open_document,
)
from fairseq_s2sdm.colleagues.drafts import MODEL, Drafter, Line
from fairseq_s2sdm.colleagues.sheet import SHEET, review_sheet
from fairseq_s2sdm.files import stream_lines, write_bytes, write_lines
from fairseq_s2sdm.translating.confidence import WARNINGS
from fairseq_s2sdm.translating.practice import SEARCHES
from fairseq_s2sdm.translating.translator import DEFAULT_BEAM, Translator
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

LINES_AT_ONCE, NAMED_LINES = 1000, 5
LONG_INPUT = 100_000  # characters; from here on, progress goes to a log file too


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add(
        "--input",
        type=Path,
        metavar="FILE",
        help="plain text, .docx, .srt, .vtt or .ass (default: standard input)",
    )
    add(
        "--out",
        type=Path,
        metavar="FILE",
        help="a new file in the input's format, or an .xlsx sheet to review and correct",
    )
    add(
        "--memory",
        action="append",
        type=Path,
        metavar="FILE",
        help="a table of approved pairs, or a corrected sheet; of several, the last counts",
    )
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
    source = args.input if args.input != Path("-") else None
    if source and not source.exists():
        raise UserError(f"there is no file {source}")
    settings = {name: getattr(args, name) for name in ("beam", "search", "lenpen", "seed")}
    translator = Translator(args.checkpoints, args.data, options=text_options(args), **settings)
    if len(translator.model.tags.directions) > 1 and not (args.source_lang and args.target_lang):
        data = translator.data
        logger.info(f"Translating {data.source_lang} to {data.target_lang}. -s and -t choose.")
    document = open_document(source, translator.data.source_lang) if source else None
    is_sheet = bool(args.out) and args.out.suffix.lower() == SHEET
    is_lines = not is_sheet and (document is None or isinstance(document, PlainText))
    _check_output(args, document, is_lines=is_lines)
    drafter = Drafter.open(translator, args.checkpoints[0], args.memory or [])
    rated = args.scores or args.json or is_sheet
    draft = partial(drafter.draft, n=args.nbest or 1, rated=rated, by_sentence=is_sheet)
    draft([])  # a mistake in the flags shows before any input is awaited

    lines: Iterable[Line]
    if document is None and sys.stdin.isatty():
        print("Type a sentence on each line. Ctrl-D ends.", file=sys.stderr)
        lines = (draft([line])[0] for line in stream_lines(sys.stdin.buffer, "standard input"))
    elif document is None:
        lines = _in_blocks(list(stream_lines(sys.stdin.buffer, "standard input")), draft)
    else:
        lines = _in_blocks(document.lines, draft)
    lines = _with_summary(lines, is_numbered=is_lines)

    if is_sheet:
        write_bytes(args.out, review_sheet(lines, drafter.languages))
    elif document and not is_lines:
        content = document.translated([line.translations[0].text for line in lines])
        write_bytes(args.out, content) if args.out else sys.stdout.buffer.write(content)
    elif args.out:
        write_lines(args.out, _rows(lines, args))
    else:
        for row in _rows(lines, args):
            print_lines([row])


def _check_output(args: argparse.Namespace, document: Document | None, *, is_lines: bool) -> None:
    if not is_lines and (args.scores or args.json or args.nbest):
        raise UserError("--scores, --json and --nbest are for plain text, in and out")
    if not (out := args.out):
        if isinstance(document, WordDocument):
            raise UserError(f"{args.input} is a Word document: add --out NEW.docx or NEW.xlsx")
        return
    if out.exists():  # it may be the input, or hold someone's corrections
        raise UserError(f"{out} already exists. Remove it, or choose another --out.")
    if not out.parent.is_dir():
        raise UserError(f"there is no folder {out.parent}")
    is_plain = document is None or isinstance(document, PlainText)
    own, ending = "plain text" if is_plain else args.input.suffix.lower(), out.suffix.lower()
    if ending != SHEET and (ending in NOT_PLAIN if is_plain else ending != own):
        raise UserError(f"--out {out}: this input comes back as {own}, or as an {SHEET} to review")


def _in_blocks(lines: Sequence[str], draft: Callable[..., list[Line]]) -> Iterator[Line]:
    with _progress_bar(sum(map(len, lines))) as bar:
        for start in range(0, len(lines), LINES_AT_ONCE):
            characters = sum(map(len, block := lines[start : start + LINES_AT_ONCE]))
            drafted = draft(block, progress=partial(_advance, bar, characters))
            with bar.external_write_mode():
                yield from drafted


def _rows(lines: Iterable[Line], args: argparse.Namespace) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        for each in line.translations:
            if args.json:
                record = {"line": number, "translation": each.text}
                record |= {"confidence": round(each.confidence, 4), "warnings": each.warnings}
                record |= {"from": [segment.origin for segment in line.segments]}
                record |= {"similar": [own.similar for own in line.segments if own.similar]}
                yield json.dumps(record, ensure_ascii=False)
            else:
                row = f"{number}\t{each.text}" if args.nbest else each.text
                yield f"{row}\t{each.confidence:.4f}" if args.scores else row


def _with_summary(lines: Iterable[Line], *, is_numbered: bool) -> Iterator[Line]:
    """After the last line, logs what did not come from the model, and what to check."""
    troubled: dict[str, list[int]] = defaultdict(list)
    origins: Counter[str] = Counter()
    for number, line in enumerate(lines, 1):
        origins.update(segment.origin for segment in line.segments if segment.origin != MODEL)
        for warning in line.translations[0].warnings:
            troubled[warning].append(number)
        yield line
    for origin, count in origins.items():
        logger.info(f"Answered from the {origin}: {count:,}")
    if is_numbered:
        _count_troubles(troubled)
    elif troubled:
        count = len(set().union(*troubled.values()))
        logger.warning(
            f"Passages to check: {count:,}. With --out NAME{SHEET}, each has its reason."
        )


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
