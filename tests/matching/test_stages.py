"""Warm-up and matching in one command, from scratch or from any checkpoint."""

import json
import logging

import pytest
import torch
from torch.nn.utils import parameters_to_vector

from tests import toy

pytestmark = pytest.mark.slow

BRIEF = f"{toy.PARALLEL} --dm-augmenter-warmup 3 --log-interval 1"


@pytest.fixture(autouse=True)
def _see_the_log(caplog):
    caplog.set_level(logging.INFO)


def stages_logged(caplog):
    records = [json.loads(r.message) for r in caplog.records if r.name == "train_inner"]
    return ["matching" if "strength" in record else "warm-up" for record in records]


@pytest.fixture(scope="module")
def mle(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mle")
    toy.train(data, f"{toy.MLE} --max-update 10", folder)
    return folder / "checkpoint_last.pt"


@pytest.fixture(scope="module")
def matched(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("matched")
    toy.train(data, f"{BRIEF} --max-update 5", folder)
    return folder / "checkpoint_last.pt"


def test_the_warm_up_leaves_the_model_as_maximum_likelihood_would(data, mle, tmp_path, caplog):
    state = toy.train(data, f"{toy.PARALLEL} --max-update 10", tmp_path)
    toy.assert_identical(toy.learnt(state)["model"], toy.learnt(torch.load(mle))["model"])
    assert "--max-update 10 ends training before matching starts" in caplog.text


@pytest.mark.parametrize("schedule", ["joint", "alternate"])
def test_the_augmenters_learn_in_the_warm_up_and_then_at_their_interval(data, schedule):
    flags = f"{toy.augmenters('rnn')} --dm-augmenter-warmup 2 --dm-schedule {schedule}"
    trainer, batches = toy.start_training(data, f"{flags} --dm-augmenter-interval 3")
    parts = [
        trainer.get_model(),
        *(side.augmenter for side in trainer.get_criterion().matcher.sides),
    ]
    moved = []
    for batch in (2 * batches)[:7]:
        before = [parameters_to_vector(part.parameters()) for part in parts]
        trainer.train_step([batch])
        after = [parameters_to_vector(part.parameters()) for part in parts]
        moved.append([not torch.equal(*pair) for pair in zip(before, after, strict=True)])
        assert all(weight.grad is None for part in parts[1:] for weight in part.parameters())
    assert moved == [[True, turn, turn] for turn in (True, True, True, False, False, True, False)]


def test_the_interval_holds_when_matching_began_under_a_shorter_warm_up(data):
    flags = f"{toy.PARALLEL} --dm-augmenter-warmup 100 --dm-augmenter-interval 4"
    stages = toy.start_training(data, flags)[0].get_criterion().matcher.stages
    stages.matching, turns = True, []
    for stages.updates in range(8, 16):
        turns.append(stages.augmenters_turn)
    assert turns == [True, False, False, False] * 2


@pytest.mark.parametrize(("epochs", "warns"), [(1, True), (2, False)])
def test_a_budget_in_epochs_is_weighed_too(data, caplog, epochs, warns):
    flags = f"{toy.PARALLEL} --dm-augmenter-warmup 3 --update-freq 2 --max-epoch {epochs}"
    trainer, batches = toy.start_training(data, flags)
    trainer.train_step(batches[:2])
    assert (f"--max-epoch {epochs} ends training before" in caplog.text) == warns


@pytest.mark.parametrize("start", ["--finetune-from-model", "--reset-optimizer --restore-file"])
def test_fine_tuning_starts_from_the_users_weights(data, mle, tmp_path, caplog, start):
    state = toy.train(data, f"{BRIEF} {start} {mle} --max-update 5 --lr 0", tmp_path)
    toy.assert_identical(toy.learnt(state)["model"], toy.learnt(torch.load(mle))["model"])
    assert stages_logged(caplog) == ["warm-up"] * 3 + ["matching"] * 2


@pytest.mark.parametrize(
    ("change", "stage"),
    [
        ("--reset-lr-scheduler --reset-meters --reset-dataloader", "matching"),
        ("--dm-target-edit-rate 0.2", "matching"),
        ("--dm-target-augmenter rnn", "warm-up"),
        ("--store-ema", "matching"),
    ],
)
def test_augmenters_that_fit_are_taken_over(data, matched, tmp_path, caplog, change, stage):
    toy.train(
        data,
        f"{BRIEF} --restore-file {matched} --reset-optimizer {change} --max-update 2",
        tmp_path,
    )
    assert stages_logged(caplog) == [stage] * 2


def test_a_moving_average_starts_from_a_checkpoint_that_has_none(data, mle, tmp_path):
    flags = f"{BRIEF} --finetune-from-model {mle} --store-ema --ema-decay 1 --max-update 1"
    state, name = toy.train(data, flags, tmp_path), "decoder.embed_tokens.weight"
    start = torch.load(mle)["model"][name]
    assert torch.equal(state["extra_state"]["ema"][name], start)
    assert not torch.equal(state["model"][name], start)


def test_going_back_to_the_stock_criterion(data, matched, tmp_path):
    state = toy.train(
        data, f"{toy.MLE} --finetune-from-model {matched} --max-update 1 --lr 0", tmp_path
    )
    toy.assert_identical(toy.learnt(state)["model"], toy.learnt(torch.load(matched))["model"])


def test_patience_and_the_other_stock_flags(data, tmp_path, caplog):
    flags = "--update-freq 2 --sentence-avg --label-smoothing 0.1 --report-accuracy --patience 1"
    search = '--eval-bleu --eval-bleu-args {"beam":1,"max_len_b":5}'
    toy.train(data, f"{BRIEF} {flags} {search} --lr 0 --max-epoch 9", tmp_path)
    assert stages_logged(caplog) == ["warm-up"] * 3 + ["matching"] * 3
    assert "valid_bleu" in caplog.text
