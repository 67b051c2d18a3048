import dataclasses
from collections import Counter

import pytest
import torch
import torch.nn.functional as F

from fairseq_s2sdm.plugin.data import batch_of
from tests.rivals.setups import (
    assert_same_loss,
    build,
    collate,
    cross_entropy,
    log_probs_of,
    random_batch,
)
from tests.rivals.test_reinforce import EOS, PAD, bleu

UNK = 3


def test_the_loss_is_cross_entropy_weighted_by_the_softmax_of_sacrebleu():
    model, criterion = build("softmax_q --softmax-q-temperature 0.3 --label-smoothing 0.1")
    sample = random_batch(criterion)
    with criterion.randomness(torch.device("cpu")):
        edited = criterion.sampler.sample(sample["target"], 3)

    expected = 0
    for row, reference in enumerate(sample["target"]):
        targets = torch.cat([reference[None], edited[row]])
        scores = torch.tensor([bleu(ids, reference.tolist()) for ids in targets.tolist()])
        inputs = {key: rows[row, None] for key, rows in sample["net_input"].items()}
        for weight, target in zip((scores / 0.3).softmax(0), targets.split(1), strict=True):
            inputs["prev_output_tokens"] = F.pad(target[:, :-1], (1, 0), value=EOS)
            expected = expected + weight * cross_entropy(log_probs_of(model, inputs), target, 0.1)
    assert_same_loss(criterion(model, sample)[0], expected, model)


def test_every_size_of_ngram_is_as_likely_and_then_every_place():
    _, criterion = build("softmax_q --ignore-prefix-size 1")
    references = torch.tensor([[4, 5, 6, 7, 8, 9, EOS], [4, 5, 6, EOS, PAD, PAD, PAD]])
    changed = criterion.sampler.sample(references, 20_000).ne(references[:, None])
    for rows, words in zip(changed.tolist(), (5, 2), strict=True):
        spans = Counter(tuple(place for place, new in enumerate(row) if new) for row in rows)
        sizes = range(1, min(words, 4) + 1)
        expected = {
            tuple(range(first, first + size)): 1 / len(sizes) / (words - size + 1)
            for size in sizes
            for first in range(1, words - size + 2)
        }
        shares = {span: count / len(rows) for span, count in spans.items()}
        assert shares == pytest.approx(expected, abs=0.012)


def test_several_references_are_candidates_and_their_scores_are_averaged():
    _, criterion = build("softmax_q --softmax-q-temperature 0.5", words=6)
    rare = 50  # beyond the dictionary
    references = [[4, 5, 6, EOS, PAD], [4, 5, rare, 7, EOS], [PAD] * 5]
    batch = batch_of(collate(criterion, [([4], [4, 5, 6])]), criterion.task)
    batch = dataclasses.replace(batch, references=torch.tensor([references]))
    targets, weights, _ = criterion.candidates(batch, torch.tensor([[[4, 8, 6, EOS]]]))

    real = [references[0], [4, 5, UNK, 7, EOS], [4, 8, 6, EOS, PAD]]
    scores = torch.tensor([sum(bleu(ids, each) for each in references[:2]) / 2 for ids in real])
    assert targets[0, [0, 1, 3]].tolist() == real
    torch.testing.assert_close(weights[0, [0, 1, 3]], (scores / 0.5).softmax(0))
    assert weights[0, 2] == 0
