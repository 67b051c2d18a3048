import pytest
import torch

from fairseq_s2sdm import AugmenterSettings, Batch
from s2sdm import Settings
from s2sdm.augmenters.base import build_augmenter
from s2sdm.optimiser import WINDOW, HealthWatch
from s2sdm.sides import Side
from tests import toy


def warnings_of(caplog, kind, spoil, stepped=True):
    torch.manual_seed(1)
    words = toy.dictionary_of(f"w{number}" for number in range(40))
    augmenter = build_augmenter(words, AugmenterSettings(kind, 0.1, width=8))
    spoil(augmenter)
    side = Side("target", augmenter, Settings(target_samples=2, fidelity="edit"))
    draw = side.draw(Batch(None, torch.randint(5, 44, (64, 8)), None, pad=1))
    watch = HealthWatch("target", augmenter)
    for _ in range(3 * WINDOW):
        watch.observe(draw)
        watch.end_update(stepped)
    return caplog.messages


@pytest.mark.parametrize(
    ("kind", "spoil", "stepped", "complaint"),
    [
        ("rnn", lambda a: a.copy_bonus.fill_(40), True, "collapsed: it edits 0.0%"),
        ("rnn", lambda a: a.copy_bonus.fill_(0), True, "run away: it edits"),
        ("parallel", lambda a: a.token_counts[0, 4].fill_(1e6), True, "edits write 'w0'"),
        ("parallel", lambda a: None, False, "not finite"),
    ],
)
def test_a_sick_augmenter_is_reported_once_with_a_flag(caplog, kind, spoil, stepped, complaint):
    (message,) = warnings_of(caplog, kind, spoil, stepped)
    assert complaint in message
    assert "--dm-augmenter-lr" in message


@pytest.mark.parametrize("kind", ["parallel", "rnn"])
def test_a_healthy_one_is_not(caplog, kind):
    assert warnings_of(caplog, kind, lambda augmenter: None) == []
