"""A setting comes from its own flag, the preset or the defaults, and the log names them all."""

import logging

import pytest
from fairseq import tasks
from omegaconf import OmegaConf

from tests import toy

pytestmark = pytest.mark.slow

ADDITIONS_OFF = "--dm-swap-rate 0.0 --dm-agreement 0.0 --dm-synonyms 0 --dm-dropout-cut 0.0"
ADDITIONS_OFF += " --dm-tempering 0.0"
PRESETS = {
    "paper": "--dm-source-augmenter rnn --dm-target-augmenter rnn --dm-target-samples 2 "
    "--dm-source-edit-rate 0.05 --dm-target-edit-rate 0.1 --dm-schedule alternate "
    "--dm-augmenter-interval 4 --dm-source-regulariser entropy --dm-source-credit weights",
    "switchout": "--dm-source-augmenter uniform --dm-target-augmenter uniform "
    "--dm-source-samples 1 --dm-source-edit-rate 0.1 --dm-target-edit-rate 0.1",
    "off": "--dm-source-augmenter none --dm-target-augmenter none --dm-source-samples 1",
}


def as_dict(flags):
    words = flags.split()
    return dict(zip(words[::2], words[1::2], strict=True))


@pytest.fixture
def logged(data, caplog):
    def settings(flags):
        with caplog.at_level(logging.INFO):
            toy.start_training(data, f"{toy.DM} --dm-augmenter-warmup 3 {flags}")
        lines = [line for line in caplog.messages if line.startswith("settings in force: ")]
        return as_dict(lines[-1].partition(": ")[2])

    return settings


def test_no_flag_moves_another(logged):
    defaults = logged("")
    for flags in (
        "--dm-source-edit-rate 0.0",
        "--dm-target-edit-rate 0.0",
        "--dm-source-augmenter rnn",
        "--dm-source-augmenter none",
        "--dm-target-augmenter rnn",
        "--dm-target-augmenter none",
    ):
        assert logged(flags) == defaults | as_dict(flags)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_is_its_flags_and_yields_to_one_even_at_its_default(logged, preset):
    expected = logged("") | as_dict(f"{PRESETS[preset]} {ADDITIONS_OFF}")
    assert logged(f"--dm-preset {preset}") == expected
    own = "--dm-schedule joint --dm-agreement 0.5"
    assert logged(f"{own} --dm-preset {preset}") == expected | as_dict(own)


def test_yaml_may_spell_off_without_quotes(data):
    cfg = toy.configure(data, toy.DM)
    OmegaConf.set_struct(cfg, False)
    cfg.criterion = OmegaConf.create("_name: distribution_matching\ndm_preset: off")
    criterion = tasks.setup_task(cfg.task).build_criterion(cfg.criterion)
    assert (criterion.cfg.dm_source_augmenter, criterion.cfg.dm_swap_rate) == ("none", 0)
