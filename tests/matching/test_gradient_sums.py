"""Gradients summed chunk by chunk equal autograd's over the whole."""

import pytest
import torch

from fairseq_s2sdm.engine.gradient_sums import GradientSums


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
