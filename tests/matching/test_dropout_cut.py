"""Matching trades some of the model's dropout for its own noise."""

import logging

import pytest
import torch

from tests import toy


def loss_in_matching(data, flags, arch):
    trainer, batches = toy.start_training(data, f"{toy.DM} --dm-augmenter-warmup 0 {flags}", arch)
    return toy.loss_and_gradients(trainer, batches[0])["loss"]


@pytest.mark.parametrize(
    ("arch", "given", "left"),
    [("transformer", 0.4, 0.2), ("transformer", 0.03, 0.03), ("attention_gru", 0.2, 0.05)],
)
def test_the_loss_is_that_of_a_model_built_with_less_dropout(data, arch, given, left):
    cut = loss_in_matching(data, f"--dropout {given}", arch)
    assert torch.equal(cut, loss_in_matching(data, f"--dropout {left} --dm-dropout-cut 0", arch))


@pytest.mark.parametrize(("given", "left"), [(0.4, 0.2), (0.2, 0.1), (0.05, 0.05)])
def test_so_it_is_with_label_smoothing(data, given, left):
    cut, kept = (
        loss_in_matching(data, f"--dropout 0 --label-smoothing {flags}", "transformer")
        for flags in (given, f"{left} --dm-dropout-cut 0")
    )
    assert torch.equal(cut, kept)


@pytest.mark.parametrize(
    ("flags", "rates"),
    [
        ("", [0.5, 0.3, 0.3]),
        ("--dm-dropout-cut 0", [0.5, 0.5, 0.5]),
        ("--dm-preset switchout", [0.5, 0.5, 0.5]),
    ],
)
def test_it_is_cut_once_after_the_warm_up_and_the_log_says_so(data, caplog, flags, rates):
    caplog.set_level(logging.INFO)
    flags = f"{toy.DM} --dm-augmenter-warmup 1 --dropout 0.5 {flags}"
    trainer, batches = toy.start_training(data, flags)
    for batch, rate in zip(batches[:3], rates, strict=True):
        trainer.train_step([batch])
        assert trainer.get_model().encoder.dropout_module.p == rate
    assert caplog.text.count("lowers dropout from 0.5 to 0.3") == (rates[-1] == 0.3)
