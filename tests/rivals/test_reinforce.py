import dataclasses
import itertools

import pytest
import torch
import torch.nn.functional as F
from sacrebleu import BLEU

from fairseq_s2sdm.metrics.rewards import DeltaBleu
from fairseq_s2sdm.plugin import sampling
from fairseq_s2sdm.plugin.data import batch_of
from fairseq_s2sdm.rivals.reinforce import step_advantages
from tests.rivals.setups import (
    ARCHITECTURES,
    assert_same_loss,
    build,
    collate,
    cross_entropy,
    gradient_of,
    log_probs_of,
    random_batch,
)

PAD, EOS = 1, 2
SACREBLEU = BLEU(tokenize="none", smooth_method="add-k", effective_order=True)


def bleu(hypothesis, reference):
    hypothesis, reference = (
        " ".join(str(token) for token in ids if token not in (PAD, EOS))
        for ids in (hypothesis, reference)
    )
    return SACREBLEU.sentence_score(hypothesis, [reference]).score / 100


def policy_of(model, sample, targets):
    """Log-probabilities of every token but padding, by the model's ordinary forward."""
    copies = len(targets) // len(sample["target"])
    inputs = {key: rows.repeat_interleave(copies, 0) for key, rows in sample["net_input"].items()}
    inputs["prev_output_tokens"] = F.pad(targets[:, :-1], (1, 0), value=EOS)
    return log_probs_of(model, inputs).index_fill(2, torch.tensor(PAD), -1e9).log_softmax(dim=2)


def every_sample(model, sample, limit):
    """All that the model can write in `limit` tokens, and the log-probability of each."""
    tokens = [token for token in range(len(model.decoder.dictionary)) if token != PAD]
    ended = {
        ids[: ids.index(EOS) + 1] if EOS in ids else ids
        for ids in itertools.product(tokens, repeat=limit)
    }
    targets = torch.tensor([[*ids] + [PAD] * (limit - len(ids)) for ids in sorted(ended)])
    steps = policy_of(model, sample, targets).gather(2, targets.unsqueeze(2)).squeeze(2)
    return targets, (steps * targets.ne(PAD)).sum(dim=1)


def exact_risk(model, sample, limit):
    targets, log_probs = every_sample(model, sample, limit)
    assert log_probs.exp().sum().item() == pytest.approx(1)
    reference = sample["target"][0].tolist()
    scores = torch.tensor([bleu(ids, reference) for ids in targets.tolist()])
    return 1 - (log_probs.exp() * scores).sum()


def test_step_rewards_add_up_to_sacrebleu_at_every_prefix():
    hypothesis, reference = [7, 4, 5, 5, 6, 8, 9, EOS, PAD], [4, 5, 6, 8, 7, EOS]
    rewards = DeltaBleu(PAD, EOS)(torch.tensor([[hypothesis]]), torch.tensor([[reference]]))[0, 0]
    expected = [bleu(hypothesis[: end + 1], reference) for end in range(len(hypothesis))]
    assert rewards.cumsum(dim=0).tolist() == pytest.approx(expected, abs=1e-6)


def test_a_closing_language_tag_ends_a_sample_and_earns_nothing():
    tag = 9
    model, criterion = build("reinforce", words=6)
    batch = batch_of(collate(criterion, [([4], [5, 6])]), criterion.task)
    batch = dataclasses.replace(batch, target=torch.tensor([[5, 6, EOS, tag]]))
    samples = sampling.sample_targets(model.eval(), batch, 64, torch.tensor([0]))[0]
    last, next_is_padding = samples[:, :-1], samples[:, 1:].eq(PAD)
    assert set(last[last.ne(PAD) & next_is_padding].tolist()) == {tag}
    reward = criterion.reward(torch.tensor([[[5, 7, EOS, tag]]]), batch.all_references)
    assert reward.sum().item() == pytest.approx(bleu([5, 7], [5, 6]))


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_the_expected_policy_gradient_is_exact(arch):
    """Every pair of samples, weighted by its probability."""
    model, criterion = build("reinforce", arch, words=2)
    pair = ([4, 5, 5], [5, 4])
    sample = collate(criterion, [pair])
    targets, log_probs = every_sample(model, sample, limit=2)
    pairs = torch.cartesian_prod(*[torch.arange(len(targets))] * 2)
    samples, chance = targets[pairs], log_probs.detach()[pairs].sum(dim=1).exp()

    batch = batch_of(collate(criterion, [pair] * len(pairs)), criterion.task)
    rewards = criterion.reward(samples, batch.all_references)
    advantages = step_advantages(rewards) * chance.view(-1, 1, 1) / 2
    surrogate = sampling.policy_surrogate(
        model, batch, samples, torch.zeros(len(pairs)), advantages
    )
    expected = gradient_of(exact_risk(model, sample, limit=2), model)
    assert (gradient_of(surrogate, model) - expected).norm() < 1e-3 * expected.norm()


