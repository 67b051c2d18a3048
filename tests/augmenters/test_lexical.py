"""Cuts spell the same words, and the table learns which edits keep the meaning."""

import itertools

import pytest
import torch

from fairseq_s2sdm import AugmenterSettings
from s2sdm.augmenters.base import build_augmenter
from s2sdm.augmenters.storage import describe, restore_augmenter
from s2sdm.augmenters.synonyms import Synonyms
from tests import toy

PAD, EOS = 1, 2
SCHEMES = {
    "sentencepiece": ("▁cats ▁cat ▁ca ▁ cat t ts s ▁sat ▁s at", "▁cats ▁sat ▁cat s"),
    "subword_nmt": ("cats cat@@ ca@@ t@@ ts s sat s@@ at", "cats sat cat@@ s"),
}


def build(words, rate=0.4):
    torch.manual_seed(1)
    return build_augmenter(toy.dictionary_of(words.split()), AugmenterSettings("lexical", rate))


def encoded(augmenter, line):
    return augmenter.dictionary.encode_line(line, add_if_not_exist=False).long().unsqueeze(0)


def with_a_synonym(augmenter):
    tokens = torch.full((len(augmenter.dictionary), 1), PAD)
    tokens[augmenter.dictionary.index("▁cats")] = augmenter.dictionary.index("▁cat")
    augmenter.synonyms = Synonyms(augmenter.dictionary, tokens, torch.zeros(tokens.shape))
    return augmenter


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_sample_is_the_same_text_to_fairseq(scheme):
    words, line = SCHEMES[scheme]
    augmenter = build(words)
    found = augmenter.sample(encoded(augmenter, line), 500).tokens[0].unique(dim=0)
    assert len(found) >= 12
    texts = {augmenter.dictionary.string(row[row.ne(PAD)], scheme) for row in found}
    assert texts == {"cats sat cats"}


@pytest.mark.parametrize("words", ["there fore therefore", "12 34 1234"])
def test_whole_words_and_numbered_tokens_are_not_cut(words):
    augmenter = build(words, rate=1)
    assert augmenter.sample(torch.tensor([[6, EOS]]), 9).tokens.tolist() == [[[6, EOS]] * 9]


def test_frequencies_match_the_log_probabilities_and_the_rate_holds_after_saving_too():
    words, line = SCHEMES["sentencepiece"]
    augmenter, draws = with_a_synonym(build(words, rate=0.2)), 40_000
    augmenter.preferences.data.normal_(std=0.5)
    state = {"s2sdm_format_version": 2, "source": describe(augmenter)}
    restored = restore_augmenter(state, "source", augmenter.dictionary)
    found = restored.sample(encoded(augmenter, line), draws, 0.5)
    distinct, which, counts = found.tokens[0].unique(dim=0, return_inverse=True, return_counts=True)
    chance, prior = (
        torch.zeros(len(distinct)).scatter(0, which, log_prob[0].detach().exp())
        for log_prob in (found.log_prob, found.prior_log_prob)
    )
    assert ((counts - draws * chance).abs() <= 4.5 * (draws * chance).sqrt() + 2).all()
    assert (chance.sum(), prior.sum()) == pytest.approx((1, 1), abs=2e-3)
    assert (chance - prior).abs().max() > 0.01
    assert found.edits.mean() == pytest.approx(3 * 0.1, abs=0.01)  # three tokens have an edit
    assert encoded(augmenter, "▁cat ▁sat ▁cat s")[0].tolist() in distinct[:, :5].tolist()


def test_it_writes_only_this_sides_tokens_and_no_more_than_the_model_holds():
    words, line = SCHEMES["sentencepiece"]
    augmenter = build(words, rate=1)
    unseen = augmenter.dictionary.index("ts")
    augmenter.restrict_to(torch.ones(15).index_fill(0, torch.tensor(unseen), 0))
    reference = encoded(augmenter, line)
    tokens = augmenter.sample(reference, 200).tokens
    assert (tokens.size(2), unseen in tokens) == (8, False)
    augmenter.max_length = 7
    assert augmenter.sample(reference, 200).tokens.size(2) <= 7


@pytest.mark.slow
def test_matching_teaches_it_to_spare_the_edit_that_changes_the_meaning(tmp_path):
    pairs = [
        (" ".join(row), " ".join(word.upper() for word in row).replace("B2", "B"))
        for row in itertools.product(["a", "b", "b2", "c"], repeat=3)
    ]
    flags = f"{toy.DM} --dm-swap-rate 0 --dm-strength 1 --dm-source-edit-rate 0.2 --dropout 0"
    flags += " --dm-augmenter-lr 0.05 --batch-size 64"
    trainer, (batch,) = toy.start_training(toy.write_folder(tmp_path, pairs), flags)
    augmenter = trainer.get_criterion().matcher.source.augmenter
    b, same, other = map(augmenter.dictionary.index, ("b", "b2", "c"))
    tokens = torch.full((len(augmenter.dictionary), 2), PAD)
    tokens[b] = torch.tensor([same, other])
    augmenter.synonyms = Synonyms(augmenter.dictionary, tokens, torch.zeros(tokens.shape))
    for _ in range(80):
        trainer.train_step([batch])
    written = augmenter.sample(torch.tensor([[b, EOS]]), 5000).tokens
    assert written.eq(same).sum() > 3 * written.eq(other).sum() > 0
