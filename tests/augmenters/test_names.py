import random
import string

import pytest
import sentencepiece
import torch
from fairseq.data.data_utils import post_process
from torch.nn.utils.rnn import pad_sequence

from fairseq_s2sdm.augmenters import alignment, entries, names, phrases, swaps
from fairseq_s2sdm.text.parents import BYTE_SYMBOLS
from tests import toy

NOUNS = {f"de{letter}": f"en{letter}" for letter in "abcdefghijkl"}
CYRILLIC = str.maketrans(string.ascii_lowercase, "абцдефгхийклмнопярстувшжыз")
TAMIL = dict.fromkeys(map(ord, string.ascii_lowercase), "கா")  # a consonant and a vowel sign
SCHEMES = ["sentencepiece", "subword_nmt"]


@pytest.fixture(autouse=True)
def few_names(monkeypatch):
    monkeypatch.setattr(names, "INVENTED", 600)


def sentences(carried=30, number="7"):
    rng, pairs = random.Random(1), []
    people = ["".join(rng.choices(string.ascii_lowercase, k=5)).title() for _ in range(carried)]
    for index in range(200):
        first, *others = rng.sample(list(NOUNS), 3)
        source = f"{first} der {' der '.join(others)} {people[index % carried]} {number}"
        pairs.append((source, translated(source)))
    return pairs


def translated(source):
    return " ".join({**NOUNS, "der": "the"}.get(word, word) for word in source.split())


def pieces(text, scheme):
    """Nouns are whole, and all other words are cut into letters."""
    if scheme == "bytes":
        return " ".join(BYTE_SYMBOLS[byte] for byte in f" {text}".encode())
    whole = {*NOUNS, *NOUNS.values(), "der", "the"}
    cut = [[word] if word in whole or scheme == "words" else list(word) for word in text.split()]
    if scheme == "sentencepiece":
        return " ".join("▁" + " ".join(word) for word in cut)
    return " ".join("@@ ".join(word) for word in cut)


def learn(pairs, scheme):
    """Each side has a dictionary of its own, in another order."""
    alphabet = " ".join(3 * letter for letter in string.ascii_letters + string.digits)
    sides, dictionaries = [], []
    for side in zip(*pairs, strict=True):
        lines = [pieces(line, scheme) for line in side]
        words = toy.dictionary_of(" ".join([*lines, pieces(alphabet, scheme)]).split())
        dictionaries.append(words)
        sides.append([words.encode_line(line).long() for line in lines])
    counts = [
        torch.cat(side).bincount(minlength=len(words))[None].float()
        for side, words in zip(sides, dictionaries, strict=True)
    ]
    rows = list(zip(*sides, strict=True))
    learnt = alignment.learn_alignment(rows.__getitem__, len(rows), dictionaries, counts)
    return learnt, dictionaries, [pad_sequence(side, True, 1) for side in sides]


def as_text(pair, dictionaries, scheme):
    sides = zip(pair, dictionaries, strict=True)
    return tuple(
        post_process(words.string(torch.as_tensor(tokens), extra_symbols_to_ignore=[1]), scheme)
        for tokens, words in sides
    )


def invented(pairs, scheme="sentencepiece"):
    learnt, dictionaries, _ = learn(pairs, scheme)
    return [as_text(e, dictionaries, scheme) for e in names.invent_names(learnt, dictionaries)]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_names_are_new_capitalised_and_the_same_on_both_sides(scheme):
    found = invented(pairs := sentences(), scheme)
    assert found == invented(pairs, scheme)
    assert all(source == target for source, target in found)
    words = [source for source, _ in found if not source.isdigit()]
    assert len(set(words)) > 400
    assert all(word.istitle() for word in words)
    real = " ".join(source for source, _ in pairs).lower().split()
    assert not {word.lower() for word in words} & set(real)
    assert len(found) - len(words) == pytest.approx(names.NUMBER_SHARE * names.INVENTED, rel=0.3)


def test_a_side_with_no_capitals_gets_none():
    found = invented([(source, target.lower()) for source, target in sentences()])
    assert all(source.lower() == target for source, target in found)
    assert sum(source.istitle() for source, _ in found) > 400


