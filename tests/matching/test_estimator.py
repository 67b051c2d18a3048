"""Three sources and three targets are few enough to take every expectation exactly."""

import itertools

import pytest
import torch
import torch.nn.functional as F

from s2sdm import estimator
from s2sdm.augmenters.base import SoftLabels
from s2sdm.softmax import Reading

SOURCE_FIDELITY, TARGET_FIDELITY = torch.tensor([1, 0.6, 0.1]), torch.tensor([1, 0.5, 0.2])


def parameters():
    logits = [1.0, 0, -1], [0.5, 0, -1], [[2.0, 0, -1], [0, 1, 0], [-1, -1, 1]]
    return [torch.tensor(each, requires_grad=True) for each in logits]


def every_draw(count):
    return torch.tensor(list(itertools.product(range(3), repeat=count)))


def exact_objective(sources):
    """The objective with the mixture of `sources` draws for the marginal, and its gradients."""
    leaves = parameters()
    p, q, model = (each.softmax(dim=-1) for each in leaves)
    draws = every_draw(sources)
    log_marginal = p[draws].prod(dim=1) @ model[draws].mean(dim=1).log()
    value = q @ (q.log() - log_marginal - TARGET_FIDELITY) + p @ (p.log() - SOURCE_FIDELITY)
    return value.item(), torch.autograd.grad(value, leaves)


def expected_gradients(sources, targets, credit="leave_one_out"):
    leaves = parameters()
    log_p, log_q, model = (each.log_softmax(dim=-1) for each in leaves)
    expectation = 0
    for x, y in itertools.product(every_draw(sources)[:, None], every_draw(targets)[:, None]):
        scores = model[x.unsqueeze(1), y.unsqueeze(2)]
        target_cost = log_q[y] - estimator.log_marginal(scores) - TARGET_FIDELITY[y]
        surrogates = (
            estimator.model_surrogate(scores, estimator.importance_weights(scores)) / targets
            + estimator.augmenter_surrogate(log_q[y], target_cost, baseline=0.7)
            + estimator.augmenter_surrogate(
                log_p[x],
                log_p[x] - SOURCE_FIDELITY[x],
                credit=estimator.source_credit(scores, credit),
                baseline=-0.3,
            )
        )
        expectation += (log_p[x].sum() + log_q[y].sum()).exp().detach() * surrogates
    return torch.autograd.grad(expectation, leaves)


def assert_near(found, expected):
    torch.testing.assert_close(found, torch.as_tensor(expected), rtol=0, atol=3e-6)


@pytest.mark.parametrize(("sources", "targets"), [(1, 1), (1, 2), (2, 1), (2, 2), (3, 2), (2, 3)])
def test_all_three_gradients_are_unbiased(sources, targets):
    _, exact = exact_objective(sources)
    for found, expected in zip(expected_gradients(sources, targets), exact, strict=True):
        assert_near(found, expected)


# These figures were worked out apart from this code, by enumeration in double precision.
@pytest.mark.parametrize(
    ("sources", "value", "of_source", "of_target"),
    [
        (2, -2.199996, [0.163381, -0.125818, -0.037563], [-0.269579, 0.202737, 0.066843]),
        (4, -2.277690, [0.193994, -0.140258, -0.053735], [-0.256170, 0.200602, 0.055568]),
    ],
)
def test_reference_values(sources, value, of_source, of_target):
    assert exact_objective(sources)[0] == pytest.approx(value, abs=3e-6)
    source, target, _ = expected_gradients(sources, 2)
    assert_near(source, of_source)
    assert_near(target, of_target)


def test_the_papers_credit_biases_the_source_alone():
    source, target, model = expected_gradients(2, 2, credit="weights")
    assert_near(source, [0.140183, -0.090275, -0.049908])
    assert_near(target, [-0.269579, 0.202737, 0.066843])
    assert_near(model[0], [0.138817, -0.106468, -0.032349])
    assert_near(model[1], [-0.031856, 0.020806, 0.011050])
    assert_near(model[2], [-0.013108, -0.017414, 0.030523])


def test_weights_survive_scores_whose_probabilities_underflow():
    scores = torch.tensor([[[-2000.0, -2000.0], [-2000.0, -9000.0]]], dtype=torch.float16)
    assert estimator.effective_sample_size(scores).tolist() == [[2, 1]]
    assert estimator.leave_one_out_credit(scores).isfinite().all()


def test_soft_labels_losses_and_gradients_are_the_sums_over_the_whole_distribution():
    torch.manual_seed(1)
    reference, gate = torch.tensor([0, 3, 4]), torch.tensor([0.1, 0.5, 0.8], requires_grad=True)
    logits, scores = torch.randn(3, 5, requires_grad=True), torch.randn(3, 2, 5, requires_grad=True)
    log_substitutes = logits.scatter(1, reference.unsqueeze(1), -1e4).log_softmax(dim=-1)
    log_probs, log_weights = scores.log_softmax(dim=-1), torch.randn(3, 2).log_softmax(dim=-1)

    whole = torch.lerp(F.one_hot(reference, 5).float(), log_substitutes.exp(), gate.unsqueeze(1))
    model = (log_probs + log_weights.unsqueeze(2)).logsumexp(dim=1)
    cross_entropy = F.cross_entropy(model, whole.detach(), reduction="sum")
    exact = torch.stack([cross_entropy, F.kl_div(model.detach(), whole, reduction="sum")])

    expected = 0
    for edited in torch.tensor(list(itertools.product([False, True], repeat=3))):
        labels = SoftLabels(reference, gate, edited, log_substitutes[edited])
        sampled = log_probs[torch.arange(3), :, reference.masked_fill(edited, 1)]
        reading = Reading(sampled, None, log_probs[edited], None)
        predicted = estimator.mixed_predictions(labels, reading, log_weights, torch.ones(3))
        losses = [
            estimator.soft_cross_entropy(labels, *predicted),
            estimator.soft_divergence(labels, *map(torch.detach, predicted)),
        ]
        expected += torch.where(edited, gate, 1 - gate).prod().detach() * torch.stack(losses)

    torch.testing.assert_close(expected, exact)
    found, wanted = (
        torch.autograd.grad(losses.sum(), [gate, logits, scores], retain_graph=True)
        for losses in (expected, exact)
    )
    torch.testing.assert_close(found, wanted)


def test_the_mixtures_of_the_tokens_multiply_to_that_of_the_sentence():
    torch.manual_seed(1)
    log_probs = torch.randn(6, 3, 5).log_softmax(dim=-1)  # (time, sources, vocabulary)
    token_scores = log_probs[..., 0]
    mixture = estimator.log_mixture(
        log_probs, estimator.prefix_log_weights(token_scores.unsqueeze(0))[0].exp()
    )
    torch.testing.assert_close(mixture[:, 0].sum(), token_scores.sum(dim=0).exp().mean().log())
