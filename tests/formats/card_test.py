"""card_v1/ and card_v1_members/ were written once by `Card.save`. Never write them again."""

import json
import shutil
from pathlib import Path

import pytest

from fairseq_s2sdm import UserError
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.translating.card import CARD_FILE, Card, Score
from fairseq_s2sdm.translating.checkpoint_file import with_fellows

STORED = Path(__file__).with_name("card_v1")
EXPORT = STORED.with_name("export_v1")


def test_version_1_still_opens_whole():
    card = Card.find(STORED, DataFolder.open(EXPORT))
    assert card.scores == {"de-en": Score("test", 200, 47.25, "It gives the gist.")}
    assert card.entries("de", "en") == [("Tür", "door"), ("Bank", "bank"), ("Bank", "bench")]
    assert card.entries("en", "de")[0] == ("door", "Tür")


def test_version_1_still_names_the_members():
    first = STORED.with_name("card_v1_members") / "model.pt"
    assert [file.name for file in with_fellows(first)] == ["model.pt", "model-2.pt", "model-3.pt"]
    assert with_fellows(STORED / "model.pt") == [STORED / "model.pt"]


def test_a_folder_without_a_card_has_an_empty_one():
    assert Card.find(EXPORT, DataFolder.open(EXPORT)) == Card()


def test_a_sentence_of_the_training_pairs_stays_off_the_card(tmp_path):
    data = DataFolder.open(shutil.copytree(STORED.with_name("data_v3_extras"), tmp_path / "data"))
    entries = list(zip(data.sources("dictionary"), data.references("dictionary"), strict=True))
    for side, line in (("de", data.sources("train")[0]), ("en", "A second wording.")):
        with (data.path / f"raw/dictionary.{side}").open("a", encoding="utf-8") as file:
            file.write(f"{line}\n")
    assert Card.find(tmp_path, data).entries("de", "en") == entries != []


@pytest.mark.parametrize(
    ("version", "message"), [(2, "reads up to version 1"), (1, f"{CARD_FILE} is damaged")]
)
def test_a_newer_or_damaged_card_is_refused_by_name(tmp_path, version, message):
    (tmp_path / CARD_FILE).write_text(json.dumps({"format_version": version}))
    with pytest.raises(UserError, match=message):
        Card.find(tmp_path, DataFolder.open(EXPORT))