def test_a_stray_capital_does_not_make_a_side_one_with_capitals():
    pairs = [(source.lower(), target.lower()) for source, target in sentences()]
    found = invented([*pairs, ("dea Paris", "ena Paris")])
    assert len(found) > 400
    assert all(text == text.lower() for pair in found for text in pair)


def test_no_number_is_invented_for_a_corpus_that_spells_them_out():
    found = invented([(source, target.replace("7", "seven")) for source, target in sentences()])
    assert len(found) > 400
    assert all(source.isalpha() for source, _ in found)


def test_none_unless_the_corpus_shows_that_it_copies():
    assert not invented(sentences(carried=names.FEWEST_CARRIED - 1))
    assert invented(sentences(carried=names.FEWEST_CARRIED))


@pytest.mark.parametrize("scheme", ["sentencepiece", "bytes"])
@pytest.mark.parametrize("script", [CYRILLIC, TAMIL], ids=["cyrillic", "tamil"])
def test_none_for_a_target_in_another_script_even_if_it_quotes_some_names(script, scheme):
    pairs = [(s, t.translate(script) * 2 + f" {s.split()[-2]}") for s, t in sentences()]
    assert not invented(pairs, scheme)


def test_bytes_can_spell_names():
    learnt, dictionaries, _ = learn(sentences(), "bytes")
    assert len(names.invent_names(learnt, dictionaries)) > 400


def test_none_for_a_dictionary_of_whole_words():
    learnt, dictionaries, _ = learn(sentences(), "words")
    assert not names.invent_names(learnt, dictionaries)


def test_sentencepiece_reads_back_what_was_spelt(tmp_path):
    lines, path = [source for source, _ in sentences()], tmp_path / "pieces"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_prefix=path, vocab_size=80, hard_vocab_limit=False
    )
    model = sentencepiece.SentencePieceProcessor(model_file=f"{path}.model")
    words = toy.dictionary_of(map(model.id_to_piece, range(3, len(model))))
    speller = names.Speller(words)
    for word in {word[::-1] for word in " ".join(lines).split()}:
        assert model.decode([words[token] for token in speller.spell(word)]) == word
    assert speller.spell("deß") == []


@pytest.mark.parametrize("scheme", SCHEMES)
def test_names_replace_content_words_at_their_rate_and_pairs_still_translate(scheme, monkeypatch):
    monkeypatch.setattr(phrases.Donors, "of", lambda self, slots: 0 * slots[:, None].repeat(2, 1))
    monkeypatch.setattr(entries, "GROWTH", 3)
    learnt, dictionaries, sides = learn(pairs := sentences(), scheme)
    own = entries.Entries(
        learnt, dictionaries, [100, 100], names.invent_names(learnt, dictionaries)
    )
    swapper, changed = swaps.PhraseSwapper(learnt, own, name_rate=0.4), 0
    torch.manual_seed(1)
    for pair, (real, _) in zip(zip(*swapper.swap(*sides, 0.3), strict=True), pairs, strict=True):
        source, target = as_text(pair, dictionaries, scheme)
        assert translated(source) == target
        changed += sum(a != b for a, b in zip(source.split(), real.split(), strict=True))
    assert changed == pytest.approx(0.4 * swapper.content_count, rel=0.15)
    assert changed > 150


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "expected"), [("", True), ("--dm-name-rate 0", False), ("--dm-swap-rate 0", False)]
)
def test_training_meets_letters_that_only_an_invented_name_has(tmp_path, flags, expected):
    pairs = [tuple(pieces(side, "subword_nmt") for side in pair) for pair in sentences()]
    words = sorted({*" ".join(map(" ".join, pairs)).split(), *"0123456789", "1@@", "2@@"})
    data = toy.write_folder(tmp_path, pairs, words=words)
    trainer, batches = toy.start_training(data, f"{toy.DM} --dm-strength 1 {flags}")
    embeddings = trainer.get_model().encoder.embed_tokens.weight
    before = embeddings.detach().clone()
    for batch in 3 * batches:
        trainer.train_step([batch])
    learnt = embeddings.ne(before).any(dim=1)
    assert learnt[trainer.task.source_dictionary.index("1@@")] == expected
