"""A subword model is shared whole, and says nothing of the machine that made it."""

import json

import pytest
import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from fairseq_s2sdm import UserError
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.settings import TextOptions
from tests.text.preparing import PAIRS, contents, prepare_pairs


@pytest.mark.parametrize("version", [1, 3])
def test_a_sentencepiece_model_that_was_cut_short_is_refused(tmp_path, version):
    folder = prepare_pairs(tmp_path, PAIRS, "--subwords", "sentencepiece").path
    record = json.loads((folder / "s2sdm.json").read_text())
    (folder / "s2sdm.json").write_text(json.dumps(record | {"format_version": version}))
    DataFolder.open(folder)
    whole = (folder / "sentencepiece.model").read_bytes()
    between_pieces = ModelProto(pieces=ModelProto.FromString(whole).pieces[:-5]).ByteSize()
    for size in (0, between_pieces, between_pieces + 1, len(whole) - 1):
        (folder / "sentencepiece.model").write_bytes(whole[:size])
        with pytest.raises(UserError, match=r"sentencepiece.model is cut short"):
            DataFolder.open(folder)


def test_codes_with_other_line_endings_split_as_before(tmp_path):
    data = prepare_pairs(tmp_path, PAIRS)
    expected, codes = data.source_pipeline.encode(PAIRS[0][0]), data.path / "bpe.codes"
    codes.write_bytes(codes.read_bytes().replace(b"\n", b"\r\n"))
    assert DataFolder.open(data.path).source_pipeline.encode(PAIRS[0][0]) == expected


def test_a_model_folder_does_not_say_where_sentencepiece_was_trained(tmp_path):
    folder = prepare_pairs(tmp_path, PAIRS, "--subwords", "sentencepiece").path
    (folder / "s2sdm.json").unlink()
    sentencepiece.SentencePieceTrainer.train(
        input=tmp_path / "text.de", model_prefix=tmp_path / "own", vocab_size=60, minloglevel=2
    )
    assert bytes(tmp_path) in (tmp_path / "own.model").read_bytes()
    data = DataFolder.open(folder, TextOptions(sentencepiece_model=tmp_path / "own.model"))
    (shared := tmp_path / "shared").mkdir()
    data.save_text_processing(shared)

    assert not any(bytes(tmp_path) in content for content in contents(shared).values())
    encode = DataFolder.open(shared).source_pipeline.encode
    assert encode(PAIRS[0][0]) == data.source_pipeline.encode(PAIRS[0][0])
