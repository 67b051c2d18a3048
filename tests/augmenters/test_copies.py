import random
import re

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from s2sdm.augmenters import alignment, copies, splicing, swaps
from tests import toy

SYLLABLES = ["ba", "ko", "mi", "ru", "ta", "ze"]


def news(count, share=1.0):
    """Word for word, in subword-nmt's spelling. A share of the pairs have a name and a number."""
    rng, pairs = random.Random(1), []
    for _ in range(count):
        sides = [
            [f"{side}{n}" for n in words] for words in [rng.sample("abcdefgh", 5)] for side in "st"
        ]
        if rng.random() < share:
            first, *rest = rng.choices(SYLLABLES, k=3)
            for copied in ("@@ ".join([first.title(), *rest]), "@@ ".join(rng.choices("123", k=2))):
                place = rng.randrange(5)
                for side in sides:
                    side.insert(place, copied)
        pairs.append(tuple(map(" ".join, sides)))
    return pairs


def edited(pairs, spell=str, rate=0.16):
    """The pairs in whole words after one edit, and the target tokens that were made up. Each side
    has a dictionary of its own."""
    texts = [[spell(line) for line in side] for side in zip(*pairs, strict=True)]
    words = [toy.dictionary_of(sorted(set(" ".join(side).split()))) for side in texts]
    rows = [
        [own.encode_line(s).long() for s in side] for own, side in zip(words, texts, strict=True)
    ]
    counts = [torch.ones(1, len(own)) for own in words]
    learnt = alignment.learn_alignment(
        list(zip(*rows, strict=True)).__getitem__, len(pairs), words, counts
    )
    found = copies.Copies(learnt, words)
    swapper = swaps.PhraseSwapper(learnt, copies=found if found.copied_share else None)
    torch.manual_seed(1)
    sides, _, made_up = swapper.edit(*(pad_sequence(side, True, 1) for side in rows), 0, 0, rate)
    lines = (
        [own.string(row[row != own.pad()]) for row in side]
        for own, side in zip(words, sides, strict=True)
    )
    return [tuple(map(whole, pair)) for pair in zip(*lines, strict=True)], made_up


def whole(line):
    joined = line.replace(" ", "").replace("▁", " ") if "▁" in line else line.replace("@@ ", "")
    return joined.strip()


def as_pieces(line):
    return f"▁{line}".replace(" ", " ▁").replace("@@ ▁", " ")


@pytest.mark.parametrize("spell", [str, as_pieces])
def test_made_up_words_are_new_whole_and_the_same_on_both_sides(spell):
    pairs = news(300)
    found, made_up = edited(pairs, spell)
    for source, target in found:
        assert re.sub(r"\bs(?=[a-h]\b)", "t", source) == target
        assert all(re.fullmatch(r"t[a-h]|[123]{2}|[A-Z][a-z]{5}", word) for word in target.split())
    changed = sum(new[0] != whole(old[0]) for new, old in zip(found, pairs, strict=True))
    assert changed / len(pairs) == pytest.approx(copies.EDITED_PAIRS, abs=0.07)
    known = {word for pair in pairs for word in whole(pair[0]).split()}
    assert len({word for source, _ in found for word in source.split()} - known) > 20
    assert made_up > 2 * changed


def test_a_corpus_that_copies_little_gets_few():
    def with_a_copy(share):
        found = edited(news(1000, share))[0]
        return sum(bool(re.search("[A-Z1-3]", source)) for source, _ in found) / 1000

    assert with_a_copy(0.01) < 0.1
    assert with_a_copy(0.2) > 0.45


@pytest.mark.parametrize(("max_length", "widest"), [(100, 22), (21, 21), (20, 20)])
def test_a_batch_grows_by_a_tenth_and_within_the_models_limit(max_length, widest):
    """Four words of two tokens each ask for the place of one token, in a row of twenty."""
    ones = np.ones((4, 2), dtype=int)
    spans = np.zeros(4, dtype=int), ones * np.arange(4)[:, None], ones
    words = splicing.Insertions(np.array([7, 8]), 0 * ones, 2 * ones)
    sides, added = splicing.splice([np.full((1, 20), 5)] * 2, spans, words, 1, [max_length] * 2)
    fitting = widest - 20
    assert [side.tolist() for side in sides] == [[[7, 8] * fitting + [5] * (20 - fitting)]] * 2
    assert added.sum() == 2 * fitting


@pytest.mark.parametrize(("loans", "copied"), [(0.05, False), (0.9, True)])
def test_a_few_loanwords_teach_no_copying_of_whatever_is_rare(loans, copied):
    rng, pairs = random.Random(1), []
    for source, target in news(400, share=0):
        word, other = ("@@ ".join(rng.choices(SYLLABLES, k=3)) for _ in range(2))
        pairs.append((f"{source} {word}", f"{target} {word if rng.random() < loans else other}"))
    assert (edited(pairs)[1] > 0) == copied


def test_rare_names_are_linked_by_their_spelling_and_not_by_their_place():
    words = toy.dictionary_of(["Ab@@", "Ko@@", "a", "o", "x", "y"])
    rows = [words.encode_line(line).long() for line in ("Ab@@ a x Ko@@ o", "Ko@@ o y Ab@@ a")]
    learnt = alignment.learn_alignment(lambda _: rows, 1, [words] * 2, [torch.ones(1, 10)] * 2)
    assert learnt.batches[0].links[0].nonzero().tolist() == [[0, 2], [1, 1], [2, 0]]


@pytest.mark.parametrize(
    ("pairs", "flags", "copied"),
    [
        (news(60), "", True),
        (news(60), "--dm-swap-rate 0", True),
        (news(60), "--dm-strength 0", True),
        (news(60), "--dm-copy-rate 0", False),
        (news(60), "--dm-preset paper --dm-augmenter-warmup 0", False),
        (news(60, share=0), "", False),
    ],
)
def test_the_two_flags_copy_under_the_stock_task(tmp_path, pairs, flags, copied):
    words = sorted({word for pair in pairs for line in pair for word in line.split()})
    data = toy.write_folder(tmp_path, pairs, words=words)
    trainer, batches = toy.start_training(data, f"{toy.DM} {flags}")
    assert (trainer.train_step([batches[0]])["made_up"] > 0) == copied
