import shutil
from pathlib import Path

import pytest
import torch

from fairseq_s2sdm import Translator, UserError
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.translating.checkpoints import export_model
from tests.commands import run
from tests.text.preparing import full_disk
from tests.translating import stock_models

pytestmark = pytest.mark.slow


@pytest.fixture
def data(tmp_path_factory):
    folder = stock_models.on_prepared_data(tmp_path_factory.getbasetemp())
    return DataFolder.open(folder / "data")


@pytest.fixture
def checkpoint(data, tmp_path):
    return Path(shutil.copy(data.path.parent / "run/checkpoint_last.pt", tmp_path))


def refusal(*arguments):
    with pytest.raises(UserError) as caught:
        Translator(*arguments)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def with_dictionary(data, out, change):
    file = shutil.copytree(data.path, out) / "dict.en.txt"
    file.write_bytes(b"".join(change(file.read_bytes().splitlines(keepends=True))))
    return out


def test_the_command_gives_one_line_for_a_cut_checkpoint(checkpoint):
    checkpoint.write_bytes(checkpoint.read_bytes()[:50_000])
    result = run("s2sdm", "translate", checkpoint, stdin="Hallo\n", check=False)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert f"{checkpoint} is not a whole fairseq checkpoint" in result.stderr


@pytest.mark.parametrize(
    "content", [b"", b"PK\3\4", b"some text\n", torch.zeros(2), {"weight": torch.zeros(2)}, [1]]
)
def test_a_file_that_is_no_checkpoint(tmp_path, content):
    file = tmp_path / "other.pt"
    file.write_bytes(content) if isinstance(content, bytes) else torch.save(content, file)
    assert "fairseq checkpoint" in refusal(file)


def test_a_dictionary_of_another_size(checkpoint, data, tmp_path):
    shorter = with_dictionary(data, tmp_path / "other", lambda lines: lines[:-8])
    assert "does not fit the dictionaries" in refusal(checkpoint, shorter)


def test_a_model_folder_knows_another_dictionary_of_the_same_size(checkpoint, data, tmp_path):
    export_model(checkpoint, data, tmp_path / "model")
    other = with_dictionary(data, tmp_path / "other", reversed)
    assert "another target dictionary" in refusal(tmp_path / "model", other)


def test_a_full_disk_leaves_no_half_of_a_model_folder(checkpoint, data, tmp_path):
    with pytest.raises(OSError, match="File too large"), full_disk(after_bytes=50_000):
        export_model(checkpoint, data, tmp_path / "model")
    assert list(tmp_path.iterdir()) == [checkpoint]
