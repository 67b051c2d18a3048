"""The gradients that are written out equal autograd's."""

import itertools

import pytest
import torch
from torch.distributions import Categorical, kl_divergence

from s2sdm.softmax import GradientSums, read_logits

LABELS, PLACES = torch.tensor([0, 6, 3, 3, 1]), torch.tensor([1, 4])


def by_autograd(logits, compare):
    log_probs = logits.float().log_softmax(dim=-1)
    pairs = itertools.permutations([Categorical(logits=view) for view in log_probs.unbind(1)], 2)
    divergences = [kl_divergence(*pair).sum() for pair in pairs if compare]
    divergence = torch.stack(divergences).mean() if divergences else torch.zeros(())
    return log_probs[torch.arange(5), :, LABELS], log_probs.sum(2), log_probs[PLACES], divergence


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("compare", [False, True])
@pytest.mark.parametrize("views", [1, 2, 3, 4])
def test_values_and_gradients_are_autograds(views, compare, dtype):
    torch.manual_seed(1)
    # Without a shift, the exponential of these would overflow.
    logits = (3 * torch.randn(5, views, 7) + 100 * torch.randn(5, views, 1)).to(dtype)
    both = read_logits(logits.requires_grad_(), LABELS, PLACES, compare=compare)
    both = tuple(both), by_autograd(logits, compare)
    torch.testing.assert_close(*both)
    weights = [torch.randn_like(part) for part in both[0]]
    losses = (sum((w * part).sum() for w, part in zip(weights, own, strict=True)) for own in both)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in losses))


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("autocast", [True, False])
def test_sums_of_a_linear_layer(bias, autocast):
    torch.manual_seed(1)
    layer, features = torch.nn.Linear(4, 7, bias=bias), torch.randn(6, 2, 4, requires_grad=True)
    parameters = list(layer.parameters())
    expected = torch.autograd.grad(layer(features).square().sum(), [features, *parameters])

    sums, of_features = GradientSums(parameters), []
    for chunk in features.split(2):
        with sums, torch.autocast("cpu", enabled=autocast):
            logits = layer(chunk)
        of_chunk, *found = torch.autograd.grad(
            logits.float().square().sum(), [chunk, *parameters], allow_unused=True
        )
        assert (found[0] is not None) == autocast  # otherwise the layer has added it already
        of_features.append(of_chunk)
        for parameter, gradient in zip(parameters, found, strict=True):
            sums.add(parameter, gradient)

    tolerance = 0.05 if autocast else 1e-5
    actual = torch.cat(of_features), *map(sums.of, parameters)
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)
