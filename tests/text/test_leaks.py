"""No held-out sentence is trained on, and no held-out line is lost."""

import pytest

from fairseq_s2sdm import UserError
from fairseq_s2sdm.text.cleaning import into_splits
from fairseq_s2sdm.text.inheritance import Inheritance
from fairseq_s2sdm.text.pipeline import TextSettings
from fairseq_s2sdm.text.readers.corpus import read_corpus
from fairseq_s2sdm.text.readers.extras import ExtraFiles
from tests.text.preparing import PAIRS, write_sides
from tests.text.readers.reading import SENTENCES, saved

TEST = [*SENTENCES, ("Er kommt.", "He's coming."), ("Der Tee ist kalt.", "茶已经凉了。")]
TEST += [("Guten Tag.", "Καλημέρα σας.")]


def trained(pairs, test=TEST):
    corpus = into_splits(list(pairs), {"valid": PAIRS[-1:], "test": test}, True, False)
    assert corpus["test"] == test
    return corpus["train"]


@pytest.mark.parametrize(
    "leak",
    [
        ("WANN KOMMT DER NÄCHSTE BUS", "And the bus?"),
        ("Und der Bus?", "when does the next bus come ?"),
        ("When does the next bus come?", "Und der Bus?"),
        ("Da ist er.", "he &apos;s coming ."),
        ("Da ist er.", "Heʼs coming."),
        ("Grüß Gott.", "ΚΑΛΗΜΕΡΑ ΣΑΣ"),
        ("Ｅｒ ｋｏｍｍｔ！", "Here he is."),
        ("Sie rief: „Niemand weiß, wem die Ziege gehört“, und ging.", "She called, and left."),
        ("Ach. Der Tee ist kalt. Schade.", "What a pity."),
        ("Schade um den Tee.", "真可惜！茶已经凉了！"),
    ],
)
def test_a_pair_that_holds_a_test_sentence_is_left_out(caplog, leak):
    assert trained([*PAIRS[:20], leak]) == PAIRS[:20]
    assert "left out 1 training pairs that hold a sentence of valid or test" in caplog.text


def test_a_few_shared_words_are_no_leak():
    pairs = [("Er kommt morgen.", "He's coming tomorrow."), ("Er kommt. Wir gehen.", "We swap.")]
    assert trained(pairs) == pairs


def test_two_words_may_sound_alike():
    words = [("wij", "ʋ ɛ i"), ("diep", "d i p"), ("Hart", "h ɑ r t")]
    assert trained(words, [("wei", "ʋ ɛ i"), ("dip", "d ɪ p"), ("hart", "h ɑ r t")]) == words[:2]


def test_a_sentence_among_single_words_is_compared_on_both_sides():
    words = [("Hund", "dog"), ("Baum", "tree"), ("rot", "red")]
    assert trained([*words, ("Wann fährt der Bus?", SENTENCES[2][1])]) == words


def test_a_chinese_test_set_is_found_in_paragraphs(tmp_path):
    chinese = ["我饿了。", "门开着。", "猫在睡觉。", "明天会下雨。"]
    test = list(zip(["I'm hungry.", "It's open.", "It sleeps.", "Rain."], chinese, strict=True))
    corpus = {"train": [("We drink tea.", "我们喝茶。")], "test": test}
    (text := tmp_path / "text").write_text(f"{''.join(chinese[:2])}\n好！{chinese[2]}\n", "utf-8")
    with pytest.raises(UserError, match="holds the test set"):
        ExtraFiles(monolingual=[("zh", text)]).read(corpus, ("en", "zh"), corpus)


@pytest.mark.parametrize("name", ["test.csv", "test.jsonl"])
def test_a_held_out_row_that_lacks_a_side_is_kept(tmp_path, name):
    rows = [("Das hat niemand übersetzt.", ""), *SENTENCES]
    (tmp_path / "test.csv").write_text(saved(rows), "utf-8")
    records = (f'{{"de": "{source}", "en": "{target}"}}\n' for source, target in rows)
    (tmp_path / "test.jsonl").write_text("".join(records), "utf-8")
    paths = {"train": [write_sides(tmp_path / "train", PAIRS)], "test": [tmp_path / name]}
    assert read_corpus(paths, ("de", "en"))["test"] == rows


@pytest.mark.parametrize(
    ("languages", "is_known"),
    [("deu eng", True), ("English de-AT", True), ("deu_Latn en", True), ("nl en", False)],
)
def test_a_model_knows_its_languages_by_any_code(languages, is_known):
    model = Inheritance([], [TextSettings("de"), TextSettings("en")])
    assert model.knows(languages.split()) == is_known


@pytest.mark.parametrize("codes", [("no", "nb"), ("nob", "nor"), ("qu", "quy")])
def test_a_model_knows_a_member_of_its_macrolanguage(codes):
    assert Inheritance([], [TextSettings(codes[0]), TextSettings("en")]).knows([codes[1], "en"])
