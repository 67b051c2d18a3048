import random
from collections import Counter

import pytest
import torch
from fairseq.tasks.translation import TranslationTask
from torch.nn.utils.rnn import pad_sequence

from s2sdm import vocabulary
from s2sdm.augmenters import alignment, entries, phrases, splicing, swaps
from tests import toy

NOUNS = {f"de{letter}": f"en{letter}" for letter in "abcdefghijkl"}
KNOWN = {"deb": "enc"}  # another sense, in words that the corpus has
NEW = {"neu": "new", "na@@ gel@@ neu": "brand new", "zu hause": "ho@@ me"}


def sentences():
    """`der` is a function word, and neither a number nor a mark is a content word."""
    rng, pairs = random.Random(1), []
    for _ in range(200):
        first, *others = rng.sample(list(NOUNS), rng.randint(3, 5))
        source = f"{first} der {' der '.join(others)} {rng.choice('12345!?')}"
        pairs.append((source, translated(source)))
    return pairs


def translated(source):
    return " ".join({**NOUNS, "der": "the"}.get(word, word) for word in source.split())


def learn(pairs, word_list, max_length=100):
    words = toy.dictionary_of(" ".join(map(" ".join, [*pairs, *word_list.items()])).split())

    def encoded(rows, eos):
        return [tuple(words.encode_line(s, append_eos=eos).long() for s in row) for row in rows]

    rows = encoded(pairs, True)
    sides = [pad_sequence(side, True, words.pad()) for side in zip(*rows, strict=True)]
    counts = [side.flatten().bincount(minlength=len(words))[None].float() for side in sides]
    learnt = alignment.learn_alignment(
        rows.__getitem__, len(rows), [words] * 2, counts, (0, 0), encoded(word_list.items(), False)
    )
    own = entries.Entries(learnt, [words] * 2) if word_list else None
    torch.manual_seed(1)
    return swaps.PhraseSwapper(learnt, own, max_lengths=[max_length] * 2), sides, words


def texts(sides, words):
    for pair in zip(*(side.tolist() for side in sides), strict=True):
        assert all(set(row[row.index(words.eos()) + 1 :]) <= {words.pad()} for row in pair)
        yield tuple(" ".join(words[t] for t in row[: row.index(words.eos())]) for row in pair)


@pytest.fixture
def no_donors(monkeypatch):
    monkeypatch.setattr(phrases.Donors, "of", lambda self, slots: 0 * slots[:, None].repeat(2, 1))


def undone(source, target):
    """Each entry becomes `X` on both sides."""
    for entry, meaning in sorted(NEW.items(), key=lambda entry: -len(entry[0])):
        assert source.count(entry) == target.count(meaning)
        source, target = source.replace(entry, "X"), target.replace(meaning, "X")
    return source, target


def test_with_entries_and_donors_the_sides_still_translate_each_other(monkeypatch):
    monkeypatch.setattr(entries, "MOST_USES", 100)
    swapper, sides, words = learn(pairs := sentences(), NEW)
    swapped = [undone(*pair) for pair in texts(swapper.swap(*sides, 0.5), words)]
    assert all(translated(source) == target for source, target in swapped)
    both = zip(swapped, pairs, strict=True)
    with_entries = [(new[0].split(), old[0].split()) for new, old in both if "X" in new[0]]
    assert sum(not set(new) <= {"X", *old} for new, old in with_entries) > 20  # a donor too


def test_entries_replace_content_words_alone_and_their_tokens_are_counted(no_donors, monkeypatch):
    monkeypatch.setattr(entries, "MOST_USES", 1000)
    monkeypatch.setattr(splicing, "GROWTH", 3)
    swapper, sides, words = learn(pairs := sentences(), NEW)
    swapped, changed, _ = swapper.edit(*sides, 1, 1)
    swapped, replaced = list(texts(swapped, words)), Counter()
    for pair, (source, _) in zip(swapped, pairs, strict=True):
        new, old = undone(*pair)[0].split(), source.split()
        assert new[0] == old[0]
        replaced.update(before for before, after in zip(old, new, strict=True) if before != after)
    assert set(replaced) <= set(NOUNS)
    assert replaced.total() > 400
    put_in = set(" ".join(NEW.values()).split())
    assert changed == sum(token in put_in for _, target in swapped for token in target.split())


