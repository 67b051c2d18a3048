"""With nothing to paraphrase, the criterion is fairseq's label-smoothed cross-entropy."""

import pytest
import torch

from s2sdm import grid
from tests import toy

pytestmark = pytest.mark.slow

SMOOTHED = "--label-smoothing 0.1 --dropout 0"
EDITING = f"{toy.PARALLEL} --dm-augmenter-warmup 0 --dm-strength 1"
NO_DROPOUT = {"lightconv": "--input-dropout 0 --weight-dropout 0"}


def assert_stock(data, flags, arch="transformer", ours=f"{toy.DM} --dm-preset off"):
    results = []
    for criterion in (toy.MLE, ours):
        trainer, batches = toy.start_training(data, f"{criterion} {SMOOTHED} {flags}", arch)
        toy.heed_input(trainer.get_model(), arch)
        padded = max(batches, key=lambda batch: batch["target"].eq(1).sum())
        results.append(toy.loss_and_gradients(trainer, padded))
    assert results[0]["gradients"]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("arch", toy.ARCHITECTURES)
def test_every_architecture(data, arch):
    assert_stock(data, NO_DROPOUT.get(arch, ""), arch)


@pytest.mark.parametrize(
    "flags",
    [
        "--sentence-avg",
        "--ignore-prefix-size 1",
        "--share-decoder-input-output-embed",
        "--left-pad-source --left-pad-target",
    ],
)
def test_stock_flags(data, flags):
    assert_stock(data, flags)


def test_the_size_of_a_chunk_changes_nothing(data, monkeypatch):
    monkeypatch.setitem(grid.CHUNK_LOGITS, "cpu", 1)
    assert_stock(data, "--share-decoder-input-output-embed")


def test_nor_does_it_with_edits(data, monkeypatch):
    flags = f"{EDITING} --dm-target-edit-rate 0.3 --dm-target-samples 2"
    results = []
    for logits in (10**6, 1):
        monkeypatch.setitem(grid.CHUNK_LOGITS, "cpu", logits)
        trainer, batches = toy.start_training(data, f"{flags} --label-smoothing 0.1")
        results.append(toy.loss_and_gradients(trainer, batches[0]))
        augmenter = trainer.get_criterion().matcher.target.augmenter
        results[-1]["augmenter"] = [parameter.grad for parameter in augmenter.parameters()]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("arch", toy.ARCHITECTURES)
def test_a_grid_of_unedited_copies(data, arch):
    samples = "--dm-source-samples 3 --dm-target-samples 2"
    rates = "--dm-source-edit-rate 0 --dm-target-edit-rate 0"
    ours = f"{toy.DM} {samples} {rates} --dm-swap-rate 0"
    assert_stock(data, NO_DROPOUT.get(arch, ""), arch, ours=ours)


def test_validation_scores_the_clean_pairs(data):
    logs = []
    for criterion in (toy.MLE, EDITING):
        trainer, batches = toy.start_training(data, f"{criterion} --label-smoothing 0.1")
        logs.append(trainer.valid_step(batches[0]))
    assert logs[0]["loss"] == logs[1]["loss"] > 0


@pytest.mark.parametrize("arch", toy.ARCHITECTURES)
def test_slicing_the_grid_changes_nothing(data, arch):
    flags = f"{EDITING} --dm-target-samples 2 {SMOOTHED}"
    results = []
    for slices in (1, 3):
        own = f"{flags} {NO_DROPOUT.get(arch, '')} --dm-grid-slices {slices}"
        trainer, batches = toy.start_training(data, own, arch)
        toy.heed_input(trainer.get_model(), arch)
        results.append(toy.loss_and_gradients(trainer, batches[0]))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
