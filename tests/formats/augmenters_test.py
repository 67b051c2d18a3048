"""Each augmenters_v*.bin is the `criterion` entry of a toy run's checkpoint. Never write one again.

The rest of a checkpoint is fairseq's format. The log-probabilities are those of its own release.
"""

from pathlib import Path

import pytest
import torch
from fairseq import checkpoint_utils

from fairseq_s2sdm import UserError
from s2sdm.augmenters.storage import restore_augmenter
from tests import toy

STORED = Path(__file__).with_name("augmenters_v1.bin")
WITH_SYNONYMS = STORED.with_name("augmenters_v2.bin")
DEFAULTS = f"{toy.DM} --dm-augmenter-width 4 --dm-augmenter-warmup 3"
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
    expected = toy.learnt({"model": {}, "criterion": stored | {"s2sdm_format_version": 2}})
    toy.assert_identical(toy.learnt_by(trainer)["criterion"], expected["criterion"])
    assert "matching" in trainer.train_step(batches[:1])


@pytest.fixture
def two_spellings(tmp_path):
    return toy.write_folder(tmp_path, toy.with_two_spellings(200))


def test_version_2_gives_the_same_distribution_and_is_restored_whole(two_spellings):
    stored = torch.load(WITH_SYNONYMS, weights_only=True)
    rates = "--dm-source-edit-rate 0.05 --dm-target-edit-rate 0.05"
    trainer, _ = toy.start_training(two_spellings, f"{toy.PARALLEL} {DEFAULTS} {rates}")
    augmenter = restore_augmenter(stored, "target", trainer.task.target_dictionary)
    found = augmenter.log_prob(torch.tensor([[4, 5, 6, 2]]), torch.tensor([[[4, 18, 6, 2]]]))
    assert found.item() == pytest.approx(-2.72693, abs=1e-4)
    trainer.get_criterion().load_state_dict(stored)
    expected = toy.learnt({"model": {}, "criterion": stored})["criterion"]
    toy.assert_identical(toy.learnt_by(trainer)["criterion"], expected)


def test_a_lexical_table_gives_the_same_distribution_and_is_restored_whole(tmp_path):
    stored = torch.load(STORED.with_name("augmenters_v2_lexical.bin"), weights_only=True)
    data = toy.write_folder(tmp_path, toy.in_subwords(toy.with_two_spellings(200)))
    trainer, _ = toy.start_training(data, toy.DM)
    words = trainer.task.source_dictionary
    reference = words.encode_line("▁de1 ▁de2").long().unsqueeze(0)
    drawn = restore_augmenter(stored, "source", words).sample(reference, 1000)
    lines = (words.string(row[row.ne(words.pad())]) for row in drawn.tokens[0])
    found = dict(zip(lines, drawn.log_prob[0].tolist(), strict=True))
    assert (found["▁de 1 ▁de2"], found["▁DE1 ▁de2"]) == pytest.approx((-2.7892, -3.835), abs=1e-3)
    trainer.get_criterion().load_state_dict(stored)
    for side in ("source", "target"):  # its width was idle, and is no longer given
        stored[side]["settings"]["width"] = 64
    expected = toy.learnt({"model": {}, "criterion": stored})["criterion"]
    toy.assert_identical(toy.learnt_by(trainer)["criterion"], expected)


@pytest.mark.slow
def test_a_run_without_synonyms_goes_on_with_them(two_spellings, tmp_path):
    first = "--dm-source-augmenter parallel --dm-target-augmenter parallel --dm-synonyms 0"
    toy.train(two_spellings, f"{DEFAULTS} {first} --max-update 4", tmp_path / "run")
    state = toy.train(two_spellings, f"{DEFAULTS} --max-update 5", tmp_path / "run")["criterion"]
    assert state["updates"] == 5
    assert "synonyms.tokens" in state["source"]["weights"].keys() & state["source"]["prior"].keys()


@pytest.mark.slow
@pytest.mark.parametrize("fade", [None, 0.5])
def test_fairseq_validate_opens_a_checkpoint_with_the_flags_of_0_1_0(tmp_path, fade):
    data = toy.write_folder(tmp_path / "data", toy.word_for_word(16))
    state = toy.train(data, f"{toy.DM} --max-update 1", tmp_path)
    state["cfg"]["criterion"]["dm_swap_fade"] = fade
    state["cfg"]["criterion"]["dm_target_edit_rate"] = 0.1  # idle, and so refused in training
    torch.save(state, tmp_path / "old.pt")
    # These are the command's own two steps.
    _, cfg, task = checkpoint_utils.load_model_ensemble_and_task([str(tmp_path / "old.pt")])
    assert task.build_criterion(cfg.criterion).matcher.settings.swap_rate == 0.3


def test_a_newer_version_is_refused_by_name(stored, training):
    trainer, newer = training[0], {**stored, "s2sdm_format_version": 3}
    message = "augmenters has format version 3, and this fairseq-s2sdm reads up to version 2"
    with pytest.raises(SystemExit, match=message):
        trainer.get_criterion().load_state_dict(newer)
    with pytest.raises(UserError, match=message):
        restore_augmenter(newer, "target", trainer.task.target_dictionary)
