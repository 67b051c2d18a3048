import random

import pytest

from fairseq_s2sdm.text.demo_corpus import generate
from fairseq_s2sdm.text.habits import Habits, learn_habits
from fairseq_s2sdm.text.literals import numbers_in
from fairseq_s2sdm.text.sentences import clauses_of, sentences_of

PAIRS = generate()["train"][:200]


def with_endings(*endings):
    """Each pair of endings is on five of the pairs."""
    ended = zip(PAIRS, endings * 5, strict=False)
    return [*((f"{s[:-1]} {a}.", f"{t[:-1]} {b}.") for (s, t), (a, b) in ended), *PAIRS[100:]]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1,250.5 or 1.250,5 or 1 250,5 or ১২৫০.৫", ["1250.5"] * 4),
        ("0.125 ml at 10:30, 2-0", ["0.125", "10.30", "2", "0"]),
        ("Shs50m, GH¢7, sh500 and 第3名", ["50", "7", "500", "3"]),
        ("nei5 hou2, ka13", []),
    ],
)
def test_numbers_are_read_in_any_notation_but_not_in_tone_marks(text, values):
    assert numbers_in(text) == values


def test_numbers_that_are_spelt_out_are_learnt_on_either_side():
    endings = ("7", "seven"), ("25", "twenty-five"), ("neunzig", "90"), ("2020", "2020")
    habits = learn_habits(with_endings(*endings), "de")
    assert habits.spelt_in_targets == {"7": [["seven"]], "25": [["five", "twenty"]]}
    assert habits.spelt_in_sources == {"90": [["neunzig"]]}


def test_a_sentence_that_comes_again_and_again_shows_no_spelling():
    pair = "Am 7. kam sie.", "On that rainy morning she finally came back home."
    assert learn_habits([pair] * 5 + PAIRS, "de").spelt_in_targets == {}


@pytest.mark.parametrize(
    ("endings", "written"),
    [
        ([("1.250", "1,250"), ("2,5", "2.5")], ["3,400.75", "1.2.2020", "10:30"]),
        ([("1.250", "1.250"), ("2,5", "2,5")], ["3.400,75", "1.2.2020", "10:30"]),
        ([("12", "১২")], ["৩.৪০০,৭৫", "১.২.২০২০", "১০:৩০"]),
    ],
)
def test_notation_follows_the_pairs(endings, written):
    habits = learn_habits(with_endings(*endings), "de")
    assert list(map(habits.written, ["3.400,75", "1.2.2020", "10:30"])) == written


@pytest.mark.parametrize(
    ("trained", "valid", "chosen"),
    [("'´’", "’", "’"), ("'´’", "’'", ""), ("’", "’", ""), ("'´", "’", ""), ("'´’", "", "")],
)
def test_validation_chooses_among_the_apostrophes_that_training_mixes(trained, valid, chosen):
    pairs, held_out = ([("y", f"a{mark}li") for mark in marks * 20] for marks in (trained, valid))
    assert learn_habits(pairs, "es", held_out).apostrophe == chosen


def test_names_count_as_copied_only_where_the_targets_have_them():
    rng = random.Random(1)
    names = ["".join(rng.choices("aeiklmnost", k=7)).title() for _ in PAIRS]

    def learnt(spell):
        pairs = zip(PAIRS, names, strict=True)
        return learn_habits([(f"{s} Von {n}", f"{t} By {spell(n)}") for (s, t), n in pairs], "de")

    assert learnt(str).copies_names
    assert not set(names) & set(learnt(str).words)
    assert "Mann" in learnt(str).words
    assert not learnt(lambda name: name[::-1]).copies_names

    valid = [(f"Von {name}", f"By {name}") for name in names]
    assert not learn_habits(PAIRS, "de").copies_names
    assert learn_habits(PAIRS, "de", valid).copies_names
    assert not learn_habits(PAIRS, "de", valid[:5]).copies_names
    assert set(learn_habits(PAIRS, "de", valid).words) <= set(learn_habits(PAIRS, "de").words)


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("en", ["Dr. Mensah paid $2.50 at www.shop.com/A.B?x. ", "Why? ", "Nobody knows."]),
        ("en", ["“We go. ", "They stay,” he said. ", '"Why?" she asked.']),
        ("de", ["ein hund läuft . ", "er frisst z.b. fleisch."]),
        ("zh", ["他说：“你好。", "我很好！”", "你呢？"]),
        ("de", ["Sie feiert ihren 5. Geburtstag im 19. Jahrhundert. ", "Gut."]),
        ("am", ["ሰላም ነው፡፡ ", "እንዴት ነህ፡፡"]),
        ("km", ["ខ្ញុំទៅ។ ", "គាត់មក។"]),
        ("hi", ["यह घर है। ", "वह पेड़ है।"]),
        ("xyz", ["2. Ka ba. ", "Ni ko."]),
        ("twi", ["Dr. Mensah huu abofra no. ", "Ɔkɔɔ fie."]),
        ("de", ["Er hat Hunde bzw. Katzen. ", "Gut."]),
    ],
)
def test_a_line_is_cut_into_its_sentences(language, sentences):
    assert sentences_of("".join(sentences), language) == sentences


def test_a_long_sentence_is_halved_at_a_clause_and_only_if_it_must_be_elsewhere():
    assert clauses_of("aa bb, cc 1,5 dd ee", 10, lambda _: True) == ["aa bb, ", "cc 1,5 dd ee"]
    assert clauses_of("aa bb cc dd", 99, lambda part: len(part) < 7) == ["aa bb ", "cc dd"]
    assert clauses_of("aabb", 99, lambda part: len(part) < 3) == ["aa", "bb"]


def test_a_word_that_several_numbers_share_stands_for_none():
    years = [("in ninety four", "mu 1994"), ("in two thousand four", "mu 2004"), ("four", "4")]
    filler = [("nothing here", "hwee")] * 200
    spelt = learn_habits(years * 5 + filler, "en").spelt_in_sources
    assert spelt.keys() == {"1994", "2004"}


def test_a_number_may_have_two_words_and_a_common_word_is_none():
    pairs = [("three cats", "3 a"), ("in march", "3 b"), ("people died", "9 c")] * 5
    pairs += [("people died", "c")] * 50 + [("nothing here", "hwee")] * 500
    ways = learn_habits(pairs, "en").spelt_in_sources
    assert ["three"] in ways["3"]
    assert ["march"] in ways["3"]
    assert "9" not in ways


def test_tones_are_told_from_numbers():
    assert learn_habits([("mati", "m a 3 t i 5")] * 9, "xyz").writes_with_digits
    assert not learn_habits([("3 men", "mmarima 3")] * 9, "en").writes_with_digits


@pytest.mark.parametrize("notation", [{"decimal": ","}, {"thousands": "."}])
def test_three_decimals_are_not_taken_for_thousands(notation):
    assert Habits(notation=notation).written("1.125") == "1,125"


def test_a_value_is_the_same_in_any_notation():
    assert numbers_in("3万人 1.5億 ٢٫٥ 30,000") == ["30000", "150000000", "2.5", "30000"]
    assert Habits().written("3万") == "30000"
