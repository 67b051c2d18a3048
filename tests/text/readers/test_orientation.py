import pytest

from fairseq_s2sdm import UserError
from fairseq_s2sdm.text.readers.corpus import read_corpus
from tests.text.preparing import PAIRS, write_sides
from tests.text.readers.reading import SENTENCES, saved

ENGLISH = ["It is raining.", "Tom is at home.", "Thank you."]
TEXTS = {
    "en": ENGLISH,
    "zh": ["下雨了。", "Tom在家。", "谢谢。"],
    "ja": ["雨が降っている。", "トムは家にいる。", "ありがとう。"],
    "ru": ["Идёт дождь.", "Том дома.", "Спасибо."],
    "latin": ["Pada kiša.", "Tom je kod kuće.", "Hvala."],
}


def as_table(path, pairs, languages):
    path.write_text(saved(pairs), "utf-8")
    return path


def read(folder, write, languages, **splits):
    paths = {split: [write(folder / split, pairs, languages)] for split, pairs in splits.items()}
    return read_corpus(paths, languages)


@pytest.mark.parametrize("write", [as_table, write_sides])
@pytest.mark.parametrize(
    ("languages", "texts"),
    [
        (("zh", "en"), ("zh", "en")),
        (("eng", "rus"), ("en", "ru")),
        (("zh", "ja"), ("zh", "ja")),
        (("xq1", "en"), ("ru", "en")),
        (("sr-Latn", "ru"), ("latin", "ru")),
    ],
)
def test_scripts_show_the_wrong_way_round(tmp_path, write, languages, texts):
    pairs = list(zip(*map(TEXTS.get, texts), strict=True))
    assert read(tmp_path, write, languages, train=pairs, valid=pairs)["train"] == pairs
    swapped = [pair[::-1] for pair in pairs]
    with pytest.raises(UserError, match="train seems to be the wrong way round"):
        read(tmp_path, write, languages, train=swapped, valid=swapped)


@pytest.mark.parametrize(
    ("languages", "texts"),
    [
        (("sr", "en"), ("latin", "en")),
        (("sr", "ru"), ("latin", "ru")),
        (("uz", "ipa"), ("ru", "latin")),
        (("src", "tgt"), ("ru", "en")),
    ],
)
def test_an_unusual_script_is_no_fault(tmp_path, languages, texts):
    pairs = list(zip(*map(TEXTS.get, texts), strict=True))
    assert read(tmp_path, as_table, languages, train=pairs, valid=pairs)["train"] == pairs


@pytest.mark.parametrize("write", [as_table, write_sides])
def test_another_split_shows_the_wrong_way_round(tmp_path, write):
    assert read(tmp_path, write, ("de", "en"), train=PAIRS, valid=SENTENCES)["valid"] == SENTENCES
    swapped = [pair[::-1] for pair in SENTENCES]
    with pytest.raises(UserError, match=r"valid and .*train have their languages the opposite"):
        read(tmp_path, write, ("de", "en"), train=PAIRS, valid=swapped)


def test_paraphrases_may_be_given_both_ways(tmp_path):
    pairs = [(SENTENCES[n][1], SENTENCES[n - 1][1].upper() + " Yes.") for n in range(4)]
    swapped = [(f"{target.upper()} Yes.", target) for _, target in PAIRS[:4]]
    assert read(tmp_path, as_table, ("en", "en_2"), train=pairs, valid=swapped)["valid"] == swapped