def test_each_entry_is_used_at_its_rate_and_new_words_most(no_donors, monkeypatch):
    monkeypatch.setattr(splicing, "GROWTH", 3)
    swapper, sides, words = learn(sentences(), KNOWN | NEW)
    epochs, rate, uses = 60, 0.5, Counter()
    for _ in range(epochs):
        for source, target in texts(swapper.swap(*sides, rate), words):
            uses.update({word: source.count(word) for word in ("na@@", "hause")})
            uses["neu"] += source.count("neu") - source.count("na@@")
            uses["deb"] += source.count("deb") - target.count("enb")
    total = epochs * rate * entries.MOST_USES * 4
    expected = {"deb": 0.1 * total, **dict.fromkeys(["na@@", "hause", "neu"], 0.3 * total)}
    assert uses == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize(("max_length", "widest"), [(100, 13), (12, 12), (11, 11)])
def test_a_batch_grows_by_a_tenth_and_within_the_models_limit(monkeypatch, max_length, widest):
    monkeypatch.setattr(entries, "MOST_USES", 1000)
    swapper, sides, _ = learn(sentences(), NEW, max_length)
    assert [side.size(1) for side in sides] == [11, 11]
    assert [side.size(1) for side in swapper.swap(*sides, 1)] == [widest, widest]


def test_a_word_list_links_rare_words_against_the_diagonal():
    pairs = [*sentences(), ("dea der rote hund", "ena the dog red")]
    links = []
    for word_list in ({}, {"rote": "red", "hund": "dog"}):
        swapper, sides, _ = learn(pairs, word_list)
        found = swapper.aligner(*(side[-1:] for side in sides)).links[0, 2:, 2:]
        links.append(found.nonzero().tolist())
    assert links == [[[0, 0], [1, 1]], [[0, 1], [1, 0]]]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [("▁ 电脑", "电脑"), ("▁电 脑", "电 脑"), ("▁书", "▁书"), ("▁ x", "▁ x"), ("电 脑", "电 脑")],
)
def test_an_entry_brings_no_space_into_a_script_that_has_none(entry, expected):
    words = toy.dictionary_of(["▁", "电脑", "▁电", "电", "脑", "▁书", "x"])
    tokens = vocabulary.as_within_a_sentence([*map(words.index, entry.split())], words)
    assert " ".join(words[token] for token in tokens) == expected


@pytest.mark.slow
def test_training_takes_the_tasks_word_list_and_skips_unknown_words(tmp_path, monkeypatch, caplog):
    def word_list(task):
        def encode(line):
            return task.target_dictionary.encode_line(line, add_if_not_exist=False)[:-1]

        return [tuple(map(encode, entry)) for entry in (NEW | {"neu neu": "unheard"}).items()]

    monkeypatch.setattr(TranslationTask, "word_list", word_list, raising=False)
    monkeypatch.setattr(entries, "MOST_USES", 1000)
    words = sorted(set(" ".join(map(" ".join, [*sentences(), *NEW.items()])).split()))
    data = toy.write_folder(tmp_path, sentences(), words=words)
    with caplog.at_level("INFO"):
        trainer, batches = toy.start_training(data, f"{toy.DM} --dm-strength 1")
    assert "3 entries, of which 3 have a word that the pairs lack" in caplog.text
    embeddings = trainer.get_model().encoder.embed_tokens.weight
    before = embeddings.detach().clone()
    for batch in batches[:4]:
        trainer.train_step([batch])
    learnt = embeddings.ne(before).any(dim=1)
    assert learnt[trainer.task.source_dictionary.index("hause")]
