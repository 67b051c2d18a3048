import random
from collections import Counter

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from fairseq_s2sdm.augmenters import alignment, swaps
from fairseq_s2sdm.engine.batch import Batch
from tests import toy

# A noun is two tokens in the source. In the target its adjective follows it.
NOUNS, ADJECTIVES = range(8), range(8, 14)


def spell(clauses):
    source = " und ".join(f"de{adjective} de@@ de{noun}" for adjective, noun in clauses)
    return source, " and ".join(f"en{noun} en{adjective}" for adjective, noun in clauses)


def learn(pairs):
    words = toy.dictionary_of(sorted({w for pair in pairs for line in pair for w in line.split()}))
    rows = [tuple(words.encode_line(line).long() for line in pair) for pair in pairs]
    counts = torch.ones(1, len(words))
    learnt = alignment.learn_alignment(rows.__getitem__, len(rows), [words] * 2, [counts] * 2)

    def swap(indices, rate):
        sides = [pad_sequence([rows[i][side] for i in indices], True, 1) for side in (0, 1)]
        swapped = swaps.PhraseSwapper(learnt).swap(*sides, rate)
        for before, after in zip(sides, swapped, strict=True):
            assert before.lt(4).equal(after.lt(4))
        return [
            tuple(words.string(row[row != 1]) for row in pair)
            for pair in zip(*swapped, strict=True)
        ]

    torch.manual_seed(1)
    return learnt and swap


def test_swapped_pairs_are_new_and_still_translate_each_other():
    rng = random.Random(1)
    pairs = [
        spell([(rng.choice(ADJECTIVES), rng.choice(NOUNS)) for _ in range(rng.randint(1, 3))])
        for _ in range(400)
    ]
    swapped = learn(pairs)(range(400), 0.5)
    for source, target in swapped:
        numbers = [[int(word[2:]) for word in clause.split()] for clause in target.split(" and ")]
        assert spell([(adjective, noun) for noun, adjective in numbers]) == (source, target)
    assert len(set(swapped) - set(pairs)) > 100


def test_a_donor_comes_from_the_same_slot_by_a_power_of_its_frequency(monkeypatch):
    monkeypatch.setattr(swaps, "find_phrases", only_last_words(swaps.find_phrases))
    counts = {0: 1, 1: 4, 2: 25}
    pairs = [(f"der de{n}", f"the en{n}") for n, count in counts.items() for _ in range(count)]
    pairs += [(f"ein de{n}", f"a en{n}") for n in (3, 4)] + [
        (f"de{n}", f"en{n}") for n in range(5)
    ] * 9
    drawn = Counter(learn(pairs)([0] * 4000, 1))
    weights = {n: count**swaps.FREQUENCY_POWER for n, count in counts.items()}
    expected = {(f"der de{n}", f"the en{n}"): w / sum(weights.values()) for n, w in weights.items()}
    assert {pair: n / 4000 for pair, n in drawn.items()} == pytest.approx(expected, abs=0.03)


def only_last_words(find):
    return lambda *arguments: (found := find(*arguments))[found.starts[:, 1] == 1]


def test_a_swap_never_cuts_a_word_at_its_apostrophe():
    words = {"de0": "don 't", "de1": "can 't", "de2": "it 's", "de3": "the", "de4": "l' an"}
    rng = random.Random(1)
    sources = [rng.choices(list(words), k=4) for _ in range(300)]
    pairs = [(" ".join(row), " ".join(map(words.get, row))) for row in sources]
    swapped = learn(pairs)(range(300), 1)
    assert sum(new != old for new, old in zip(swapped, pairs, strict=True)) > 150
    for source, target in swapped:
        assert " ".join(map(words.get, source.split())) == target


def test_long_pairs_are_left_alone_and_the_rest_of_their_batch_is_swapped(monkeypatch):
    for module in (alignment, swaps):
        monkeypatch.setattr(module, "LONGEST_SENTENCE", 10)
    long = (" ".join(["de1"] * 10), " ".join(["en1"] * 10))
    pairs = [*toy.word_for_word(100), long, ("de1", long[1])]
    swap = learn(pairs)
    assert swap([100], 1) == [long]
    *short, first, second = swap(range(102), 1)
    assert [first, second] == pairs[100:]
    assert sum(new != old for new, old in zip(short, pairs, strict=False)) > 80
    assert learn([long]) is None


@pytest.mark.parametrize(
    ("flags", "swapped", "agrees"),
    [
        ("", True, True),
        ("--dm-swap-rate 0", False, True),
        ("--dm-source-samples 1", True, False),
        ("--dm-source-edit-rate 0", True, True),
        ("--dm-target-augmenter none", True, True),
        ("--dm-source-augmenter none", True, True),
        ("--dm-source-augmenter rnn", True, True),
        ("--dm-preset paper", False, False),
        ("--dm-preset off --dm-swap-rate 0.3", True, False),
    ],
)
def test_swaps_and_agreement_answer_to_their_own_flags(tmp_path, flags, swapped, agrees):
    data = toy.write_folder(tmp_path, toy.word_for_word(100))
    trainer, batches = toy.start_training(data, f"{toy.DM} --dm-augmenter-warmup 0 {flags}")
    log = [trainer.train_step([batch]) for batch in batches[:2]][-1]
    assert (log["swapped"] > 0, log["disagreement"] > 0) == (swapped, agrees)


@pytest.mark.parametrize("tags", ["--encoder-langtok tgt --decoder-langtok", ""])
def test_a_swap_keeps_both_languages_and_the_tags(tmp_path, tags):
    words = [f"{language}{number}" for language in ("de", "en", "fr") for number in range(13)]
    for direction in (("de", "en"), ("de", "fr"), ("fr", "en")):
        toy.write_folder(tmp_path, toy.word_for_word(60, *direction), *direction, words=words)
    task = "--task translation_multi_simple_epoch --lang-pairs de-en,de-fr,fr-en --langs de,en,fr"
    flags = f"{task} {tags} {toy.DM} --dm-swap-rate 1 --batch-size 200"
    trainer, batches = toy.start_training(tmp_path, flags)
    batch = Batch.from_sample(max(batches, key=lambda each: each["nsentences"]), trainer.task)
    swapped, symbols = (
        trainer.get_criterion().pair_augmenters[-1](batch),
        trainer.task.target_dictionary.symbols,
    )
    kinds = [symbol.rstrip("0123456789") for symbol in symbols]
    for before, after in ((batch.source, swapped.source), (batch.target, swapped.target)):
        assert before.ne(after).sum() > 100
        assert [kinds[t] for t in before.flatten()] == [kinds[t] for t in after.flatten()]
