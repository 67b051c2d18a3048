"""captions_v1/ was written once: a feature store, a data folder, and our entries of a checkpoint.

Never write it again.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch

from fairseq_s2sdm import UserError
from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.captioning.task import CaptioningTask
from tests import toy

STORED = Path(__file__).with_name("captions_v1")


def test_version_1_still_opens():
    data = CaptionFolder(STORED / "data")
    assert data.all_references("train") == [["a dog"], ["a cat"]]
    assert data.store["dog.npy"].tolist() == [[2, 0], [0.5, 0]]
    assert data.store["cat.npy"].tolist() == [[0, 2]]


def test_the_entries_of_a_checkpoint_still_load():
    flags = f"{toy.augmenters('gaussian', 'none')} --dm-augmenter-width 1"
    trainer, _ = toy.start_training(STORED / "data", flags, "att2in")
    entries, criterion = torch.load(STORED / "entries.bin"), trainer.get_criterion()
    trainer.task.load_state_dict(entries["task_state"])
    assert trainer.task.temperature == 1
    criterion.load_state_dict(entries["criterion"])
    bias = criterion.matcher.source.augmenter.channel_logits.bias
    assert bias.tolist() == pytest.approx([-0.0009, 0.0009], abs=1e-4)


@pytest.mark.parametrize("record", ["store/store.json", "data/s2sdm-captions.json"])
def test_a_newer_folder_is_refused_by_name(tmp_path, record):
    copy = shutil.copytree(STORED, tmp_path / "copy")
    (copy / record).write_text(json.dumps({"format_version": 2}))
    with pytest.raises(UserError, match=r"json has format version 2, .* up to version 1"):
        CaptionFolder(copy / "data").fingerprint()


def test_a_newer_checkpoint_is_refused_by_name():
    state = torch.load(STORED / "entries.bin")["task_state"]
    with pytest.raises(UserError, match="checkpoint has format version 2"):
        CaptioningTask.from_state(state | {"format_version": 2})
