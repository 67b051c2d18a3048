import pytest
import sacrebleu
import torch

from fairseq_s2sdm import UserError
from fairseq_s2sdm.plugin import sampling
from fairseq_s2sdm.plugin.data import batch_of
from tests.rivals.setups import build, collate, gradient_of, log_probs_of, random_batch
from tests.rivals.test_reinforce import EOS, PAD, bleu, every_sample, exact_risk, policy_of


def test_the_baseline_is_the_bleu_of_the_likeliest_token_at_each_step():
    model, criterion = build("self_critical", words=4)
    sample = random_batch(criterion)
    batch, given = batch_of(sample, criterion.task), torch.zeros(4, dtype=torch.long)
    greedy = sampling.sample_targets(model.eval(), batch, 1, given, draw=lambda x: x.argmax(1))[
        :, 0
    ]
    previous = torch.cat([batch.start[:, None], greedy[:, :-1]], dim=1)
    log_probs = log_probs_of(model, sample["net_input"] | {"prev_output_tokens": previous})
    likeliest = log_probs.index_fill(2, torch.tensor(PAD), -1e9).argmax(dim=2)
    assert torch.equal(likeliest[greedy.ne(PAD)], greedy[greedy.ne(PAD)])

    def words(row):
        return " ".join(str(token) for token in row.tolist() if token not in (PAD, EOS))

    # A reward for the first token alone must weigh on the later ones too.
    advantages = criterion.advantages(model, batch, given, torch.tensor([[[0.25, 0]]] * 4))
    for row, output, reference in zip(advantages, greedy, batch.target, strict=True):
        score = sacrebleu.sentence_bleu(words(output), [words(reference)], "add-k").score
        assert row.flatten().tolist() == pytest.approx([0.25 - score / 100] * 2, abs=1e-5)


def test_the_expected_gradient_is_exact():
    model, criterion = build("self_critical", words=2)
    pair = ([4, 5, 5], [5, 4])
    sample = collate(criterion, [pair])
    targets, log_probs = every_sample(model, sample, limit=2)
    batch = batch_of(collate(criterion, [pair] * len(targets)), criterion.task)
    samples, given = targets.unsqueeze(1), torch.zeros(len(targets), dtype=torch.long)
    rewards = criterion.reward(samples, batch.all_references)
    weights = criterion.advantages(model, batch, given, rewards) * log_probs.detach().exp().view(
        -1, 1, 1
    )
    surrogate = sampling.policy_surrogate(model, batch, samples, given, weights)
    expected = gradient_of(exact_risk(model, sample, limit=2), model)
    assert (gradient_of(surrogate, model) - expected).norm() < 1e-3 * expected.norm()


def test_tempered_samples_judged_by_each_other_give_the_exact_gradient():
    flags = "--self-critical-baseline samples --self-critical-temperature 0.5"
    model, criterion = build(f"self_critical {flags} --self-critical-samples 2", words=2)
    pair, copies = ([4, 5, 5], [5, 4]), 6000
    sample = collate(criterion, [pair])
    targets, _ = every_sample(model, sample, limit=2)
    steps = (2 * policy_of(model, sample, targets)).log_softmax(dim=2).gather(2, targets[..., None])
    chances = (steps.squeeze(2) * targets.ne(PAD)).sum(dim=1).exp()
    risk = 1 - chances @ torch.tensor([bleu(ids, pair[1]) for ids in targets.tolist()])

    model.decoder.max_target_positions = 2
    loss, tokens, _ = criterion(model, collate(criterion, [pair] * copies))
    assert loss.item() / tokens == pytest.approx(risk.item(), abs=0.01)
    expected = gradient_of(risk, model)
    assert (gradient_of(loss / tokens, model) - expected).norm() < 0.1 * expected.norm()


def test_a_lone_sample_cannot_be_its_own_baseline():
    with pytest.raises(UserError, match="needs two --self-critical-samples"):
        build("self_critical --self-critical-baseline samples --self-critical-samples 1")
