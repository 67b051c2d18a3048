"""A setting comes from its own flag, the preset or the defaults, and the log names them all."""

import logging

import pytest
from fairseq import tasks
from omegaconf import OmegaConf

from s2sdm import Settings
from tests import toy

pytestmark = pytest.mark.slow

ADDITIONS_OFF = "--dm-swap-rate 0.0 --dm-agreement 0.0 --dm-synonyms 0 --dm-dropout-cut 0.0"
ADDITIONS_OFF += " --dm-tempering 0.0 --dm-copy-rate 0.0 --dm-most-mismatched 0.0"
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


def assert_agree(found, expected, flags):
    """The log leaves out the settings that are idle."""
    assert as_dict(flags).items() <= found.items()
    assert {flag: found.get(flag, value) for flag, value in expected.items()} == expected


def test_the_logged_settings_are_those_in_force_and_can_be_given_again(logged):
    for flags in ("", *(f"--dm-preset {preset}" for preset in PRESETS)):
        found = logged(flags)
        assert ("--dm-target-edit-rate" in found) == (flags[-3:] not in ("", "off"))
        assert logged(" ".join(word for pair in found.items() for word in pair)) == found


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
        assert_agree(logged(flags), defaults | as_dict(flags), flags)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_is_its_flags_and_yields_to_one_even_at_its_default(logged, preset):
    expected = logged("") | as_dict(f"{PRESETS[preset]} {ADDITIONS_OFF}")
    assert_agree(logged(f"--dm-preset {preset}"), expected, PRESETS[preset])
    own = "--dm-source-samples 2 --dm-agreement 0.5"
    assert_agree(logged(f"{own} --dm-preset {preset}"), expected | as_dict(own), own)


def test_yaml_may_spell_off_without_quotes(data):
    cfg = toy.configure(data, toy.DM)
    OmegaConf.set_struct(cfg, False)
    cfg.criterion = OmegaConf.create("_name: distribution_matching\ndm_preset: off")
    criterion = tasks.setup_task(cfg.task).build_criterion(cfg.criterion)
    assert criterion.matcher.settings == Settings.of("off")
