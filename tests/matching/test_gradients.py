"""A real model and real augmenters, on a sentence so short that every paraphrase can be listed."""

import itertools
from unittest import mock

import pytest
import torch
import torch.nn.functional as F

from fairseq_s2sdm.plugin.data import batch_of
from s2sdm.augmenters.base import Paraphrases
from s2sdm.augmenters.parallel import ParallelAugmenter
from tests import toy

PAIRS = [("a b", "x y"), ("b a", "y x")]


def every_paraphrase(reference):
    """Two words and two positions give four, as (1, 4, time)."""
    rows = [[*words, 2] for words in itertools.product((4, 5), repeat=2)]
    return torch.tensor([rows]).to(reference)


def force(side, tokens, reference):
    log_prob = side.augmenter.log_prob(reference, tokens).detach()
    forced = Paraphrases(tokens, log_prob, tokens.ne(reference).sum(dim=-1).float())
    side.augmenter.sample = lambda *_: forced
    return log_prob.sum().exp()


def sentence_scores(model, sources, targets):
    """log p(y | x) through the model's own forward, as (targets, sources)."""
    pairs = list(itertools.product(targets, sources))
    y, x = (torch.stack(side) for side in zip(*pairs, strict=True))
    logits = model(x, torch.full((len(x),), 3), y.roll(1, dims=1))[0]
    scores = logits.log_softmax(dim=-1).gather(2, y.unsqueeze(2)).sum(dim=(1, 2))
    return scores.view(len(targets), len(sources))


@pytest.mark.parametrize("gradient", ["soft_labels", "score_function"])
@pytest.mark.parametrize("tempering", [0, 0.5])
def test_expected_gradients_are_those_of_the_objective(tmp_path, monkeypatch, gradient, tempering):
    rates = "--dm-source-edit-rate 0.3 --dm-target-edit-rate 0.4"
    flags = f"{toy.PARALLEL} {rates} --dropout 0 --dm-source-regulariser entropy --batch-size 1"
    flags += f" --dm-swap-rate 0 --dm-agreement 0 --dm-tempering {tempering}"
    monkeypatch.setattr(ParallelAugmenter, "gradient", gradient)
    trainer, batches = toy.start_training(toy.write_folder(tmp_path, PAIRS), flags)
    model, criterion = trainer.get_model(), trainer.get_criterion()
    criterion.matcher.target.baseline = 0.5
    batch = batch_of(batches[0], trainer.task)
    gates = [
        side.augmenter.gate.weight for side in (criterion.matcher.source, criterion.matcher.target)
    ]
    for gate in gates:
        torch.nn.init.normal_(gate)
    leaves = [model.decoder.output_projection.weight, model.encoder.embed_tokens.weight, *gates]

    sources, targets = every_paraphrase(batch.source), every_paraphrase(batch.target)
    log_p = criterion.matcher.source.augmenter.log_prob(batch.source, sources)[0]
    log_q = criterion.matcher.target.augmenter.log_prob(batch.target, targets)[0]
    draws = torch.tensor(list(itertools.product(range(4), repeat=2)))
    power, scores = 3**-tempering, sentence_scores(model, sources[0], targets[0])
    mixtures = scores.exp().pow(power)[:, draws].mean(dim=-1).log() / power
    marginal = mixtures @ log_p[draws].sum(dim=1).exp()
    objective = log_q.exp() @ (log_q - marginal) + log_p.exp() @ log_p
    exact = torch.autograd.grad(objective, leaves)

    expected = [torch.zeros_like(leaf) for leaf in leaves]
    for pair, target in itertools.product(draws, range(4)):
        chance = force(criterion.matcher.source, sources[:, pair], batch.source)
        chance *= force(criterion.matcher.target, targets[:, [target]], batch.target)
        criterion.training_loss(model, batch)[0].backward()
        for total, leaf in zip(expected, leaves, strict=True):
            total += chance * leaf.grad
            leaf.grad = None

    # With soft labels the target augmenter leaves out a token's effect on later ones.
    checked = slice(3 if gradient == "soft_labels" else 4)
    assert all(each.abs().max() > 1e-3 for each in exact)
    torch.testing.assert_close(expected[checked], list(exact[checked]), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("tempering", [0, 0.5])
def test_the_lexical_tables_expected_gradient_is_that_of_the_objective(tmp_path, tempering):
    """Two tokens have one cut each. The uniform numbers are forced, to draw every two sources."""
    pairs = [("▁ab ▁ba", "x y"), ("▁a b ▁b a", "y x")]
    flags = f"{toy.DM} --dm-strength 1 --dm-source-edit-rate 0.3 --dm-swap-rate 0 --dm-synonyms 0"
    flags += f" --dropout 0 --batch-size 1 --dm-tempering {tempering}"
    trainer, batches = toy.start_training(toy.write_folder(tmp_path, pairs), flags)
    model, criterion = trainer.get_model(), trainer.get_criterion()
    batch = batch_of(min(batches, key=lambda each: int(each["id"])), trainer.task)
    table, words = criterion.matcher.source.augmenter.preferences, trainer.task.source_dictionary
    torch.nn.init.normal_(table)

    def score(line):
        x = words.encode_line(line).long().unsqueeze(0)
        logits = model(x, torch.tensor([x.size(1)]), batch.target.roll(1, dims=1))[0]
        return logits.log_softmax(dim=-1).gather(2, batch.target.unsqueeze(2)).sum().detach()

    cut = torch.tensor(list(itertools.product([False, True], repeat=2)))  # (sources, tokens)
    scores = torch.stack([score(x) for x in ("▁ab ▁ba", "▁ab ▁b a", "▁a b ▁ba", "▁a b ▁b a")])
    rates = 2 * 0.3 * (3 * torch.tanh(table[batch.source[0, :2], 0] / 3)).softmax(dim=0)
    p, prior = (torch.where(cut, rate, 1 - rate).prod(dim=1) for rate in (rates, torch.tensor(0.3)))
    draws, power = torch.tensor(list(itertools.product(range(4), repeat=2))), 3**-tempering
    mixtures = scores.exp().pow(power)[draws].mean(dim=1).log() / power
    objective = p @ (p / prior).log() - p[draws].prod(dim=1) @ mixtures
    (exact,) = torch.autograd.grad(objective, table)

    expected = torch.zeros_like(table)
    for pair in draws:
        uniform = F.pad(0.999 * cut[pair].t(), (0, 0, 0, 1)).unsqueeze(0)  # (1, time, samples)
        with mock.patch("torch.rand", return_value=uniform):
            criterion.training_loss(model, batch)
        expected += p[pair].prod().detach() * table.grad
        table.grad = None
    assert exact.abs().max() > 1e-2
    torch.testing.assert_close(expected, exact, rtol=1e-3, atol=1e-5)
