"""What holds for every augmenter, whatever its weights."""

import random

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from fairseq_s2sdm import AugmenterSettings
from s2sdm.augmenters import base
from s2sdm.augmenters.base import build_augmenter
from s2sdm.augmenters.storage import describe, restore_augmenter
from tests import toy

PAD, EOS, UNKNOWN = 1, 2, 3
LEARNT = ["parallel", "rnn"]
EDITING = [*LEARNT, "uniform"]


def build(kind, words, rate=0.3, prefix=0):
    torch.manual_seed(1)
    augmenter = build_augmenter(toy.dictionary_of(words), AugmenterSettings(kind, rate, 8, prefix))
    for weight in augmenter.parameters():
        weight.data += 0.3 * torch.randn_like(weight) * weight.ne(0).any(dim=-1, keepdim=True)
    if kind == "parallel":
        torch.nn.init.normal_(augmenter.gate.weight)
    return augmenter


def padded(rows):
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=PAD)


@pytest.mark.parametrize("kind", [*EDITING, "none"])
def test_frequencies_match_the_reported_log_probabilities(kind):
    draws = 20_000
    found = build(kind, "abc").sample(padded([[4, 5, 6, EOS], [5, EOS]]), draws)
    for tokens, log_prob in zip(found.tokens, found.log_prob, strict=True):
        distinct, which, counts = tokens.unique(dim=0, return_inverse=True, return_counts=True)
        chance = torch.zeros(len(distinct)).scatter(0, which, log_prob.exp())
        torch.testing.assert_close(chance[which], log_prob.exp())
        assert 0.99 < chance.sum() < 1.0001
        assert ((counts - draws * chance).abs() <= 4.5 * (draws * chance).sqrt() + 2).all()
        assert (len(distinct) > 1) == (kind != "none")


@pytest.mark.parametrize("kind", LEARNT)
def test_padding_and_neighbours_change_nothing(kind):
    augmenter, alone = build(kind, "abcdef"), torch.tensor([[5, 7, 4, EOS]])
    batch = padded([alone[0].tolist(), [*range(4, 10), *range(4, 10), EOS]])
    found = augmenter.sample(batch, 50)
    tokens = found.tokens[:1, :, : int(found.tokens[0].ne(PAD).sum(dim=-1).max())]
    torch.testing.assert_close(augmenter.log_prob(alone, tokens), found.log_prob[:1])
    apart = augmenter.pretraining_loss(alone) + augmenter.pretraining_loss(batch[1:])
    torch.testing.assert_close(augmenter.pretraining_loss(batch), apart)


@pytest.mark.parametrize("kind", LEARNT)
def test_working_in_pieces_changes_no_gradient(kind, monkeypatch):
    augmenter, batch = build(kind, "abcdef"), padded([[5, 7, 4, EOS], [*range(4, 10), EOS]])
    tokens, gradients = augmenter.sample(batch, 5).tokens, []
    for most in (base.MOST_LOGITS, 25):
        monkeypatch.setattr(base, "MOST_LOGITS", most)
        loss = augmenter.pretraining_loss(batch) + augmenter.log_prob(batch, tokens).sum()
        gradients.append(torch.autograd.grad(loss, list(augmenter.parameters())))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", EDITING)
def test_only_ordinary_tokens_of_this_side_are_edited_or_written(kind):
    tags = ["__de__", "[de_DE]", "<2en>", ">>fr<<", "<mask>", "madeupword0000"]
    augmenter = build(kind, [*"abcd", "unseen", *tags], rate=0.9, prefix=2)
    augmenter.restrict_to(torch.ones(15).index_fill(0, torch.tensor(8), 0))
    augmenter.max_length, rng = 11, random.Random(1)
    usable, others = range(4, 8), [0, UNKNOWN, *range(8, 15)]
    rows = [[*rng.choices([*usable] * 4 + others, k=rng.randint(0, 10)), EOS] for _ in range(300)]
    found = augmenter.sample(padded(rows), 4)
    assert found.edits.sum() > 400
    assert found.log_prob.isfinite().all()
    for row, paraphrases in zip(rows, found.tokens.tolist(), strict=True):
        for tokens in ([token for token in each if token != PAD] for each in paraphrases):
            assert tokens[:2] == row[:2]
            assert [t for t in tokens if t not in usable] == [t for t in row if t not in usable]
            assert min(len(row), 2) <= len(tokens) <= 11


@pytest.mark.parametrize("kind", EDITING)
def test_substitutes_stay_in_the_language_of_their_sentence_after_saving_too(kind):
    augmenter, counts = build(kind, ".abcxyz", rate=0.9), torch.zeros(2, 11)
    counts[0, [4, 5, 6, 7]], counts[1, [4, 8, 9, 10]] = 1, 100
    augmenter.restrict_to(counts)
    state = {"s2sdm_format_version": 1, "source": describe(augmenter)}
    for each in (augmenter, restore_augmenter(state, "source", augmenter.dictionary)):
        first, second = each.sample(padded([[4, 4, 5, EOS], [4, 8, 4, EOS]]), 2000).tokens
        assert set(first.unique().tolist()) - {PAD, EOS} == {4, 5, 6, 7}
        assert set(second.unique().tolist()) - {PAD, EOS} == {4, 8, 9, 10}


def test_the_rnn_augmenter_inserts_and_deletes():
    tokens = build("rnn", "abcdef").sample(torch.tensor([[*range(4, 10), EOS]]), 500).tokens
    assert {6, 7, 8} <= set(tokens.ne(PAD).sum(dim=-1).flatten().tolist())
