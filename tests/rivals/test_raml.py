import math

import pytest
import torch
import torch.nn.functional as F

from fairseq_s2sdm.rivals.raml import TargetSampler
from tests.rivals.setups import (
    ARCHITECTURES,
    assert_same_loss,
    build,
    cross_entropy,
    dictionary_of,
    log_probs_of,
    random_batch,
)

PAD, EOS, UNK = 1, 2, 3


@pytest.mark.parametrize("length", [1, 3, 20])
def test_mean_edit_rate_at_10000_words_is_the_closed_form(length):
    torch.manual_seed(0)
    sampler = TargetSampler(dictionary_of(10_000), temperature=0.8, protected_prefix=0)
    reference = torch.tensor([[*range(100, 100 + length), EOS, PAD]])
    edited = sampler.sample(reference, 40_000)[0].ne(reference).float()

    # The mean of a geometric distribution that is cut off at the sentence's length.
    ratio, outcomes = math.exp(-1 / 0.8), length + 1
    mean_edits = ratio / (1 - ratio) - outcomes * ratio**outcomes / (1 - ratio**outcomes)
    assert edited.sum(dim=1).mean() == pytest.approx(mean_edits, rel=0.03)
    by_position = edited.mean(dim=0).tolist()
    assert by_position == pytest.approx([mean_edits / length] * length + [0, 0], rel=0.15)


def test_edits_spare_the_prefix_and_special_tokens_and_use_seen_words():
    torch.manual_seed(0)
    sampler = TargetSampler(dictionary_of(10), temperature=100, protected_prefix=1)
    sampler.substitutes.restrict_to(torch.tensor([5.0] * 8 + [0.0] * 6))
    samples = sampler.sample(torch.tensor([[4, 5, UNK, EOS], [UNK, UNK, EOS, PAD]]), 200).tolist()
    assert set(map(tuple, samples[0])) == {(4, word, UNK, EOS) for word in (4, 5, 6, 7)}
    assert set(map(tuple, samples[1])) == {(UNK, UNK, EOS, PAD)}


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_the_loss_is_the_mean_cross_entropy_of_four_samples(arch):
    model, criterion = build("raml --label-smoothing 0.1", arch)
    sample = random_batch(criterion)
    loss = criterion(model, sample)[0]

    with criterion.randomness(torch.device("cpu")):
        targets = criterion.sampler.sample(sample["target"], 4).unbind(1)
    assert any(not target.equal(sample["target"]) for target in targets)
    expected = 0
    for target in targets:
        previous = F.pad(target[:, :-1], (1, 0), value=EOS).masked_fill(target.eq(PAD), PAD)
        log_probs = log_probs_of(model, {**sample["net_input"], "prev_output_tokens": previous})
        expected += cross_entropy(log_probs, target, 0.1) / 4
    assert_same_loss(loss, expected, model)
