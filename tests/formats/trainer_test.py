"""s2sdm.pt, as `MatchingTrainer` wrote it after four updates of `scripts.trained`."""

import shutil
from pathlib import Path

import torch

from tests import toy
from tests.hf import scripts

STORED = Path(__file__).with_name("trainer_v2.bin")


def test_a_checkpoints_augmenter_is_restored_whole(tmp_path):
    shutil.copyfile(STORED, tmp_path / "s2sdm.pt")
    trainer = scripts.trainer_of(tmp_path)
    trainer.resumed = tmp_path
    trainer.begin_matching(trainer.get_train_dataloader())
    stored = torch.load(STORED, weights_only=True)
    assert stored["source"]["weights"]["preferences"].any()
    states = (trainer.matcher.state_dict(), stored)
    toy.assert_identical(*(toy.learnt({"model": {}, "criterion": each}) for each in states))
