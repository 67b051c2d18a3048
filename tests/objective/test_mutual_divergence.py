import itertools

import pytest
import torch
from torch.distributions import Categorical, kl_divergence

from fairseq_s2sdm.objective.agreement import mutual_divergence


@pytest.mark.parametrize("views", [2, 3, 4])
def test_it_is_the_mean_kl_over_ordered_pairs_of_views(views):
    logits = torch.randn(5, views, 7, generator=torch.Generator().manual_seed(1)).requires_grad_()
    pairs = itertools.permutations([Categorical(logits=view) for view in logits.unbind(1)], 2)
    expected = torch.stack([kl_divergence(*pair).sum() for pair in pairs]).mean()
    found = mutual_divergence(logits.log_softmax(dim=-1))
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(3 * each, logits) for each in (found, expected))
    )
