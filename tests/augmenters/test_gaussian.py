import math
from types import SimpleNamespace

import pytest
import torch

from fairseq_s2sdm import AugmenterSettings, Batch
from s2sdm import Settings
from s2sdm.augmenters.gaussian import GaussianAugmenter
from s2sdm.sides import PathwiseSource
from tests import toy
from tests.captioning import scenes

BUDGET = 0.2


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return scenes.prepared(tmp_path_factory.mktemp("scenes"))


def augmenter_of(width, *, trained=False):
    torch.manual_seed(1)
    augmenter = GaussianAugmenter(width, AugmenterSettings("gaussian", BUDGET, width=4))
    for layer in (augmenter.region_logit, augmenter.channel_logits) if trained else ():
        torch.nn.init.normal_(layer.weight)
    return augmenter


def test_the_budget_holds_whatever_is_learnt_and_padding_gets_no_noise():
    augmenter, images = augmenter_of(6, trained=True), torch.rand(2, 4, 6)
    images[0] *= 50
    images[1, 2:] = 0
    drawn = augmenter.sample(images, 20_000)
    noise = drawn.tokens - images.unsqueeze(1)
    shares = noise.square().sum(dim=(2, 3)) / images.square().sum(dim=(1, 2)).unsqueeze(1)
    assert shares.mean(dim=1).tolist() == pytest.approx([BUDGET] * 2, rel=0.02)
    torch.testing.assert_close(drawn.edits, shares, rtol=1e-3, atol=1e-4)
    assert not drawn.tokens[1, :, 2:].any()


def test_the_entropy_is_that_of_the_deviations_which_follow_the_earlier_noise():
    augmenter, image, unit = (
        augmenter_of(6, trained=True),
        torch.rand(1, 3, 6),
        torch.ones(3, 1, 2, 6),
    )
    unit[0, :, 1] = -2
    drawn = augmenter.perturb(image, unit)
    deviations = (drawn.tokens[0] - image) / unit[:, 0].transpose(0, 1)  # (samples, regions, width)
    entropy = torch.distributions.Normal(0, deviations).entropy().mean(dim=(1, 2))
    torch.testing.assert_close(-drawn.log_prob[0], entropy, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(deviations[0, 0], deviations[1, 0])
    assert not torch.allclose(deviations[0, 1], deviations[1, 1], atol=1e-3)


@pytest.mark.parametrize("loss_scale", [1, 128])
def test_the_gradient_has_its_closed_form(loss_scale):
    """With σ² = B·p and p = softmax(b), E Σ c(x − x*)² − α·mean log σ has this gradient in b."""
    cost, logits, alpha = torch.tensor([0.0, 1, 4]), torch.tensor([0.5, 0, -1]), 0.7
    augmenter, image = augmenter_of(3), torch.tensor([[[1.0, 2, 2]]])
    augmenter.channel_logits.bias.data.copy_(logits)
    side = PathwiseSource("source", augmenter, Settings(source_regulariser_weight=alpha))
    side.samples = 200_000
    batch = Batch(image, None, None, pad=1, loss_scale=loss_scale)
    draw = side.draw(batch, learning=True)
    side.learn(SimpleNamespace(batch=batch, source=draw))
    (loss_scale * ((draw.tokens - image).square() @ cost).mean()).backward()

    shares = logits.softmax(dim=0)
    expected = BUDGET * 9 * shares * (cost - shares @ cost) - alpha / 2 * (1 / 3 - shares)
    torch.testing.assert_close(augmenter.channel_logits.bias.grad, expected, atol=0.01, rtol=0)


def test_the_criterion_gives_it_the_gradient_of_the_log_marginal(data):
    flags = f"{toy.augmenters('gaussian', 'none')} --dm-augmenter-warmup 0 --dropout 0"
    trainer, (batch, *_) = toy.start_training(data, flags, "att2in2")
    criterion, model, inputs = trainer.get_criterion(), trainer.get_model(), batch["net_input"]
    augmenter = criterion.matcher.source.augmenter
    with criterion.randomness(torch.device("cpu")):
        drawn = augmenter.sample(inputs["src_tokens"], 2)
    scores = []
    for features in drawn.tokens.unbind(1):
        logits = model(**inputs | {"src_tokens": features})[0].transpose(1, 2)
        nll = torch.nn.functional.cross_entropy(
            logits, batch["target"], ignore_index=1, reduction="none"
        )
        scores.append(-nll.sum(dim=1))
    matching = -(torch.stack(scores).logsumexp(dim=0) - math.log(2)).sum()
    weights = list(augmenter.parameters())
    expected = torch.autograd.grad(matching + drawn.log_prob.mean(dim=1).sum(), weights)

    toy.loss_and_gradients(trainer, batch)
    assert augmenter.channel_logits.bias.grad.norm() > 1e-4
    torch.testing.assert_close(
        [weight.grad for weight in weights], list(expected), atol=1e-6, rtol=1e-3
    )


@pytest.mark.parametrize("schedule", ["joint", "alternate"])
@pytest.mark.slow
def test_it_learns_and_resumes_exactly(data, tmp_path, schedule):
    flags = f"{toy.NARROW} --dm-augmenter-warmup 2 --dm-schedule {schedule} --disable-validation"
    straight = toy.train(data, f"{flags} --max-update 8", tmp_path / "straight", "att2in2")
    toy.train(data, f"{flags} --max-update 5", tmp_path / "resumed", "att2in2")
    resumed = toy.train(data, f"{flags} --max-update 8", tmp_path / "resumed", "att2in2")
    assert straight["criterion"]["source"]["weights"]["channel_logits.bias"].any()
    toy.assert_identical(toy.learnt(resumed), toy.learnt(straight))
