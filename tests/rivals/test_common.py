"""What holds for every rival."""

import pytest
import torch

from fairseq_s2sdm import UserError
from s2sdm import distributed
from tests.rivals.setups import (
    ARCHITECTURES,
    build,
    collate,
    cross_entropy,
    gradient_of,
    log_probs_of,
    random_batch,
)

ACTOR_CRITIC = "actor_critic --actor-critic-width 4 --actor-critic-warmup 0"
RIVALS = [
    *("raml", "reinforce", "rdrop", "simcut", "softmax_q", "beam_search_optimisation"),
    ACTOR_CRITIC,
]
UNK = 3


@pytest.mark.parametrize("name", RIVALS)
def test_validation_is_clean_cross_entropy(name):
    model, criterion = build(f"{name} --label-smoothing 0.1 --dropout 0.3")
    sample = random_batch(criterion)
    expected = cross_entropy(log_probs_of(model.eval(), sample["net_input"]), sample["target"], 0.1)
    torch.testing.assert_close(criterion(model, sample)[0], expected)


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize("name", RIVALS)
def test_hard_batches_give_finite_gradients(name, arch):
    flags = "--dropout 0.1 --max-target-positions 8 --report-accuracy --ignore-prefix-size 1"
    model, criterion = build(f"{name} {flags}", arch)
    at_the_limit = [4] * (min(model.max_decoder_positions(), 8) - 1)
    for pairs in ([([4], [5])], [([UNK] * 3, [UNK] * 2)], [([5], at_the_limit), ([4, 5], [])]):
        loss, _, log = criterion(model, collate(criterion, pairs))
        gradient = gradient_of(loss, model)
        assert gradient.isfinite().all()
        assert gradient.any()
        assert 0 <= log["n_correct"] <= log["total"]


@pytest.mark.parametrize("mode", ["half", "autocast"])
@pytest.mark.parametrize("name", ["softmax_q", "beam_search_optimisation", ACTOR_CRITIC])
def test_half_precision_gives_a_full_precision_loss_and_reaches_every_layer(name, mode):
    model, criterion = build(name)
    if mode == "half":
        model.half()
        criterion.half()
    with torch.autocast("cpu", torch.float16, enabled=mode == "autocast"):
        loss = criterion(model, random_batch(criterion))[0]
    loss.backward()
    assert loss.dtype == torch.float32
    for part in (model.encoder, model.decoder):
        assert 0 < part.layers[0].fc1.weight.grad.float().norm() < torch.inf


@pytest.mark.parametrize("name", ["raml", "reinforce", "simcut --simcut-rate 0.3", "softmax_q"])
def test_draws_depend_on_the_update_and_the_rank_alone(name, monkeypatch):
    model, criterion = build(name)
    sample = random_batch(criterion)

    def gradient(update, rank):
        monkeypatch.setattr(distributed, "rank", lambda: rank)
        criterion.progress.update = update
        return gradient_of(criterion(model, sample)[0], model)

    first = gradient(3, 0)
    assert not gradient(4, 0).equal(first)
    assert not gradient(3, 1).equal(first)
    torch.manual_seed(99)
    assert gradient(3, 0).equal(first)


@pytest.mark.parametrize(
    "setting",
    [
        "--raml-temperature 0",
        "--raml-samples 0",
        "--reinforce-samples 1",
        "--reinforce-mle-share 1.5",
        "--rdrop-alpha inf",
        "--simcut-rate nan",
    ],
)
def test_a_setting_that_cannot_work_is_refused_by_name(setting):
    with pytest.raises(UserError, match=f"{setting}.* cannot work"):
        build(f"{setting.split('-')[2]} {setting}")
