import functools

import pytest
import torch

from fairseq_s2sdm.plugin.data import batch_of
from fairseq_s2sdm.rivals import actor_critic
from s2sdm import grid
from tests import toy
from tests.rivals.setups import (
    assert_same_loss,
    build,
    collate,
    cross_entropy,
    gradient_of,
    log_probs_of,
    random_batch,
)
from tests.rivals.test_reinforce import EOS, PAD, bleu, every_sample, exact_risk, policy_of

SMALL = "actor_critic --actor-critic-width 8"
ACTING = f"{SMALL} --actor-critic-warmup 0"
PAIR, LIMIT = ([4, 5, 5], [5, 4]), 3
LENGTH = len(PAIR[1]) + 1


def exact_values(model, sample):
    """A function from a prefix to each token's reward to come, by enumerating what may follow."""

    @functools.cache
    def final_scores(prefix):
        ids = [(*prefix, token) for token in range(len(model.decoder.dictionary))]
        return torch.tensor([expected_score(each) if each[-1] != PAD else 0 for each in ids])

    def expected_score(ids):
        if ids[-1] == EOS or len(ids) == LIMIT:
            return bleu(ids, PAIR[1])
        policy = policy_of(model, sample, torch.tensor([[*ids, EOS]]))[0, -1].exp()
        return (policy @ final_scores(ids)).item()

    return lambda prefix: LENGTH * (final_scores(prefix) - bleu(prefix, PAIR[1]))


def prefixes_of(targets):
    rows = [row[row.ne(PAD)].tolist() for row in targets]
    return [tuple(row[:step]) for row in rows for step in range(len(row))]


