"""critic_v1.bin is the `criterion` entry after three toy updates. Never write it again."""

from pathlib import Path

import pytest
import torch

from tests import toy
from tests.rivals.setups import build


def test_version_1_is_restored_whole_and_gives_the_same_values():
    stored = torch.load(Path(__file__).with_name("critic_v1.bin"), weights_only=True)
    _, criterion = build("actor_critic --actor-critic-width 2", words=4)
    criterion.load_state_dict(stored)
    states = ({"model": {}, "criterion": each} for each in (criterion.state_dict(), stored))
    toy.assert_identical(*map(toy.learnt, states))

    network, reference = criterion.critic.fast, torch.tensor([[4, 5, 2]])
    written = torch.tensor([[5, 5, 2]])  # without token 4, which so keeps its bonus
    values = network.values(network(reference, reference), reference, written, reference.ne(1))
    assert values[:, 4].tolist() == pytest.approx([0.318569, 0.178735, -0.097452], abs=1e-5)
