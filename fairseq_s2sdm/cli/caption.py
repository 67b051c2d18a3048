"""Caption photos, with the backbone and the grid that the model was trained on."""

import argparse
from pathlib import Path

from tqdm import tqdm

from fairseq_s2sdm.captioning.caption_files import coco_results
from fairseq_s2sdm.captioning.store import BATCH, image_files
from fairseq_s2sdm.captioning.task import PAPERS_BEAM
from fairseq_s2sdm.cli.options import log_to_standard_error, positive_integer, print_lines
from fairseq_s2sdm.text.readers.tables import as_cell
from fairseq_s2sdm.translating.captioner import Captioner
from s2sdm.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", type=Path, metavar="CHECKPOINT", help="or a model folder")
    add("images", nargs="+", type=Path, metavar="IMAGE", help="a photo, features, or a folder")
    add("--beam", type=positive_integer, default=PAPERS_BEAM, metavar="N", help="default: 4")
    add("--json", action="store_true", help="print COCO's results JSON, and not a line an image")
    add("--backbone", metavar="NAME", help="the backbone of training, if its folder has moved")
    add("--data", type=Path, metavar="DIR", help="check that the model is of this data folder")


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    files: list[Path] = []
    for image in args.images:
        if not image.exists():
            raise UserError(f"there is no file {image}")
        files += image_files(image) if image.is_dir() else [image]
    captioner = Captioner(args.checkpoint, args.data, args.beam, backbone=args.backbone)
    captions = []
    for start in tqdm(range(0, len(files), BATCH), unit=" batches", disable=None, delay=2):
        captions += captioner.caption(files[start : start + BATCH])
    # A file's name need not be UTF-8.
    names = [str(file).encode(errors="replace").decode() for file in files]
    if args.json:
        print_lines([coco_results(names, captions)])
    else:
        print_lines("\t".join(map(as_cell, row)) for row in zip(names, captions, strict=True))
