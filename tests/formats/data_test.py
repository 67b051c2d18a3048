"""Each data_v*/ was written once by `s2sdm prepare`, or by `train`. Never write one again."""

import dataclasses
import itertools
import json
import shutil
from pathlib import Path

import pytest

from fairseq_s2sdm import UserError
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.parents import symbols_of
from fairseq_s2sdm.text.pipeline import TextPipeline

STORED = Path(__file__).with_name("data_v1")
KHMER, MONGOLIAN = "ខ្ញុំ\u200bអាន\u200bសៀវភៅ", "ᠨᠣᠮ\u202fᠢ ᠤᠩᠰᠢᠨᠠ"


def test_version_1_still_opens():
    data = DataFolder.open(STORED)
    assert {split: data.size(split) for split in data.splits} == {"train": 3, "valid": 1}
    assert data.references("valid") == ["The cat runs."]
    stored_source = data.source_dictionary.string(data.source_ids("valid")[0])
    assert data.source_pipeline.encode("Die Katze läuft.") == stored_source
    stored_target = data.target_dictionary.string(data.target_ids("valid")[0])
    assert data.target_pipeline.decode(stored_target) == "the cat runs."


@pytest.mark.slow
def test_version_2_still_opens():
    data = DataFolder.open(STORED.with_name("data_v2"))
    assert data.all_references("valid") == [["We study in Beijing.", "We learn in Beijing."]]
    stored_source = data.source_dictionary.string(data.source_ids("valid")[0])
    assert data.source_pipeline.encode("我们在北京学习。") == stored_source
    assert data.source_pipeline.decode(stored_source) == "我们在北京学习。"


def test_version_3_still_opens():
    data = DataFolder.open(STORED.with_name("data_v3"))
    for text, pipeline, dictionary, ids in (
        (KHMER, data.source_pipeline, data.source_dictionary, data.source_ids("valid")),
        (MONGOLIAN, data.target_pipeline, data.target_dictionary, data.target_ids("valid")),
    ):
        assert pipeline.encode(text) == dictionary.string(ids[0])
        assert pipeline.decode(dictionary.string(ids[0])) == text


def test_the_word_list_and_monolingual_text_of_version_3_still_open():
    data = DataFolder.open(STORED.with_name("data_v3_extras"))

    def text(ids):
        return data.target_pipeline.segmenter.join(data.target_dictionary.string(ids))

    senses = [("Fuchs", "fox"), ("Hund", "dog"), ("Hund", "hound")]
    assert [tuple(map(text, pair)) for pair in data.word_list()] == senses
    assert not data.trains_on_word_list
    assert list(map(text, data.target_ids("monolingual"))) == ["The fox sleeps ."]
    assert not data.has_monolingual("de")


@pytest.mark.slow
def test_the_parents_tokeniser_of_version_3_still_opens():
    """A tiny one of NLLB's kind, which gained the Cherokee letters and a tag."""
    data = DataFolder.open(STORED.with_name("data_v3_parent"))
    for text, pipeline, dictionary, ids in (
        ("the dog", data.source_pipeline, data.source_dictionary, data.source_ids("valid")),
        ("ᎾᏍᎩ ᎩᏟ", data.target_pipeline, data.target_dictionary, data.target_ids("valid")),
    ):
        assert pipeline.encode(text) == dictionary.string(ids[0])
        assert pipeline.decode(dictionary.string(ids[0])) == text
    assert "<lang:__chr__>" in data.target_dictionary
    assert symbols_of(data.target_pipeline.segmenter.tokenizer).keys() == set(dictionary.symbols)


def test_version_4_still_opens_in_each_direction():
    english = DataFolder.open(STORED.with_name("data_v4"))
    french = english.in_direction("de", "fr")
    for data, text in ((english, "The cat runs."), (french, "L'homme chante.")):
        assert data.references("valid") == [text]
        stored_target = data.target_dictionary.string(data.target_ids("valid")[0])
        assert data.target_pipeline.encode(text) == stored_target
        assert data.target_pipeline.decode(stored_target) == text
    assert (english.has_synthetic, french.has_synthetic) == (False, True)
    assert french.sources("synthetic") == ["Der Vogel läuft."]


def test_earlier_models_are_not_given_the_invisible_marks_that_they_never_saw():
    pipeline = DataFolder.open(STORED).source_pipeline
    assert pipeline.words(KHMER) == KHMER.replace("\u200b", "")
    assert pipeline.words(MONGOLIAN) == MONGOLIAN.replace("\u202f", " ")


@pytest.mark.slow
def test_codes_that_version_1_did_not_know_keep_its_rules_in_a_model_folder_too(tmp_path):
    """The rules of Azerbaijani lower I to another letter, and the Dutch ones keep dhr. whole."""
    data = DataFolder.open(STORED.with_name("data_v1_codes"))
    data.save_text_processing(tmp_path)
    for folder, side in itertools.product((data, DataFolder.open(tmp_path)), ("source", "target")):
        (text,) = data.sources("valid") if side == "source" else data.references("valid")
        ids, dictionary = getattr(data, f"{side}_ids")("valid"), getattr(data, f"{side}_dictionary")
        pipeline = getattr(folder, f"{side}_pipeline")
        assert pipeline.encode(text) == dictionary.string(ids[0])
        today = TextPipeline(dataclasses.replace(pipeline.settings, rules=None, subwords=None))
        assert today.words(text) != pipeline.words(text)


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("share", [0, 0.5, 0.9])
def test_codes_that_were_cut_short_are_refused(tmp_path, version, share):
    folder = shutil.copytree(STORED.with_name(f"data_v{version}"), tmp_path / "data")
    lines = (folder / "bpe.codes").read_bytes().splitlines(keepends=True)
    (folder / "bpe.codes").write_bytes(b"".join(lines[: int(share * len(lines))]))
    with pytest.raises(UserError, match=r"bpe.codes is cut short"):
        DataFolder.open(folder)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (json.dumps({"format_version": 5}), "format version 5, .* reads up to version 4"),
        ('{"format_version": 1, "sou', "s2sdm.json is damaged"),
    ],
)
def test_newer_or_damaged_settings_are_refused_by_name(tmp_path, settings, message):
    folder = shutil.copytree(STORED, tmp_path / "data")
    (folder / "s2sdm.json").write_text(settings)
    with pytest.raises(UserError, match=message):
        DataFolder.open(folder)
