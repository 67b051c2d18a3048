"""A user's pair augmenter, chosen by its flag."""

import runpy
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from fairseq_s2sdm import PairAugmenter, UserError
from s2sdm.augmenters.base import AUGMENTERS
from tests import toy

EXAMPLE = Path(__file__).parents[2] / "examples/pair_augmenter/__init__.py"
NUMBERS = list(map(str, range(6)))
OWN = f"{toy.DM} --dm-augmenter-warmup 0 --dm-pair-augmenters"


@pytest.fixture
def data(tmp_path):
    """The dictionary has six numbers, and the training pairs only two."""
    runpy.run_path(str(EXAMPLE))
    pairs = [(f"zimmer {number}", f"room {number}") for number in NUMBERS[:2]] * 8
    yield toy.write_folder(tmp_path, pairs, words=["zimmer", "room", *NUMBERS])
    del AUGMENTERS["renumber"]


@pytest.mark.slow
def test_the_example_teaches_numbers_that_the_corpus_lacks(data):
    trainer, batches = toy.start_training(data, f"{OWN} renumber --dm-preset off --dropout 0")
    for batch in batches * 50:
        trainer.train_step([batch])
    rows = torch.tensor([[4, number, 2] for number in range(6, 12)])
    previous = torch.tensor([[2, 5]] * 6)
    logits = trainer.get_model().eval()(rows, torch.full((6,), 3), previous)[0]
    assert logits[:, 1].argmax(dim=1).tolist() == rows[:, 1].tolist()


@pytest.mark.parametrize(
    ("names", "order"),
    [
        ("renumber", ["Consensus", "Trust", "Swaps", "Renumber"]),
        ("renumber,swaps", ["Consensus", "Trust", "Renumber", "Swaps"]),
    ],
)
def test_it_joins_the_swaps_and_does_not_replace_them(data, names, order):
    criterion = toy.start_training(data, f"{OWN} {names}")[0].get_criterion()
    assert [type(each).__name__ for each in criterion.matcher.pair_augmenters] == order


def test_it_may_change_the_sentences_lengths(data, monkeypatch):
    class Stutter(PairAugmenter):
        def __call__(self, batch):
            source, target = (torch.cat([x[:, :1], x], dim=1) for x in (batch.source, batch.target))
            return replace(batch, source=source, target=target)

    monkeypatch.setitem(AUGMENTERS, "stutter", Stutter)
    trainer, batches = toy.start_training(data, f"{OWN} stutter --report-accuracy")
    assert trainer.train_step(batches[:1])["total"] == 8 * 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--dm-pair-augmenters rnn", "choose from consensus, renumber, swaps"),
        ("--dm-source-augmenter renumber", "belongs in --dm-pair-augmenters"),
    ],
)
def test_the_wrong_flag_is_refused(data, flags, message):
    with pytest.raises(UserError, match=message):
        toy.start_training(data, f"{toy.DM} {flags}")
