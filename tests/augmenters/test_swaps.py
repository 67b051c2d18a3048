import random
from collections import Counter
from dataclasses import astuple

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from fairseq_s2sdm.plugin.data import batch_of
from s2sdm.augmenters import alignment, phrases, swaps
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

    def swap(indices, rate, strength=1):
        sides = [pad_sequence([rows[i][side] for i in indices], True, 1) for side in (0, 1)]
        swapped = swap.swapper.swap(*sides, rate, strength)
        for before, after in zip(sides, swapped, strict=True):
            assert before.lt(4).equal(after.lt(4))
        return [
            tuple(" ".join(words[token] for token in row if token > 3) for row in pair)
            for pair in zip(*(side.tolist() for side in swapped), strict=True)
        ]

    swap.swapper = learnt and swaps.PhraseSwapper(learnt)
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
    weights = {n: count**phrases.FREQUENCY_POWER for n, count in counts.items()}
    expected = {(f"der de{n}", f"the en{n}"): w / sum(weights.values()) for n, w in weights.items()}
    assert {pair: n / 4000 for pair, n in drawn.items()} == pytest.approx(expected, abs=0.03)


def only_last_words(find):
    def find_some(*arguments):
        found = find(*arguments)
        return phrases.Phrases(*(each[found.starts[:, 1] == 1] for each in astuple(found)))

    return find_some


def test_of_two_phrases_that_overlap_either_is_as_likely_to_be_kept():
    """`a b` has three phrases, each drawn with the chance 2/3. Only the whole can become `e f`."""
    pairs = [(line, line.upper()) for line in ("a b", "e f", "a", "b", "e", "f", "a f")] * 9
    pairs += [("c", "C"), ("d", "D")]
    drawn = Counter(source for source, _ in learn(pairs)([0] * 9000, 1))
    # The whole survives if it outranks the words that were drawn: none, one or both.
    survives = 2 / 3 * (1 / 9 + 4 / 9 / 2 + 4 / 9 / 3)
    donor = {"a": 27**0.5, "e": 18**0.5, "b": 3, "f": 3, "c": 1, "d": 1}
    # Or else both words are swapped: the whole is not drawn, or ranks below both.
    by_words = 4 / 9 * (1 / 3 + 2 / 3 / 3) * donor["e"] / sum(donor.values()) / 2
    assert drawn["e f"] / 9000 == pytest.approx(survives / 3 + by_words, abs=0.012)


@pytest.mark.parametrize("strength", [0, 0.3])
def test_strength_is_the_share_of_rows_that_are_swapped_in_full(strength):
    pairs = toy.word_for_word(100)
    swap = learn(pairs)

    def edits(strength):
        swapped = swap([*range(100)] * 30, 0.5, strength)
        both = zip(swapped, pairs * 30, strict=True)
        counts = [sum(map(str.__ne__, new[1].split(), old[1].split())) for new, old in both]
        return [count for count in counts if count]

    full, partial = edits(1), edits(strength)
    assert len(partial) == pytest.approx(strength * len(full), rel=0.1)
    assert sum(partial) == pytest.approx(len(partial) * sum(full) / len(full), rel=0.1)


def test_swaps_do_not_depend_on_which_pairs_are_remembered(monkeypatch):
    """A resumed run remembers other pairs than one that never stopped."""
    pairs, results, sizes = toy.word_for_word(200), [], []
    monkeypatch.setattr(alignment, "MOST_PAIRS", 60)
    for room in (0, 40_000, 2**28):
        monkeypatch.setattr(swaps, "MOST_BYTES", room)
        swap = learn(pairs)
        results.append([swap(range(start, 200, 3), 0.5) for start in (0, 100, 1, 2, 50, 0)])
        sizes.append(len(swap.swapper.remembered))
    assert results[0] == results[1] == results[2]
    assert 0 == sizes[0] < sizes[1] < sizes[2] == len(set(pairs))
    assert sum(new != old for new, old in zip(results[0][0], pairs[::3], strict=True)) > 50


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
    trainer, batches = toy.start_training(
        data, toy.live(f"{toy.NARROW} --dm-strength 1 --dm-augmenter-warmup 0 {flags}")
    )
    log = [trainer.train_step([batch]) for batch in batches[:5]][-1]  # the second with all sources
    assert (log["swapped"] > 0, log["disagreement"] > 0) == (swapped, agrees)


@pytest.mark.parametrize("tags", ["--encoder-langtok tgt --decoder-langtok", ""])
def test_a_swap_keeps_both_languages_and_the_tags(tmp_path, tags):
    words = toy.words_of("de", "en", "fr")
    for direction in (("de", "en"), ("de", "fr"), ("fr", "en")):
        toy.write_folder(tmp_path, toy.word_for_word(60, *direction), *direction, words=words)
    task = "--task translation_multi_simple_epoch --lang-pairs de-en,de-fr,fr-en --langs de,en,fr"
    flags = f"{task} {tags} {toy.DM} --dm-swap-rate 1 --batch-size 200"
    trainer, batches = toy.start_training(tmp_path, flags)
    batch = batch_of(max(batches, key=lambda each: each["nsentences"]), trainer.task)
    swapped, symbols = (
        trainer.get_criterion().matcher.pair_augmenters[-1](batch),
        trainer.task.target_dictionary.symbols,
    )
    kinds = [symbol.rstrip("0123456789") for symbol in symbols]
    for before, after in ((batch.source, swapped.source), (batch.target, swapped.target)):
        assert before.ne(after).sum() > 100
        assert [kinds[t] for t in before.flatten()] == [kinds[t] for t in after.flatten()]


def test_punctuation_gives_way_to_no_word_and_no_other_mark():
    endings = [(".", "."), (",", ","), *((f"de{n}", f"en{n}") for n in range(3))]
    pairs = [(f"de{n} {de}", f"en{n} {en}") for n in range(3, 9) for de, en in endings] * 5
    swapped = learn(pairs)(range(len(pairs)), 1)
    assert sum(new != old for new, old in zip(swapped, pairs, strict=True)) > 50
    for (_, new), (_, old) in zip(swapped, pairs, strict=True):
        assert new[-1] == old[-1] or (new[-1] + old[-1]).isdigit()
