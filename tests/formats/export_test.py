"""export_v1/ was written once by `s2sdm export`. Never write it again.

Its Transformer is 8 wide, and knows the three training pairs of data_v1/ by heart. export_v2/
and export_v3/ have only the record, which is all that changed.
"""

import json
import shutil
from pathlib import Path

import pytest

from fairseq_s2sdm import Translator, UserError
from fairseq_s2sdm.text.settings import TextOptions

STORED = Path(__file__).with_name("export_v1")
RAW = STORED.with_name("data_v1") / "raw"


def test_version_1_still_translates():
    sources, targets = ((RAW / f"train.{side}").read_text("utf-8") for side in ("de", "en"))
    translator = Translator(STORED)
    assert translator.lenpen == 1.4
    assert translator.translate(sources.splitlines()) == targets.lower().splitlines()


def test_version_2_still_gives_each_direction_its_tag(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "exported")
    shutil.copytree(STORED.with_name("export_v2"), folder, dirs_exist_ok=True)
    shutil.copy(folder / "dict.en.txt", folder / "dict.fr.txt")
    assert Translator(folder).model.tags.source == ("__fr__",)
    english = Translator(folder, options=TextOptions(target_lang="en"))
    assert english.model.tags.source == ("__en__",)


def test_version_3_still_needs_each_member(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "exported")
    shutil.copytree(STORED.with_name("export_v3"), folder, dirs_exist_ok=True)
    with pytest.raises(UserError, match="member-2"):
        Translator(folder)
    shutil.copytree(STORED, folder / "member-2")
    sources = (RAW / "train.de").read_text("utf-8").splitlines()
    assert Translator(folder).translate(sources) == Translator(STORED).translate(sources)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"format_version": 4}, "format version 4, .* reads up to version 3"),
        ({"format_version": 1}, "s2sdm-export.json is damaged"),
    ],
)
def test_a_newer_or_damaged_record_is_refused_by_name(tmp_path, record, message):
    folder = shutil.copytree(STORED, tmp_path / "exported")
    (folder / "s2sdm-export.json").write_text(json.dumps(record))
    with pytest.raises(UserError, match=message):
        Translator(folder)
