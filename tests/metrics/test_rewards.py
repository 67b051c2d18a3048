import random

import pytest
import sacrebleu
import torch
from torch.nn.utils.rnn import pad_sequence

from s2sdm.similarity import edit_similarity, prefix_bleu

PAD = 1


def padded(rows):
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=PAD)


def test_the_bleu_of_every_prefix_is_sacrebleus():
    rng = random.Random(1)
    hypotheses, references = (
        [rng.choices(range(4, 8), k=rng.randint(1, 12)) for _ in range(100)] for _ in range(2)
    )
    metric = sacrebleu.BLEU(tokenize="none", smooth_method="add-k", effective_order=True)
    found = prefix_bleu(padded(hypotheses), padded(references), PAD)
    for scores, hypothesis, reference in zip(found, hypotheses, references, strict=True):
        for length, score in enumerate(scores.tolist(), start=1):
            text, wanted = (" ".join(map(str, row)) for row in (hypothesis[:length], reference))
            assert 100 * score == pytest.approx(metric.sentence_score(text, [wanted]).score, 1e-4)


def test_edit_similarity_on_textbook_pairs():
    first, second = (
        padded([list(b"kitten"), list(b"same")]),
        padded([list(b"sitting"), list(b"same")]),
    )
    assert edit_similarity(first, second, PAD).tolist() == pytest.approx([1 - 3 / 7, 1])
