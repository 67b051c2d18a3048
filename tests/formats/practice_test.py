"""practice_v1/ was written once by `save_practices`. Never write it again."""

import json
import shutil
from pathlib import Path

import pytest

from fairseq_s2sdm import Translator, UserError
from fairseq_s2sdm.translating.practice import PRACTICE_FILE

STORED = Path(__file__).with_name("practice_v1") / PRACTICE_FILE


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED.parent.with_name("export_v1"), tmp_path / "exported")


def test_version_1_still_opens_whole(folder):
    assert Translator(folder).search.kind == "beam"
    shutil.copy(STORED, folder)
    translator = Translator(folder)
    practice, habits = translator.practice, translator.practice.habits
    assert (translator.search.kind, translator.search.recall) == ("mbr", 1.5)
    assert practice.gauge == {"base": 0.1, "agreement": 0.6}
    assert (habits.spelt_in_targets, habits.spelt_in_sources) == (
        {"7": [["seven"]]},
        {"20": [["zwanzig"]]},
    )
    assert (habits.written("2,5"), habits.copies_names) == ("2.5", True)
    assert (habits.words, habits.novelty) == (["das", "Haus", "ist"], 0.25)
    assert (habits.length_ratio, habits.paragraph, habits.sentence) == (0.9, 0, 120)
    assert (habits.markup, habits.writes_with_digits) == (["%s"], False)
    assert Translator(folder, beam=5).search.kind == "beam"


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"format_version": 2}, "format version 2, .* reads up to version 1"),
        ({"format_version": 1, "directions": {"de-en": {}}}, f"{PRACTICE_FILE} is damaged"),
    ],
)
def test_a_newer_or_damaged_file_is_refused_by_name(folder, record, message):
    (folder / PRACTICE_FILE).write_text(json.dumps(record))
    with pytest.raises(UserError, match=message):
        Translator(folder)
