"""Folders of `fairseq-preprocess`, which record nothing of how their text was processed."""

import pytest
from fairseq.data.encoders.moses_tokenizer import MosesTokenizer, MosesTokenizerConfig
from fairseq.data.encoders.subword_nmt_bpe import SubwordNMTBPE, SubwordNMTBPEConfig
from fairseq.options import get_preprocessing_parser
from fairseq_cli import preprocess

from fairseq_s2sdm import UserError
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.settings import TextOptions
from tests.text.preparing import write_sides

KNOWN = ("Es ist ge@@ kocht .", "It &apos;s cook@@ ed .")
UNKNOWN = ("Es ist roh .", "It &apos;s raw .")


@pytest.fixture
def folder(tmp_path):
    train = write_sides(tmp_path / "train", [KNOWN] * 2)
    test = write_sides(tmp_path / "test", [KNOWN, UNKNOWN])
    flags = f"-s de -t en --trainpref {train} --testpref {test} --destdir {tmp_path / 'bin'}"
    preprocess.main(get_preprocessing_parser().parse_args(flags.split()))
    return tmp_path / "bin"


def references(folder, text, tokenizer="moses"):
    (file := folder / "references").write_bytes(text.encode())
    options = TextOptions(tokenizer=tokenizer, references={"test": file})
    return DataFolder.open(folder, options).references("test")


@pytest.mark.parametrize(
    ("tokenizer", "expected"), [(None, "It &apos;s cooked ."), ("moses", "It's cooked.")]
)
def test_subwords_are_joined_with_no_flag(folder, tokenizer, expected):
    data = DataFolder.open(folder, TextOptions(tokenizer=tokenizer))
    assert data.references("train") == [expected] * 2


def test_references_with_unknown_tokens_are_never_scored(folder):
    with pytest.raises(UserError, match=r"1 of the 2 test references .* --references test=FILE"):
        DataFolder.open(folder).references("test")
    assert references(folder, "\ufeffIt's cooked.\r\nIt's raw.\r\n\r\n") == [
        "It's cooked.",
        "It's raw.",
    ]


@pytest.mark.parametrize(
    ("text", "tokenizer", "message"),
    [
        ("It's cooked.\n", "moses", "has 1 lines, but the test split has 2"),
        ("a\nb\nc\n", "moses", "has 3 lines, but the test split has 2"),
        (f"{KNOWN[1]}\n{UNKNOWN[1]}\n", "moses", "holds subwords"),
        ("▁It ' s\n▁raw\n", "moses", "holds subwords"),
        ("It's cooked.\nIt's <unk>.\n", "moses", "line 2, holds an unknown token"),
        ("It's cooked.\nIt's raw.\n", None, "add --tokenizer moses"),
    ],
)
def test_unfit_references_are_refused(folder, text, tokenizer, message):
    with pytest.raises(UserError, match=message):
        references(folder, text, tokenizer)


def test_the_other_direction(folder):
    data = DataFolder.open(folder, TextOptions(source_lang="en"))
    assert data.references("train") == ["Es ist gekocht ."] * 2


def test_raw_text_needs_the_codes_and_they_must_be_codes(folder):
    with pytest.raises(UserError, match="--bpe-codes FILE"):
        DataFolder.open(folder).source_pipeline.encode("Es")
    (codes := folder / "codes").write_text("one two three\n")
    with pytest.raises(UserError, match="not a file of subword-nmt's BPE codes"):
        DataFolder.open(folder, TextOptions(bpe_codes=codes)).source_pipeline.encode("Es")


def test_a_dictionary_that_an_editor_saved(folder):
    before = DataFolder.open(folder).target_dictionary
    file = folder / "dict.en.txt"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert DataFolder.open(folder).target_dictionary == before
    file.write_bytes(b"")
    with pytest.raises(UserError, match=r"dict\.en\.txt is empty"):
        DataFolder.open(folder)


@pytest.mark.parametrize("ending", ["bin", "idx"])
@pytest.mark.parametrize("kept_bytes", [0, 12, -2])
def test_a_cut_file_is_named(folder, ending, kept_bytes):
    file = folder / f"train.de-en.de.{ending}"
    file.write_bytes(file.read_bytes()[:kept_bytes])
    with pytest.raises(UserError, match="missing or damaged"):
        DataFolder.open(folder).size("train")


@pytest.mark.parametrize("splits_hyphens", [False, True])
@pytest.mark.parametrize("escapes", [False, True])
def test_raw_text_is_encoded_as_fairseqs_own_encoders_did(tmp_path, splits_hyphens, escapes):
    raw = 'It\'s a well-known "cook".'
    (codes := tmp_path / "codes").write_text("#version: 0.2\nc o\nl l</w>\n")
    moses = MosesTokenizer(
        MosesTokenizerConfig(moses_no_dash_splits=not splits_hyphens, moses_no_escape=not escapes)
    )
    expected = SubwordNMTBPE(SubwordNMTBPEConfig(bpe_codes=str(codes))).encode(moses.encode(raw))
    train = write_sides(tmp_path / "train", [("x", expected)])
    flags = f"-s de -t en --trainpref {train} --destdir {tmp_path / 'bin'}"
    preprocess.main(get_preprocessing_parser().parse_args(flags.split()))
    data = DataFolder.open(tmp_path / "bin", TextOptions(tokenizer="moses", bpe_codes=codes))
    assert data.target_pipeline.encode(raw) == expected
    assert data.references("train") == [raw]
