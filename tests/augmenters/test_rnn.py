import pytest
import torch

from fairseq_s2sdm.models import rnn_augmenter as rnn
from tests.augmenters.test_distributions import EOS, UNKNOWN, build, padded


@pytest.mark.parametrize("languages", [1, 2])
@pytest.mark.parametrize("most_logits", [20, 2**20])
def test_a_sample_to_learn_from_has_the_gradient_of_log_prob(languages, most_logits, monkeypatch):
    monkeypatch.setitem(rnn.CACHED_LOGITS, "cpu", most_logits)
    augmenter, counts = build("rnn", ".abc?xyz"), torch.zeros(2, 12)
    counts[0, [4, 5, 6, 7]], counts[1, [4, 9, 10, 11]] = 1, 1
    augmenter.restrict_to(counts if languages == 2 else counts.sum(dim=0))
    batch = padded([[5, 7, UNKNOWN, 4, 6, 6, EOS], [9, 11, 4, EOS], [EOS]])
    drawn, factors = augmenter.sample_to_learn(batch, 5), torch.randn(3, 5)
    assert drawn.edits.sum() > 5

    found, expected = (
        (log_prob, torch.autograd.grad(log_prob, list(augmenter.parameters()), factors))
        for log_prob in (drawn.log_prob, augmenter.log_prob(batch, drawn.tokens))
    )
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("counts", [[1, 1, 1], [1, 0, 0]])  # a lone word has no substitute
def test_a_batch_with_nothing_to_edit_is_copied_and_teaches_nothing(counts):
    augmenter, batch = build("rnn", "abc"), padded([[UNKNOWN, EOS], [EOS]])
    augmenter.restrict_to(torch.tensor([0, 0, 0, 0, *counts]))
    drawn = augmenter.sample_to_learn(batch, 1)
    drawn.log_prob.sum().backward()
    assert torch.equal(drawn.tokens[:, 0], batch)
    assert not any(weight.grad.any() for weight in augmenter.parameters())
