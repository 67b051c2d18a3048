"""data_v1/ and data_v2/ were each written once by `s2sdm prepare`. Never write them again."""

import json
import shutil
from pathlib import Path

import pytest

from fairseq_s2sdm import UserError
from fairseq_s2sdm.text.folder import DataFolder

STORED = Path(__file__).with_name("data_v1")


def test_version_1_still_opens():
    data = DataFolder.open(STORED)
    assert {split: data.size(split) for split in data.splits} == {"train": 3, "valid": 1}
    assert data.references("valid") == ["The cat runs."]
    stored_source = data.source_dictionary.string(data.source_ids("valid")[0])
    assert data.source_pipeline.encode("Die Katze läuft.") == stored_source
    stored_target = data.target_dictionary.string(data.target_ids("valid")[0])
    assert data.target_pipeline.decode(stored_target) == "the cat runs."


def test_version_2_still_opens():
    data = DataFolder.open(STORED.with_name("data_v2"))
    assert data.all_references("valid") == [["We study in Beijing.", "We learn in Beijing."]]
    stored_source = data.source_dictionary.string(data.source_ids("valid")[0])
    assert data.source_pipeline.encode("我们在北京学习。") == stored_source
    assert data.source_pipeline.decode(stored_source) == "我们在北京学习。"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (json.dumps({"format_version": 3}), "format version 3, .* reads up to version 2"),
        ('{"format_version": 1, "sou', "s2sdm.json is damaged"),
    ],
)
def test_newer_or_damaged_settings_are_refused_by_name(tmp_path, settings, message):
    folder = shutil.copytree(STORED, tmp_path / "data")
    (folder / "s2sdm.json").write_text(settings)
    with pytest.raises(UserError, match=message):
        DataFolder.open(folder)