def test_the_criterion_averages_to_the_enumerated_gradient_whatever_the_dropout():
    flags = "reinforce --reinforce-mle-share 0 --dropout 0.3 --max-target-positions 3"
    model, criterion = build(flags, "lstm", words=2)
    pair, copies = ([4, 5, 5], [5, 4]), 5000
    loss, tokens, _ = criterion(model, collate(criterion, [pair] * copies))
    assert all(module.training for module in model.modules())
    assert model.encoder.lstm.dropout == 0.3

    risk = exact_risk(model.eval(), collate(criterion, [pair]), limit=3)
    assert loss.item() / tokens == pytest.approx(risk.item(), abs=0.01)
    expected = gradient_of(risk, model)
    assert (gradient_of(loss / tokens, model) - expected).norm() < 0.1 * expected.norm()


def test_a_step_is_judged_by_what_follows_it_against_the_other_samples():
    rewards = torch.tensor([[[1.0, 2.0], [4.0, 0.0], [0.0, 0.0]]])
    assert step_advantages(rewards).tolist() == [[[1, 2], [2.5, -1], [-3.5, -1]]]


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_sampling_step_by_step_follows_the_full_forward(arch):
    """With each draw made greedy, a sample must be the model's best token after every prefix."""
    model, criterion = build("reinforce", arch)
    sample = random_batch(criterion)
    batch, given = batch_of(sample, criterion.task), torch.tensor([2, 0, 4, 1])
    with sampling.without_dropout(model):
        samples = sampling.sample_targets(model, batch, 2, given, draw=sampling.PLAIN.likeliest)
        samples = samples.flatten(0, 1)
        best = policy_of(model, sample, samples).argmax(dim=2)
    for row, ids in enumerate(samples):
        ids, start = ids[ids.ne(PAD)], given[row // 2]
        assert ids[:start].equal(batch.target[row // 2, :start])
        assert ids[start:].equal(best[row, start : len(ids)])
        assert EOS not in ids[:-1]
        assert ids[-1] == EOS or len(ids) == int(1.5 * batch.target[row // 2].ne(PAD).sum() + 5)


@pytest.mark.parametrize("flags", ["--reinforce-mle-share 1", "--reinforce-mixer-updates 5"])
def test_a_full_share_and_the_first_stage_of_mixer_are_cross_entropy(flags):
    model, criterion = build(f"reinforce --label-smoothing 0.1 {flags}")
    sample = random_batch(criterion)
    criterion.progress.update = 4
    expected = cross_entropy(log_probs_of(model, sample["net_input"]), sample["target"], 0.1)
    assert_same_loss(criterion(model, sample)[0], expected, model)


def test_mixer_trains_the_beginning_by_cross_entropy_and_samples_the_ending():
    model, criterion = build("reinforce --reinforce-mle-share 0 --reinforce-mixer-updates 5")
    sample, hypotheses = random_batch(criterion, [(4, 9)]), []

    def no_reward(sampled, references):
        hypotheses.extend(sampled.flatten(0, 1).tolist())
        return torch.zeros(sampled.shape)

    criterion.reward, criterion.progress.update = no_reward, 10  # two stages of three tokens
    loss, target = criterion(model, sample)[0], sample["target"]
    assert {tuple(ids[:4]) for ids in hypotheses} == {tuple(target[0, :4].tolist())}
    assert len({ids[4] for ids in hypotheses}) > 1
    beginning = cross_entropy(log_probs_of(model, sample["net_input"])[:, :4], target[:, :4])
    assert_same_loss(loss, beginning + 10, model)


def test_the_policy_gradient_reaches_every_layer_under_autocast():
    model, criterion = build("reinforce --reinforce-mle-share 0")
    with torch.autocast("cpu", torch.bfloat16):
        loss = criterion(model, random_batch(criterion))[0]
    loss.backward()
    for part in (model.encoder, model.decoder):
        assert part.layers[0].fc1.weight.grad.abs().sum() > 0
