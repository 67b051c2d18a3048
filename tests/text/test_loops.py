import random

import pytest

from fairseq_s2sdm.text.loops import Repetition, loops, without_loops

PLAIN = Repetition.of("A sentence.")


@pytest.mark.parametrize(
    ("text", "cut"),
    [
        ("He went home home home home.", "He went home."),
        ("It is good, it is good, it is good, it is good.", "It is good."),
        ("a man in a blue shirt in a blue shirt sits", "a man in a blue shirt sits"),
        (
            "the old dog ran, the old dog sat and the old dog",
            "the old dog ran, the old dog sat and",
        ),
        ("Ejura wɔwɔwɔwɔwɔwɔ no", "Ejura wɔ no"),
        ("他说我们我们我们我们我们我们。", "他说我们。"),
    ],
)
def test_a_loop_is_cut(text, cut):
    assert loops(text, PLAIN)
    assert without_loops(text, PLAIN) == cut


@pytest.mark.parametrize(
    "text",
    [
        "Alitembea pole pole sana sana.",
        "Anak-anak berjalan-jalan pelan-pelan.",
        "Ɔkɔɔ nkakrankakra, na onyaa ɔpepepepem.",
        "k u s k u s",
        "研究研究，高高兴兴。",
        "It cost 1,000,000,000,000,000 or 000000000 ... ... ...",
    ],
)
def test_reduplication_is_no_loop(text):
    assert not loops(text, PLAIN)


def test_a_translation_may_repeat_as_much_as_its_source():
    source = Repetition.of("Heilig, heilig, heilig ist der Herr.")
    assert not loops("Holy, holy, holy is the Lord.", source)
    assert loops("Holy, holy, holy, holy, holy is the Lord.", source)


def test_cutting_ends_and_leaves_no_loop_and_no_new_word():
    rng = random.Random(1)
    for _ in range(300):
        text = " ".join(rng.choices(["river", "stone,", "the", "a"], k=rng.randrange(40)))
        cut = without_loops(text, PLAIN)
        assert not loops(cut, PLAIN)
        assert set(cut.replace(",", "").split()) == set(text.replace(",", "").split())
