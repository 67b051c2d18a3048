"""A plain `fairseq-preprocess` folder, made to look like one of `prepare` by links.

Without it, `fairseq-train` would score validation against binarised references, unknown tokens
and all, and on other text than the test scores use.
"""

import shutil
from pathlib import Path
from typing import TypeGuard

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.experiments.any_data import Data
from fairseq_s2sdm.text.binarized import binarize
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.raw_text import write_references
from fairseq_s2sdm.text.settings import FolderSettings


def needs_view(data: Data) -> TypeGuard[DataFolder]:
    if not isinstance(data, DataFolder):
        return False
    return "valid" in data.options.references or FolderSettings.load(data.path) is None


def validation_references(data: DataFolder) -> dict[int, list[str]]:
    """By row. Where there is no raw text, a reference with an unknown token is left out."""
    if "valid" in data.options.references or not needs_view(data):
        return dict(enumerate(data.all_references("valid")))
    ids, dictionary = data.target_ids("valid"), data.target_dictionary
    rows = [row for row in range(len(ids)) if dictionary.unk() not in ids[row]]
    if not rows:
        raise UserError(
            f"every validation reference in {data.path} holds unknown tokens. "
            "Give the raw text: --references valid=FILE"
        )
    return {row: [data.target_pipeline.decode(dictionary.string(ids[row]))] for row in rows}


def write_view(data: DataFolder, view: Path) -> None:
    """Replaces an earlier view, whose links break if the data folder moves."""
    shutil.rmtree(view, ignore_errors=True)
    view.mkdir(parents=True)
    data.save_text_processing(view)
    for file in data.path.resolve().glob("train*"):
        (view / file.name).symlink_to(file)

    references = validation_references(data)
    write_references(view, "valid", data.target_lang, list(references.values()))
    for language, ids, dictionary in (
        (data.source_lang, data.source_ids("valid"), data.source_dictionary),
        (data.target_lang, data.target_ids("valid"), data.target_dictionary),
    ):
        prefix = view / f"valid.{data.source_lang}-{data.target_lang}.{language}"
        binarize((dictionary.string(ids[row]) for row in references), dictionary, prefix)
