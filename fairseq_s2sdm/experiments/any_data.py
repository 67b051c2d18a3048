"""A comparison runs on parallel text or on captions."""

from pathlib import Path

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.options import TextOptions

Data = DataFolder | CaptionFolder


def open_data(path: Path, options: TextOptions) -> Data:
    if not CaptionFolder.is_one(path):
        return DataFolder.open(path, options)
    if options != TextOptions():
        raise UserError(f"{path} holds captions, which take no flags of languages or subwords")
    return CaptionFolder(path)
