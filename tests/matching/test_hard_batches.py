"""Data at the edges trains with finite losses and finite weights."""

import itertools
import random

import pytest
import torch

from tests import toy

pytestmark = pytest.mark.slow

LIMIT = 16
WORDS = [f"w{number}" for number in range(20)]


def awkward_pairs(rng, words):
    def sentence():
        length = rng.choice([1, 1, LIMIT - 1, rng.randint(1, LIMIT - 1)])
        return " ".join(rng.choices(rng.choice([words, words, words[:1], ["?"]]), k=length))

    return [(sentence(), sentence()) for _ in range(24)]


def assert_trains(data, flags, arch="transformer"):
    limits = f"--max-source-positions {LIMIT} --max-target-positions {LIMIT}"
    flags = f"{flags} {limits} --dm-augmenter-warmup 2 --label-smoothing 0.1"
    trainer, batches = toy.start_training(data, flags, arch)
    dataset = trainer.task.dataset("train")
    alone = [dataset.collater([dataset[index]]) for index in range(min(len(dataset), 8))]
    for batch in itertools.islice(itertools.cycle(batches + alone), 12):
        log = trainer.train_step([batch])
        assert all(torch.as_tensor(value).isfinite() for value in log.values())
    assert "ess" in log
    for side in trainer.get_criterion().learning_sides:
        assert side.health.skipped == 0
        assert all(weight.isfinite().all() for weight in side.augmenter.parameters())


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


@pytest.mark.parametrize("kind", ["parallel", "rnn", "uniform"])
def test_one_pair_with_nothing_to_substitute(tmp_path, kind):
    assert_trains(toy.write_folder(tmp_path, [("?", "w0")], words=WORDS), toy.augmenters(kind))


def test_fifty_thousand_words(tmp_path):
    words = [f"w{number}" for number in range(50_000)]
    data = toy.write_folder(tmp_path, awkward_pairs(random.Random(1), words)[:8], words=words)
    assert_trains(data, toy.augmenters("rnn", "parallel"))
