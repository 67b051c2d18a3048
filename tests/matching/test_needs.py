"""A flag is refused just if it leaves the model as it is, which training shows."""

import copy

import pytest
import torch
from fairseq import tasks
from fairseq.trainer import Trainer

from fairseq_s2sdm import UserError
from s2sdm.settings import as_flag
from tests import toy
from tests.captioning import scenes

pytestmark = pytest.mark.slow

COMMON = f"{toy.DM} --dm-augmenter-warmup 0 --optimizer sgd --lr 0.1 --dropout 0.2"
OTHER_VALUES = {
    **{"dm_source_edit_rate": 0.6, "dm_target_edit_rate": 0.6, "dm_swap_rate": 0.9},
    **{"dm_strength": 0.4, "dm_agreement": 900, "dm_tempering": 2, "dm_synonyms": 0},
    **{"dm_dropout_cut": 0.05, "dm_schedule": "alternate", "dm_augmenter_interval": 3},
    **{"dm_fidelity": "edit", "dm_source_regulariser": "entropy", "dm_source_credit": "weights"},
    **{"dm_source_regulariser_weight": 90, "dm_augmenter_width": 4, "dm_augmenter_lr": 0.05},
    **{"dm_sampling_interval": 2},
}
STRONG = "--dm-strength 1 --dm-source-edit-rate 0.4 --dm-augmenter-lr 0.5"
CASES = {
    "default": STRONG,
    "one source": "--dm-strength 1 --dm-source-samples 1 --dropout 0.05",
    "not learnt": "--dm-strength 1 --dm-augmenter-lr 0",
    "no strength": "--dm-strength 0",
    "off": "--dm-preset off",
    "switchout": "--dm-preset switchout",
    "parallel": f"{STRONG} --dm-source-augmenter parallel --dm-augmenter-width 8",
    "rnn target": "--dm-preset off --dm-target-augmenter rnn --dm-augmenter-width 8",
    "images": "--dm-augmenter-width 8 --dm-target-augmenter none",
}


@pytest.fixture(scope="module")
def spellings(tmp_path_factory):
    pairs = toy.in_subwords(toy.with_two_spellings(200))
    return toy.write_folder(tmp_path_factory.mktemp("spellings"), pairs)


def trained(cfg, changes, updates=6, refusing=False):
    """The model's weights, and the settings that the criterion holds to be idle."""
    cfg = copy.deepcopy(cfg)
    cfg.criterion.update(changes)
    torch.manual_seed(1)
    task = tasks.setup_task(cfg.task)
    trainer = Trainer(cfg, task, task.build_model(cfg.model), task.build_criterion(cfg.criterion))
    if not refusing:
        trainer.get_criterion().asked.clear()
    batches = list(trainer.get_train_iterator(1).next_epoch_itr())
    trainer.begin_epoch(1)
    for batch in batches[:updates]:
        trainer.train_step([batch])
    weights = torch.cat([each.detach().flatten() for each in trainer.get_model().parameters()])
    return weights, trainer.get_criterion().idle


def configured(case, spellings, folder):
    if case == "images":
        return toy.configure(
            scenes.prepared(folder, images=20), f"{COMMON} {CASES[case]}", "att2in"
        )
    return toy.configure(spellings, f"{COMMON} {CASES[case]}")


@pytest.mark.parametrize("case", CASES)
def test_what_is_held_to_be_idle_leaves_the_model_as_it_is(spellings, tmp_path, case):
    cfg = configured(case, spellings, tmp_path)
    weights, idle = trained(cfg, {}, refusing=True)
    changes = {name: value for name, value in OTHER_VALUES.items() if name in idle}
    if case in ("default", "images"):  # each of these two sources has but one
        changes["dm_source_regulariser"] = "entropy" if case == "default" else "prior"
    changed, still_idle = trained(cfg, changes)
    assert changed.equal(weights)
    assert len(changes) > 1
    assert changes.keys() <= still_idle.keys()
    with pytest.raises(UserError, match=f"{as_flag(min(changes))} .* change nothing: it needs"):
        trained(cfg, changes, refusing=True)


@pytest.mark.parametrize("case", ["default", "no strength", "parallel"])
def test_what_is_accepted_changes_the_model(spellings, tmp_path, case):
    cfg, unchanged = configured(case, spellings, tmp_path), []
    weights, _ = trained(cfg, {})
    for name, value in OTHER_VALUES.items():
        changed, idle = trained(cfg, {name: value})
        if name not in idle and changed.equal(weights):
            unchanged.append(name)
    assert unchanged == []


def test_a_checkpoints_augmenter_meets_a_need(spellings, tmp_path):
    common = f"{toy.NARROW} --dm-target-edit-rate 0.2 --disable-validation --max-update 1"
    with pytest.raises(UserError, match="--dm-augmenter-width 8 would change nothing"):
        toy.train(spellings, common, tmp_path)
    toy.train(spellings, f"{common} --dm-target-augmenter parallel", tmp_path)
    state = toy.train(spellings, f"{common} --max-update 2", tmp_path)["criterion"]
    assert (state["updates"], state["target"]["settings"]["edit_rate"]) == (2, 0.2)
