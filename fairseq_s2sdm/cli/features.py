"""Turn a folder of photos into grids of CNN features, or import .npz and .npy features.

Run the same command again to resume, or to add new files.
"""

import argparse
from pathlib import Path

from fairseq_s2sdm.captioning.images import ARRAY_SUFFIXES, Backbone
from fairseq_s2sdm.captioning.store import check_out, image_files, store_features
from fairseq_s2sdm.cli.options import log_to_standard_error, positive_integer
from s2sdm.errors import UserError

BACKBONE, IMAGE_SIZE = "microsoft/resnet-50", 224


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("images", type=Path, metavar="IMAGES", help="a folder, with any folders below it")
    add("--out", required=True, type=Path, metavar="DIR", help="the feature store to write")
    add("--backbone", metavar="NAME", help=f"on the hub, or a folder (default: {BACKBONE})")
    add("--image-size", type=positive_integer, metavar="N", help=f"default: {IMAGE_SIZE} pixels")
    add("--grid", type=positive_integer, metavar="N", help="N×N regions (default: the backbone's)")
    add("--bf16", action="store_true", help="faster on a processor that has bfloat16")


def run(args: argparse.Namespace) -> None:
    log_to_standard_error()
    files = image_files(args.images)
    check_out(args.out)
    backbone = None
    if files[0].suffix.lower() not in ARRAY_SUFFIXES:
        size = args.image_size or IMAGE_SIZE
        backbone = Backbone(args.backbone or BACKBONE, size, args.grid, bf16=args.bf16)
    elif args.backbone or args.image_size or args.grid:
        raise UserError(f"{args.images} holds features, which need no backbone, size or grid")
    store_features(args.images, files, args.out, backbone)
