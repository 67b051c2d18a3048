"""Data at the edges trains with finite losses and finite weights."""

import itertools
import random

import pytest
import torch

from tests import toy

pytestmark = pytest.mark.slow

LIMIT = 16
WORDS = [f"w{number}" for number in range(20)]
SUBWORDS = ["▁abc", "▁ab", "▁a", "▁", "abc", "ab", "bc", "a", "b", "c"]


def awkward_pairs(rng, words):
    def sentence():
        length = rng.choice([1, 1, LIMIT - 1, rng.randint(1, LIMIT - 1)])
        return " ".join(rng.choices(rng.choice([words, words, words[:1], ["?"]]), k=length))

    return [(sentence(), sentence()) for _ in range(24)]


def assert_trains(data, flags, arch="transformer"):
    limits = f"--max-source-positions {LIMIT} --max-target-positions {LIMIT}"
    flags = f"{flags} {limits} --dm-augmenter-warmup 2 --label-smoothing 0.1"
    trainer, batches = toy.start_training(data, toy.live(flags), arch)
    dataset = trainer.task.dataset("train")
    alone = [dataset.collater([dataset[index]]) for index in range(min(len(dataset), 8))]
    for batch in itertools.islice(itertools.cycle(batches + alone), 12):
        log = trainer.train_step([batch])
        assert all(torch.as_tensor(value).isfinite() for value in log.values())
    assert "matching" in log
    for side in trainer.get_criterion().matcher.learning_sides:
        assert {int(own["step"]) for own in side.optimiser.state.values()} == {10}  # none skipped
        assert all(weight.isfinite().all() for weight in side.augmenter.parameters())
    return trainer.get_criterion().matcher


@pytest.mark.parametrize(
    ("source", "target", "flags", "arch"),
    [
        ("parallel", "parallel", "--share-all-embeddings --encoder-learned-pos", "transformer"),
        ("rnn", "rnn", "--dm-schedule alternate --decoder-learned-pos", "transformer"),
        ("rnn", "parallel", "--left-pad-source --dm-fidelity edit", "lstm"),
        ("parallel", "rnn", "--left-pad-target --dm-source-samples 1", "attention_gru"),
        ("uniform", "rnn", "--dm-target-samples 1", "lightconv"),
        ("rnn", "uniform", "--dm-source-edit-rate 0", "transformer"),
        ("none", "parallel", "--dm-target-samples 3 --ignore-prefix-size 1", "transformer"),
    ],
)
def test_any_mix_at_a_high_edit_rate(tmp_path, source, target, flags, arch):
    data = toy.write_folder(tmp_path, awkward_pairs(random.Random(flags), WORDS), words=WORDS)
    rates = "--dm-source-edit-rate 0.9 --dm-target-edit-rate 0.9"
    assert_trains(data, f"{toy.augmenters(source, target)} {rates} {flags}", arch)


@pytest.mark.parametrize(
    ("flags", "arch"),
    [
        (
            "--encoder-learned-pos --decoder-learned-pos --dm-target-augmenter lexical",
            "transformer",
        ),
        ("--left-pad-source --dm-schedule alternate --dm-source-samples 3", "lstm"),
        ("--left-pad-target --ignore-prefix-size 1", "attention_gru"),
    ],
)
def test_the_default_at_its_strongest(tmp_path, flags, arch):
    data = toy.write_folder(tmp_path, awkward_pairs(random.Random(flags), SUBWORDS), words=SUBWORDS)
    rates = "--dm-strength 1 --dm-swap-rate 1 --dm-source-edit-rate 0.9 --dm-target-edit-rate 1"
    assert assert_trains(data, f"{toy.DM} {rates} {flags}", arch).source.augmenter.preferences.any()


@pytest.mark.parametrize("kind", ["lexical", "parallel", "rnn", "uniform"])
def test_one_pair_with_nothing_to_substitute(tmp_path, kind):
    assert_trains(toy.write_folder(tmp_path, [("?", "w0")], words=WORDS), toy.augmenters(kind))


@pytest.mark.parametrize("method", [toy.augmenters("rnn", "parallel"), f"{toy.DM} --dm-strength 1"])
def test_fifty_thousand_words(tmp_path, method):
    words = [f"{mark}{number}" for mark in ("▁", "") for number in range(25_000)]
    data = toy.write_folder(tmp_path, awkward_pairs(random.Random(1), words)[:8], words=words)
    assert_trains(data, method)
