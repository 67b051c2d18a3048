"""Refuses data that no run could train on."""

import logging
from pathlib import Path

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.experiments.any_data import Data
from fairseq_s2sdm.experiments.data_view import needs_view, validation_references

logger = logging.getLogger(__name__)


def check_data(data: Data, out: Path) -> None:
    if isinstance(data, CaptionFolder):
        return  # `prepare` made it, and its fingerprint finds a missing image
    for path in (data.path, out) if needs_view(data) else (data.path,):
        if ":" in str(path.resolve()):
            raise UserError(f"fairseq splits a data path at colons: rename {path.resolve()}")
    for split in ("train", "valid"):
        if split not in data.splits:
            raise UserError(f"{data.path} has no {split} split, and training needs one")
    if not any(data.path.glob("train.*.idx")):
        raise UserError(f"{data.path} is not binarised: preprocess it without --dataset-impl raw")
    if left_out := data.size("valid") - len(validation_references(data)):
        logger.warning(
            f"{left_out:,} of {data.size('valid'):,} validation references hold unknown tokens, "
            "and are left out. To use them, give the raw text: --references valid=FILE"
        )
