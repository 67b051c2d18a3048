import itertools

import torch
import torch.nn.functional as F

from fairseq_s2sdm.matching.soft_labels import SoftLabels, log_mixture, prefix_log_weights


def test_expected_losses_and_gradients_are_the_sums_over_the_whole_distribution():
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
        predicted = labels.predictions(sampled, log_probs[edited], log_weights)
        losses = [labels.cross_entropy(predicted), labels.divergence(predicted.detach())]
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
    mixture = log_mixture(log_probs, prefix_log_weights(token_scores.unsqueeze(0))[0].exp())
    torch.testing.assert_close(mixture[:, 0].sum(), token_scores.sum(dim=0).exp().mean().log())
