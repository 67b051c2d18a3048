"""Score captions as COCO's evaluation does: BLEU-1 to 4, CIDEr-D, ROUGE-L and METEOR."""

import argparse
import json
import logging
from pathlib import Path

from tabulate import tabulate

from fairseq_s2sdm.captioning.caption_files import coco_results
from fairseq_s2sdm.captioning.scores import NAMES, caption_scores, meteor, meteor_needs, read_pairs
from fairseq_s2sdm.cli.options import log_to_standard_error
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.files import atomic_file

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "hypotheses",
        type=Path,
        metavar="HYPOTHESES",
        help="COCO results, a table, plain lines, or the output of fairseq-generate",
    )
    add(
        "--references",
        required=True,
        action="append",
        type=Path,
        metavar="FILE",
        help="a caption file, such as DATA/test.json, or plain lines; repeat it for several",
    )
    add("--json", action="store_true", help="print the scores as JSON")
    add("--no-meteor", action="store_true", help="it needs Java, and takes ten seconds to start")
    add("--write-results", type=Path, metavar="FILE", help="the hypotheses, as COCO's results JSON")


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    hypotheses, images = read_pairs(args.hypotheses, args.references)
    if out := args.write_results:
        if out.exists() and any(map(out.samefile, [args.hypotheses, *args.references])):
            raise UserError(f"--write-results {out} would replace an input")
        with atomic_file(out) as file:
            print(coco_results((image.id for image in images), hypotheses), file=file)
    if len(images) == 1:
        logger.warning(
            "CIDEr-D weighs words by their rarity among the images, so one alone scores 0"
        )
    references = [image.captions for image in images]
    scores = caption_scores(hypotheses, references)
    if not args.no_meteor and (missing := meteor_needs()):
        logger.warning(f"METEOR is left out: it needs {' and '.join(missing)}")
    elif not args.no_meteor:
        scores["meteor"] = meteor(hypotheses, references)
    if args.json:
        print(json.dumps({key: scores.get(key) for key in NAMES}))
    else:
        print(tabulate([(NAMES[k], score) for k, score in scores.items()], (), "plain", ".2f"))
