"""augmenters_v1.bin is the `criterion` entry of a toy run's checkpoint. Never write it again.

The rest of a checkpoint is fairseq's format. The log-probabilities are those of its own release.
"""

from pathlib import Path

import pytest
import torch

from fairseq_s2sdm import UserError
from fairseq_s2sdm.augmenters.storage import restore_augmenter
from tests import toy

STORED = Path(__file__).with_name("augmenters_v1.bin")
FLAGS = f"{toy.augmenters('rnn', 'parallel')} --dm-augmenter-width 4 --dm-augmenter-warmup 3"


@pytest.fixture
def stored():
    return torch.load(STORED, weights_only=True)


@pytest.fixture
def training(tmp_path):
    return toy.start_training(toy.write_folder(tmp_path, toy.word_for_word(40)), FLAGS)


@pytest.mark.parametrize(("side", "log_prob"), [("source", -5.16460), ("target", -5.00082)])
def test_version_1_gives_the_same_distribution(stored, training, side, log_prob):
    dictionary = getattr(training[0].task, f"{side}_dictionary")
    augmenter = restore_augmenter(stored, side, dictionary)
    found = augmenter.log_prob(torch.tensor([[4, 5, 6, 2]]), torch.tensor([[[4, 7, 6, 2]]]))
    assert found.item() == pytest.approx(log_prob, abs=1e-4)


def test_version_1_is_restored_whole_and_goes_on_matching(stored, training):
    trainer, batches = training
    trainer.get_criterion().load_state_dict(stored)
    expected = toy.learnt({"model": {}, "criterion": stored})["criterion"]
    toy.assert_identical(toy.learnt_by(trainer)["criterion"], expected)
    assert "ess" in trainer.train_step(batches[:1])


def test_a_newer_version_is_refused_by_name(stored, training):
    trainer, newer = training[0], {**stored, "s2sdm_format_version": 2}
    message = "in format 2, and this release reads up to format 1"
    with pytest.raises(SystemExit, match=message):
        trainer.get_criterion().load_state_dict(newer)
    with pytest.raises(UserError, match=message):
        restore_augmenter(newer, "target", trainer.task.target_dictionary)
