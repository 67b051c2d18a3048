import itertools
import math
import random
from collections import Counter

import pytest
import torch

from fairseq_s2sdm import AugmenterSettings
from s2sdm.augmenters import synonyms
from s2sdm.augmenters.base import build_augmenter
from s2sdm.augmenters.storage import restore_augmenter
from s2sdm.augmenters.synonyms import Synonyms
from tests import toy

PAD, EOS = 1, 2


def by_definition(links, most):
    counts = {link: n for link, n in Counter(links).items() if n >= synonyms.FEWEST_LINKS}
    totals = Counter()
    for (word, _), count in counts.items():
        totals[word] += count
    found = {word: {} for word in totals}
    for word, other in itertools.permutations(totals, 2):
        shared = [(n, counts.get((other, key), 0)) for (w, key), n in counts.items() if w == word]
        likeness = sum(math.sqrt(a / totals[word] * b / totals[other]) for a, b in shared)
        if likeness >= synonyms.LEAST_LIKENESS:
            ratio = (totals[other] / totals[word]) ** synonyms.FREQUENCY_POWER
            found[word][other] = math.log(likeness**synonyms.LIKENESS_POWER * ratio)
    return {
        (word, other): own[other]
        for word, own in found.items()
        for other in sorted(own, key=own.get, reverse=True)[:most]
    }


@pytest.mark.parametrize("most", [2, 20])
def test_the_table_is_that_of_the_definition(most):
    rng, keys = random.Random(1), [-(2**62), -7, 5, 11, 2**61]
    links = [(w, key) for w in range(4, 24) for key in rng.sample(keys, 2)]
    links = [link for link in links for _ in range(rng.randint(1, 60))]
    table = synonyms.learn_synonyms(
        torch.tensor(links), toy.dictionary_of(map(str, range(20))), most
    )
    places = table.tokens.ne(PAD).nonzero().tolist()
    found = {(w, table.tokens[w, k].item()): table.log_odds[w, k].item() for w, k in places}
    assert len(found) >= 30
    assert found == pytest.approx(by_definition(links, most), abs=1e-5)


@pytest.mark.parametrize("links", [[], [(4, 1)] * 9, [(4, 1), (5, 2)] * 9])
def test_there_is_no_table_where_no_words_are_alike(links):
    translated = torch.tensor(links, dtype=torch.long).view(-1, 2)
    assert synonyms.learn_synonyms(translated, toy.dictionary_of("ab"), 6) is None


def with_synonyms(words, rate, **table):
    dictionary, _ = toy.dictionary_of(words), torch.manual_seed(1)
    augmenter = build_augmenter(dictionary, AugmenterSettings("parallel", rate, 8))
    tokens = torch.full((len(dictionary), 2), PAD)
    for word, others in table.items():
        tokens[dictionary.index(word), : len(others)] = torch.tensor(
            list(map(dictionary.index, others))
        )
    augmenter.synonyms = Synonyms(dictionary, tokens, torch.randn(tokens.shape))
    return augmenter


@pytest.mark.parametrize("rate", [0.1, 0.9])
def test_the_rate_is_exact_and_other_words_are_the_last_resort(rate):
    augmenter = with_synonyms("abcde", rate, a="bc")
    reference = torch.tensor([[4, 7, EOS]])
    every = torch.tensor([[[*words, EOS] for words in itertools.product(range(4, 9), repeat=2)]])
    chances = augmenter.log_prob(reference, every)[0].exp().view(5, 5)
    first, second = chances.sum(dim=1).tolist(), chances.sum(dim=0).tolist()
    assert sum(first[:3]) == pytest.approx(1, abs=1e-5)
    edits = [1 - first[0], 1 - second[3]]
    assert edits == pytest.approx([min(2 * rate, 1), max(2 * rate - 1, 0)], abs=1e-3)

    drawn = augmenter.sample(reference, 20_000).tokens[0]
    shares = ((drawn[:, 0] - 4) * 5 + drawn[:, 1] - 4).bincount(minlength=25) / len(drawn)
    torch.testing.assert_close(shares, chances.flatten().detach(), atol=0.015, rtol=0)


@pytest.mark.parametrize(
    ("sentence", "whole"),
    [("man fire@@ man man", [0, 3]), ("▁man ▁man ly ▁man", [0, 3])],
)
def test_a_piece_of_a_longer_word_has_no_synonyms(sentence, whole):
    word = sentence.split()[0]
    augmenter = with_synonyms([*sentence.split(), "▁" * (word != "man") + "guy"], 0.1)
    dictionary = augmenter.dictionary
    augmenter.synonyms.tokens[dictionary.index(word), 0] = len(dictionary) - 1
    found, _ = augmenter.synonyms.of(dictionary.encode_line(sentence).long().unsqueeze(0))
    assert found[0, :, 0].ne(PAD).nonzero().flatten().tolist() == whole


def test_a_synonym_of_another_language_is_not_written():
    augmenter, counts = with_synonyms("abcxy", 0.3, a="bx"), torch.zeros(2, 9)
    counts[0, [4, 5, 6]], counts[1, [4, 7, 8]] = 1, 1
    augmenter.restrict_to(counts)
    drawn = augmenter.sample(torch.tensor([[4, 6, EOS], [4, 8, EOS]]), 200).tokens
    assert [set(own[:, 0].tolist()) for own in drawn] == [{4, 5}, {4, 7}]


@pytest.mark.parametrize("flags", ["", "--dm-swap-rate 0", "--dm-synonyms 0"])
@pytest.mark.slow
def test_parallel_paraphrases_of_a_checkpoint_keep_their_meaning(tmp_path, flags):
    data = toy.write_folder(tmp_path, toy.with_two_spellings(200))
    brief = "--dm-source-edit-rate 0.02 --dm-augmenter-warmup 2 --max-update 5"
    state = toy.train(data, f"{toy.PARALLEL} {brief} {flags}", tmp_path)
    trainer, batches = toy.start_training(data, toy.MLE)
    for side, reference in (
        ("source", torch.arange(4, 28).unsqueeze(0)),
        ("target", batches[0]["target"]),
    ):
        words = getattr(trainer.task, f"{side}_dictionary")
        drawn = restore_augmenter(state["criterion"], side, words).sample(reference, 1000).tokens
        edited = drawn.ne(reference.unsqueeze(1))
        edits = zip(reference.unsqueeze(1).expand_as(drawn)[edited], drawn[edited], strict=True)
        kept = [words[old].lower() == words[new].lower() for old, new in edits]
        assert len(kept) > 300
        assert (sum(kept) / len(kept) > 0.97) == ("synonyms" not in flags)
