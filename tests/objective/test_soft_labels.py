import torch
import torch.nn.functional as F

from fairseq_s2sdm.objective.soft_labels import SoftLabels, log_mixture, prefix_weights


def test_closed_forms_equal_the_sums_over_the_whole_distribution():
    torch.manual_seed(1)
    reference, gate = torch.tensor([0, 3, 4]), torch.tensor([0.1, 0.5, 0.0])
    logits = torch.randn(3, 5).scatter(1, reference.unsqueeze(1), -1e4)
    labels = SoftLabels(reference, gate, logits.softmax(-1), logits.log_softmax(-1))
    whole = torch.lerp(F.one_hot(reference, 5).float(), labels.substitutes, gate.unsqueeze(1))
    model = torch.randn(3, 5).log_softmax(dim=-1)

    cross_entropy = F.cross_entropy(model, whole, reduction="none")
    torch.testing.assert_close(labels.cross_entropy(model), cross_entropy)
    divergence = F.kl_div(model, whole, reduction="none").sum(dim=-1)
    torch.testing.assert_close(labels.divergence(model), divergence)


def test_the_mixtures_of_the_tokens_multiply_to_that_of_the_sentence():
    torch.manual_seed(1)
    log_probs = torch.randn(6, 3, 5).log_softmax(dim=-1)  # (time, sources, vocabulary)
    token_scores = log_probs[..., 0]
    mixture = log_mixture(log_probs, prefix_weights(token_scores.unsqueeze(0))[0])
    torch.testing.assert_close(mixture[:, 0].sum(), token_scores.sum(dim=0).exp().mean().log())
