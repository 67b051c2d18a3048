"""The rates that the swapper is given over real runs of `fairseq-train`."""

import pytest

from fairseq_s2sdm.augmenters import swaps
from fairseq_s2sdm.augmenters.swaps import PhraseSwapper
from tests import toy

pytestmark = pytest.mark.slow

FLAGS = f"{toy.DM} --dm-augmenter-warmup 2 --dm-swap-rate 0.4 --batch-size 16 --disable-validation"


@pytest.fixture
def data(tmp_path, monkeypatch):
    """It counts as large."""
    monkeypatch.setattr(swaps, "FADE_BEGINS", 0)
    monkeypatch.setattr(swaps, "FADE_IS_WHOLE", 1)
    return toy.write_folder(tmp_path, toy.word_for_word(32))


@pytest.fixture
def rates(monkeypatch):
    given, swap = [], PhraseSwapper.swap

    def watched(self, source, target, rate):
        given.append(rate)
        return swap(self, source, target, rate)

    monkeypatch.setattr(PhraseSwapper, "swap", watched)
    return given


@pytest.fixture
def rates_of(data, rates):
    def train(flags, folder="run"):
        rates.clear()
        toy.train(data, f"{FLAGS} {flags}", data / folder)
        return rates

    return train


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--max-update 6", [0.4, 0.3, 0.2, 0.1]),
        ("--max-update 6 --max-epoch 50", [0.4, 0.3, 0.2, 0.1]),
        ("--max-update 6 --dm-swap-fade 0.5", [0.4, 0.35, 0.3, 0.25]),
        ("--max-update 6 --dm-swap-fade 0", [0.4] * 4),
    ],
)
def test_the_rate_falls_in_a_line_from_the_warm_up_to_the_last_update(rates_of, flags, expected):
    assert rates_of(flags) == pytest.approx(expected)


@pytest.mark.parametrize(("begins", "last_rate"), [(2, 0.4), (0.5, 0.25), (-1, 0.1)])
def test_by_default_a_larger_corpus_fades_further(rates_of, monkeypatch, begins, last_rate):
    tokens = sum(len(target.split()) + 1 for _, target in toy.word_for_word(32))
    monkeypatch.setattr(swaps, "FADE_BEGINS", begins * tokens)
    monkeypatch.setattr(swaps, "FADE_IS_WHOLE", (begins + 1) * tokens)
    assert rates_of("--max-update 6")[-1] == pytest.approx(last_rate)


def test_a_budget_in_epochs_fades_too(rates_of):
    first_of_each_epoch = rates_of("--max-epoch 5 --max-update 1000")[::2]
    assert first_of_each_epoch == pytest.approx([0.4, 0.3, 0.2, 0.1])


def test_a_longer_budget_joins_its_own_line_and_fine_tuning_starts_again(rates_of, data):
    rates_of("--max-update 4")
    assert rates_of("--max-update 6") == pytest.approx([0.2, 0.1])
    start = f"--finetune-from-model {data / 'run/checkpoint_last.pt'}"
    assert rates_of(f"{start} --max-update 4", "tuned") == pytest.approx([0.4, 0.3, 0.2, 0.1])


@pytest.mark.parametrize(("flags", "warns"), [("", True), ("--dm-swap-fade 0", False)])
def test_with_no_budget_the_rate_stays_and_the_log_says_so(data, rates, caplog, flags, warns):
    trainer, batches = toy.start_training(data, f"{FLAGS} {flags}")
    for batch in batches * 3:
        trainer.train_step([batch])
    assert rates == [0.4] * 4
    assert ("the swaps cannot fade" in caplog.text) == warns