def test_with_exact_values_the_gradient_is_exact_and_the_critic_has_no_error():
    model, criterion = build(ACTING, "attention_gru", words=2)
    sample = collate(criterion, [PAIR])
    targets, log_probs = every_sample(model, sample, LIMIT)
    values_after = exact_values(model, sample)
    values = torch.stack([values_after(prefix) for prefix in prefixes_of(targets)])
    # Weighting each sample by its probability gives the expectation.
    chances = log_probs.detach().exp()[:, None].expand_as(targets)[targets.ne(PAD)]
    batch = batch_of(sample, criterion.task)
    rewards = LENGTH * criterion.reward(targets[None], batch.all_references)
    criterion.progress.dummy_batch = True

    criterion.critic.fast.values = criterion.critic.slow.values = lambda *_: values
    assert criterion.act(model, batch, targets[None], rewards)[1]["critic_error"] < 1e-8

    criterion.critic.fast.values = lambda *_: values * chances[:, None]
    surrogate, _ = criterion.act(model, batch, targets[None], rewards)
    expected = gradient_of(LENGTH * exact_risk(model, sample, LIMIT), model)
    assert (gradient_of(surrogate, model) - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.slow
def test_the_critic_learns_the_enumerated_values_and_then_teaches_the_reference():
    flags = "--actor-critic-lr 0.02 --actor-critic-target-rate 0.3 --actor-critic-samples 64"
    flags += f" --actor-critic-mle-share 0 --max-target-positions {LIMIT}"
    model, criterion = build(f"{SMALL} {flags} --actor-critic-warmup 60", "lstm", words=2)
    sample = collate(criterion, [PAIR])

    def train(updates, lr):
        optimiser = torch.optim.Adam(model.parameters(), lr)
        for _ in range(updates):
            optimiser.zero_grad()
            criterion(model, sample)[0].backward()
            optimiser.step()
            criterion.end_update(model)
            criterion.progress.update += 1

    train(60, lr=0)
    targets, log_probs = every_sample(model, sample, LIMIT)
    scored, references = targets.ne(PAD), sample["target"].expand(len(targets), -1)
    network, values_after = criterion.critic.fast, exact_values(model, sample)
    learnt = network.values(network(references, targets), references, targets, scored)
    exact = torch.stack([values_after(prefix) for prefix in prefixes_of(targets)])
    learnt, exact = (each.gather(1, targets[scored][:, None])[:, 0] for each in (learnt, exact))
    chances = log_probs.exp()[:, None].expand_as(targets)[scored]
    assert chances @ (learnt - exact).square() < 0.05 * (chances @ exact.square())

    assert exact_risk(model, sample, LIMIT) > 0.5
    train(80, lr=0.01)
    assert exact_risk(model, sample, LIMIT) < 0.1


def test_a_token_earns_the_bonus_only_as_often_as_the_reference_has_it():
    network = build(SMALL)[1].critic.fast
    torch.nn.init.ones_(network.shared_and_bonus.bias[1:])  # all else starts at zero
    references = torch.tensor([[4, 5, 4, EOS], [6, EOS, PAD, PAD]])
    samples = torch.tensor([[4, 4, 4, 5, EOS], [4, 6, EOS, PAD, PAD]])
    values = network.values(network(references, samples), references, samples, samples.ne(PAD))
    first, second = [{4, 5}, {4, 5}, {5}, {5}, set()], [{6}, {6}, set()]
    found = [set(row.nonzero()[:, 0].tolist()) for row in values]
    assert found == [{*words, EOS} for words in first + second]


def test_the_critics_gradient_does_not_depend_on_the_chunks(monkeypatch):
    def gradient():
        model, criterion = build(ACTING)
        for _ in range(2):  # its output layers start at zero, and pass nothing back
            criterion.end_update(model)
            criterion(model, random_batch(criterion))
        return torch.cat([weight.grad.flatten() for weight in criterion.critic.fast.parameters()])

    whole = gradient()
    monkeypatch.setitem(grid.CHUNK_LOGITS, "cpu", 1)
    torch.testing.assert_close(gradient(), whole, rtol=1e-3, atol=1e-5)


def test_the_model_trains_by_cross_entropy_for_a_quarter_of_the_run():
    model, criterion = build(f"{SMALL} --max-update 8 --label-smoothing 0.1")
    sample = random_batch(criterion)
    for update in range(3):
        loss = criterion(model, sample)[0]
        expected = cross_entropy(log_probs_of(model, sample["net_input"]), sample["target"], 0.1)
        if update < 2:
            assert_same_loss(loss, expected, model)
        criterion.end_update(model)
    assert loss < expected / 2
    assert criterion.critic.fast.shared_and_bonus.weight.any()


def test_a_warm_up_that_outlasts_the_run_is_warned_of(caplog):
    model, criterion = build(f"{SMALL} --max-update 8 --actor-critic-warmup 8")
    criterion.begin_epoch(model)
    assert "maximum likelihood only" in caplog.text


@pytest.mark.parametrize("wasted", ["overflow", "dummy batch"])
def test_a_wasted_batch_leaves_no_trace_in_the_critic(wasted):
    states = []
    for wastes in (False, True):
        model, criterion = build(ACTING)
        if wastes:
            criterion.progress.dummy_batch = wasted == "dummy batch"
            criterion(model, collate(criterion, [PAIR]))
            if wasted == "overflow":
                criterion.abandon_update()
        criterion.progress.dummy_batch = False
        criterion(model, random_batch(criterion))
        criterion.end_update(model)
        states.append(toy.learnt({"model": {}, "criterion": criterion.state_dict()}))
    toy.assert_identical(*states)


def test_a_critic_of_another_width_is_left_and_a_newer_format_is_refused(caplog):
    state = build(SMALL)[1].state_dict() | {"updates": 5}
    _, criterion = build("actor_critic --actor-critic-width 4")
    criterion.load_state_dict(state)
    assert criterion.critic.updates == 0
    assert "does not fit" in caplog.text
    with pytest.raises(SystemExit, match="critic"):
        criterion.load_state_dict(state | {actor_critic.VERSION_KEY: 2})
