"""Score translations as sacreBLEU does, or captions as COCO's evaluation does.

Given two files of translations, test the second against the first by the paired bootstrap.
"""

import argparse
import dataclasses
import json
import logging
from pathlib import Path
from typing import Any

from tabulate import tabulate

from fairseq_s2sdm.captioning import scores as coco
from fairseq_s2sdm.captioning.caption_files import coco_results, names_its_images
from fairseq_s2sdm.cli.options import log_to_standard_error, print_lines
from fairseq_s2sdm.files import write_lines
from fairseq_s2sdm.metrics.translation import (
    NAMES,
    bleu_tokenizer,
    paired_bootstrap,
    translation_metrics,
)
from fairseq_s2sdm.metrics.wholeness import described, length_ratio, wholeness
from fairseq_s2sdm.text.folder import aligned_lines
from fairseq_s2sdm.text.hypotheses import read_translations, written_without_spaces
from fairseq_s2sdm.text.languages import folder_code
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "hypotheses",
        nargs="+",
        type=Path,
        metavar="HYPOTHESES",
        help="plain lines or the output of fairseq-generate; for captions, also COCO's results or "
        "a table",
    )
    add(
        "--references",
        required=True,
        action="append",
        type=Path,
        metavar="FILE",
        help="plain lines, or a caption file such as DATA/test.json; repeat it for several",
    )
    add("--json", action="store_true", help="print the scores as JSON")

    add = parser.add_argument_group("translations: chrF++, BLEU, chrF and exact match").add_argument
    add("--target-lang", "-t", metavar="LANG", help="their language, which BLEU tokenises by")
    add(
        "--source", type=Path, metavar="FILE", help="also count the numbers and names that are kept"
    )
    add("--lowercase", action="store_true", help="ignore letter case")
    add("--no-tokenize", action="store_true", help="BLEU takes the words as they stand")

    add = parser.add_argument_group("captions: BLEU-1 to 4, CIDEr-D, ROUGE-L, METEOR").add_argument
    add("--captions", action="store_true", help="plain lines are captions, and not translations")
    add("--no-meteor", action="store_true", help="it needs Java, and takes ten seconds to start")
    add("--write-results", type=Path, metavar="FILE", help="the hypotheses, as COCO's results JSON")


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    of_translations = args.lowercase or args.no_tokenize or args.source or len(args.hypotheses) > 1
    if args.target_lang is not None:
        if args.captions or args.write_results:
            raise UserError("--captions and --write-results are not for translations")
        _score_translations(args)
    elif of_translations:
        raise UserError(
            "two files of hypotheses, --source, --lowercase and --no-tokenize are for "
            "translations, which need --target-lang"
        )
    elif (
        args.captions
        or args.no_meteor
        or args.write_results
        or any(map(names_its_images, args.references))
    ):
        _score_captions(args)
    else:
        raise UserError(
            "plain lines could be translations or captions: add --target-lang LANG, or --captions"
        )


def _score_translations(args: argparse.Namespace) -> None:
    if len(args.hypotheses) > 2:
        raise UserError("give one file of hypotheses, or two to test against each other")
    metrics = translation_metrics(
        folder_code(args.target_lang), lowercase=args.lowercase, tokenised=args.no_tokenize
    )
    systems, references = read_translations(args.hypotheses, args.references)
    if args.source:
        sources = aligned_lines(args.source, len(references), "a file of references")
        whole = [wholeness(sources, lines, references, metrics["chrf++"]) for lines in systems]
    else:
        whole = [{"length_ratio": length_ratio(lines, references)} for lines in systems]
    splits_at_spaces = bleu_tokenizer(args.target_lang) == "13a" and not args.no_tokenize
    if splits_at_spaces and written_without_spaces([own[0] for own in references]):
        raise UserError(
            f"the references are in a script without spaces, where BLEU for {args.target_lang} "
            "finds no words. Give --target-lang zh, or ja, th or the like to count characters, or "
            "--no-tokenize if they are segmented."
        )
    scores: list[dict[str, float]] = [{} for _ in systems]
    signatures, tests = {}, {}
    for key, metric in metrics.items():
        statistics = [metric.statistics(lines, references) for lines in systems]
        for own, counts in zip(scores, statistics, strict=True):
            own[key] = metric.score(counts)
        signatures[key] = metric.signature(references)
        if len(systems) == 2:
            tests[key] = paired_bootstrap(metric.score, statistics[1:], statistics[:1])

    record: dict[str, Any] = scores[-1] | {"signatures": signatures, "wholeness": whole[-1]}
    rows = {key: [NAMES[key], *(f"{own[key]:.2f}" for own in scores)] for key in metrics}
    headings = []
    if tests:
        differences = {key: dataclasses.asdict(test) for key, test in tests.items()}
        record |= {
            "baseline": scores[0],
            "baseline_wholeness": whole[0],
            "differences": differences,
        }
        names = (str(file).encode(errors="replace").decode() for file in args.hypotheses)
        headings = ["", *names, "Second less first", "95% interval", "p", "Signature"]
    for key, test in tests.items():
        low, high = test.interval
        rows[key] += [f"{test.points:+.2f}", f"{low:+.2f} to {high:+.2f}", f"{test.p:.3f}"]
    cells = [[*row, signatures[key]] for key, row in rows.items()]
    alignment = ["left", *["right"] * (len(cells[0]) - 2), "left"]
    table = tabulate(cells, headings, "plain", disable_numparse=True, colalign=alignment)
    columns = list(map(described, whole))
    kept = [[heading, *(own[heading] for own in columns)] for heading in columns[0]]
    below = tabulate(kept, headings[: 1 + len(systems)], "plain", disable_numparse=True)
    print_lines([json.dumps(record)] if args.json else [table, "", below])


def _score_captions(args: argparse.Namespace) -> None:
    hypotheses, images = coco.read_pairs(args.hypotheses[0], args.references)
    if out := args.write_results:
        if out.exists() and any(map(out.samefile, [*args.hypotheses, *args.references])):
            raise UserError(f"--write-results {out} would replace an input")
        write_lines(out, [coco_results((image.id for image in images), hypotheses)])
    if len(images) == 1:
        logger.warning(
            "CIDEr-D weighs words by their rarity among the images, so one alone scores 0"
        )
    references = [image.captions for image in images]
    scores = coco.caption_scores(hypotheses, references)
    if not args.no_meteor and (missing := coco.meteor_needs()):
        logger.warning(f"METEOR is left out: it needs {' and '.join(missing)}")
    elif not args.no_meteor:
        scores["meteor"] = coco.meteor(hypotheses, references)
    if args.json:
        print(json.dumps({key: scores.get(key) for key in coco.NAMES}))
    else:
        print(tabulate([(coco.NAMES[k], score) for k, score in scores.items()], (), "plain", ".2f"))
