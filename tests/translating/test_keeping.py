"""The path from a line to its translation, around a model that writes what each test tells it."""

import random
import re
import string
from dataclasses import replace

import pytest

from fairseq_s2sdm import Translator
from fairseq_s2sdm.text.habits import Habits, habits_in
from fairseq_s2sdm.text.literals import numbers_in
from fairseq_s2sdm.translating import search, translator
from fairseq_s2sdm.translating.language_tags import LanguageTags
from fairseq_s2sdm.translating.practice import Practice
from tests.text.preparing import prepare_pairs

WORDS = {"the": "no", "man": "obarima", "paid": "tuaa", "met": "hyiaa", "and": "ne", "at": "wo"}
NAMES = "Kofi Abena Yaw Esi Kwame Adwoa Mensah Boateng Zita Quaye Felix Ivy Judy Roger"


def word_for_word(text):
    return re.sub(r"\w+", lambda word: WORDS.get(word[0].lower(), word[0]), text)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rng = random.Random(1)
    lines = [f"The man met {name} and paid {rng.randrange(10, 9999)}." for name in NAMES.split()]
    lines += ["The man paid, and the man met the man at the-man!"] * 9 + [
        "Yes: 0123456789?",
        "The man (paid) 5%s.",
    ]
    # Every letter and digit, in enough company to be a subword of its own.
    for signs in (string.ascii_lowercase, string.ascii_uppercase, string.digits):
        lines += [f"The man paid at {''.join(rng.choices(signs, k=20))}." for _ in range(20)]
    pairs = [(line, word_for_word(line)) for line in lines]
    folder = tmp_path_factory.mktemp("news")
    return prepare_pairs(folder, pairs, "--subwords", "sentencepiece", languages=("en", "twi"))


class Scripted:
    """`write` gives one output or several, best first. `read` has each source that it was given."""

    lenpen, max_len, longest_source, longest_target = 1.0, (2, 10), 250, 250
    tags = LanguageTags()

    def __init__(self, data, habits, write, sample):
        self.data, self.habits, self.read = data, habits, []
        self.search = lambda sources, *_: [self.outputs(write, each) for each in sources]
        self.sample = lambda sources, *_: [self.outputs(sample, each) for each in sources]

    def practice(self):
        return Practice(self.habits)

    def outputs(self, write, subwords):
        self.read.append(source := self.data.source_pipeline.decode(" ".join(subwords)))
        texts = [found] if isinstance(found := write(source), str) else found
        lines = map(self.data.target_pipeline.encode, texts)
        ids = [self.data.target_dictionary.encode_line(s, add_if_not_exist=False) for s in lines]
        return [(own.tolist(), -0.1 * len(own) - rank) for rank, own in enumerate(ids)]

    def token_scores(self, source, targets):
        return [[0.0] * (len(target) + 1) for target in targets]


@pytest.fixture
def scripted(data, monkeypatch):
    def build(write=word_for_word, sample=None, habits=None, **settings):
        model = Scripted(data, habits or habits_in(data), write, sample or write)
        monkeypatch.setattr(translator, "Ensemble", lambda *_: model)
        return Translator("scripted", **settings)

    return build


def best(translating, line):
    return translating.nbest([line])[0][0]


def test_a_line_is_translated_sentence_by_sentence(scripted):
    forgetful = scripted(lambda source: word_for_word(source.split(".")[0]))
    found = forgetful.translate(["The man paid. The man met Kofi. Esi paid."])
    assert found == ["no obarima tuaa. no obarima hyiaa Kofi. Esi tuaa"]


def test_the_sentences_of_a_verse_stay_together_where_the_corpus_has_them_so(scripted):
    verses = scripted(habits=Habits(paragraph=30))
    verses.translate(["The man paid. The man met. The man paid and met."])
    assert sorted(verses.model.read) == ["The man paid and met.", "The man paid. The man met."]


LITERALS = [
    *("https://example.org/a?b=1&c=Two", "www.example.org", "first.last@example.org", "@handle"),
    *("+233 24 555 0199", "0244-555-019", "2021-03-04", "AB-1234", "H5N1", "{name}", "report.pdf"),
    *(
        "GH¢1,250",
        "2.5 ml",
        "$5m",
        "Müller",
        "北京",
        "Ἀθῆναι",
        "3,141",
        "-20°C",
        "-$500",
        "-7",
        "bit.ly/3xYzAb",
        "news.bbc.de",
        "josé@example.com",
        "12.5%",
        "GH¢50-GH¢100",
        "covid19",
        "5 GH¢20 GH¢30 250",
        "👩🏽‍⚕️",
        "§",
    ),
]
MODELS = {
    "copies": word_for_word,
    "garbles": lambda source: re.sub(r"\d+", "77", word_for_word(source)),
    "drops": lambda _: "no obarima tuaa.",
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("habits", [None, Habits()], ids=["new folder", "old folder"])
def test_addresses_codes_amounts_and_unseen_characters_come_through(scripted, model, habits):
    lines = [f"The man paid {literal} and met." for literal in LITERALS]
    found = scripted(MODELS[model], habits=habits).translate(lines)
    for literal, line, text in zip(LITERALS, lines, found, strict=True):
        assert text.count(literal) == 1
        assert numbers_in(text) == numbers_in(line)
        assert model == "drops" or text == f"no obarima tuaa {literal} ne hyiaa."


@pytest.mark.parametrize("line", ["12.", "* * *", "https://example.org", "+233 24 555 0199", "😀"])
def test_a_line_with_no_words_stays_as_it_is(scripted, line):
    assert best(scripted(lambda _: "no obarima"), line) == translator.Translation(line, 1.0)


def test_a_line_in_an_unseen_script_stays_and_is_not_trusted(scripted):
    assert best(scripted(), "Привет, мир") == translator.Translation("Привет, мир", 0, ("unknown",))


def test_digits_that_mark_tones_are_read_as_letters(scripted):
    tonal = scripted(habits=Habits(words=["ka3", "ni2", "ta"]))
    tonal.translate(["The ko4 man"])
    assert tonal.model.read == ["The ko4 man"]


def test_a_model_reads_the_markup_that_it_was_trained_on_and_still_keeps_it(scripted):
    forgetful = scripted(lambda _: "no obarima tuaa", habits=Habits(markup=["%s"]))
    assert forgetful.translate(["The man paid %s"]) == ["no obarima tuaa %s"]
    assert forgetful.model.read == ["The man paid %s"]
    assert scripted(lambda _: "obarima %s", habits=Habits()).translate(["man %s"]) == ["obarima %s"]


def test_digits_that_the_target_writes_with_are_no_inventions(scripted):
    phones = scripted(lambda _: "m a 3 t i 5", habits=Habits(writes_with_digits=True))
    assert phones.translate(["mati"]) == ["m a 3 t i 5"]


@pytest.mark.parametrize("habits", [None, Habits()], ids=["new folder", "old folder"])
def test_a_sentence_of_names_is_no_heading(scripted, habits):
    translating = scripted(habits=habits)
    translating.translate(lines := ["I met John A. Mensah.", "Ama Asantewaa met Kwame Nkrumah"])
    assert sorted(translating.model.read) == sorted(lines)


def test_marks_of_a_list_stay_in_their_place(scripted):
    found = scripted().translate(["• The man paid ✓", "2. The man paid", "b) The man paid"])
    assert found == ["• no obarima tuaa ✓", "2. no obarima tuaa", "b) no obarima tuaa"]


@pytest.mark.parametrize(
    ("source", "output", "mended", "warnings"),
    [
        ("The man paid 1250 at 19.", "wo 91 no tuaa 150.", "wo 19 no tuaa 1250.", ()),
        ("The man paid.", "no obarima 2020 tuaa.", "no obarima tuaa.", ("number",)),
        ("The man paid 40.", "no obarima 40 tuaa 40.", "no obarima 40 tuaa.", ("number",)),
        ("The man paid 40.", "no obarima tuaa.", "no obarima tuaa 40.", ("number",)),
        ("The man met Bawumia.", "obarima hyiaa Bawmmia.", "obarima hyiaa Bawumia.", ()),
        ("The man met Bawumia.", "obarima hyiaa Bawumiafo.", "obarima hyiaa Bawumiafo.", ()),
        ("The man met Bawumia.", "no Bawumia hyiaa Bawumi.", "no Bawumia hyiaa.", ()),
        ("The man met Bawumia.", "no obarima hyiaa.", "no obarima hyiaa Bawumia.", ("name",)),
        ("The man paid.", "no (12) obarima, 7, tuaa.", "no obarima, tuaa.", ("number",)),
        ("The man paid (40).", "no) obarima (40) tuaa.", "no obarima (40) tuaa.", ()),
        ("(The man paid)", "(no obarima tuaa", "(no obarima tuaa)", ()),
        ("(The man paid", "(no obarima tuaa", "(no obarima tuaa", ()),
        ("The man paid fees.", "no obarima tuaa fees.", "no obarima tuaa fees.", ("untranslated",)),
        ("The man paid.", "no obarima tuaa tuaa tuaa.", "no obarima tuaa tuaa.", ("loop",)),
        ("The man paid.", "no obarima tuaa tuaa tuaa tuaa.", "no obarima tuaa.", ("loop",)),
        ("The man met Niger, Nigeria", "hyiaa no Nigeria", "hyiaa no Niger Nigeria", ("name",)),
        ("The man met Bawumia.", "Bawumia ne Bawumia hyiaa.", "Bawumia ne Bawumia hyiaa.", ()),
        ("The man paid.", "no obarima tuaa tuaa.", "no obarima tuaa tuaa.", ()),
        ("The man paid and met the man at the man.", "no.", "no.", ("length",)),
    ],
)
def test_output_is_mended_and_its_trouble_named(scripted, source, output, mended, warnings):
    found = best(scripted(lambda _: output), source)
    assert (found.text, found.warnings) == (mended, warnings)


@pytest.mark.parametrize(
    ("output", "mended"),
    [
        ("no Grand tuaa wo ne obarima.", "no Grand Rapids tuaa wo ne obarima."),
        ("no Rapids tuaa wo ne obarima.", "no Grand Rapids tuaa wo ne obarima."),
        ("Rapids tuaa wo ne obarima.", "Grand Rapids tuaa wo ne obarima."),
        ("tuaa, Rapids wo ne obarima.", "tuaa, Grand Rapids wo ne obarima."),
        ("no Grand-wo, ne obarima.", "no Grand-wo Rapids, ne obarima."),
    ],
)
def test_the_lost_part_of_a_name_joins_the_rest(scripted, output, mended):
    assert scripted(lambda _: output).translate(["The man paid at Grand Rapids."]) == [mended]


def test_an_apostrophe_is_of_one_kind_unless_it_is_copied(scripted):
    translating = scripted(habits=Habits(apostrophe="’"))
    (sentence,) = translating.read("The man paid.")
    mender, text = translating.job([]).mender, "a'li wa´lu, 'ne' O'Neil."
    sentence = replace(sentence, shown="The man paid O'Neil.")
    assert mender.finish(mender.draft(text, sentence), sentence) == "a’li wa’lu, 'ne' O'Neil."


def test_a_number_is_written_as_the_pairs_show(scripted):
    habits = Habits({"7": [["nson"]]}, {"20": [["twenty"]]}, {"decimal": ","})
    outputs = {"paid 7": "tuaa nson", "paid twenty": "tuaa 20", "paid 2.5": "tuaa 2.5"}
    assert scripted(outputs.get, habits=habits).translate(outputs) == [
        "tuaa nson",
        "tuaa 20",
        "tuaa 2,5",
    ]


def test_part_of_a_spelt_number_gives_no_digits(scripted):
    habits = Habits(spelt_in_sources={"20": [["twenty"]], "1": [["one"]]})
    assert scripted(lambda _: "tuaa 20", habits=habits).translate(["paid twenty one"]) == ["tuaa"]


def test_a_number_takes_the_place_of_the_word_that_the_model_wrote_for_it(scripted, monkeypatch):
    def scores(model, source, targets):
        """Without the number, the subwords of the first word are unlikely."""
        loss = 0 if "7" in "".join(source) else -5
        return [[loss] + [0] * len(target) for target in targets]

    monkeypatch.setattr(Scripted, "token_scores", scores)
    assert scripted(lambda _: "nson obarima").translate(["The man 7"]) == ["7 obarima"]


@pytest.mark.parametrize("habits", [None, Habits()], ids=["new folder", "old folder"])
def test_a_heading_is_translated_like_a_sentence(scripted, habits):
    translating = scripted(habits=habits)
    lines = ["THE MAN PAID AND MET THE MAN AT www.example.org", "The Man Paid And Met"]
    expected = [
        "NO OBARIMA TUAA NE HYIAA NO OBARIMA WO www.example.org",
        "no obarima tuaa ne hyiaa",
    ]
    assert translating.translate(lines) == expected
    assert all(source.startswith("The man paid and met") for source in translating.model.read)


def test_a_common_word_at_the_start_is_not_taken_for_a_name(scripted):
    copying = scripted(lambda source: re.sub(r"\b[a-z]+", lambda w: word_for_word(w[0]), source))
    assert copying.translate(["Paid the man.", "Paid Mensah met."]) == [
        "Tuaa no obarima.",
        "Paid Mensah hyiaa.",
    ]


def test_a_beam_that_loops_gives_way_to_samples(scripted):
    looping = scripted(lambda _: "no no no no", lambda _: ["no obarima", "no obarima tuaa"] * 2)
    assert best(looping, "The man paid").text == "no obarima tuaa"


def test_consensus_takes_the_sample_that_is_most_like_the_others(scripted):
    samples = ["wo ne", "no obarima ne", "no obarima tuaa", "obarima tuaa", "no obarima tuaa wo"]
    assert best(scripted(lambda _: "wo ne", lambda _: samples, search="mbr"), "The man").text in (
        samples[2],
        samples[4],
    )


def test_recall_does_not_make_a_rare_repeat_the_consensus(scripted, monkeypatch):
    once, twice = "no obarima tuaa ne hyiaa", "no obarima tuaa ne hyiaa obarima"
    padding = scripted(lambda _: [twice] + [once] * 3, search="mbr")
    assert best(padding, "The man paid and met").text == once
    monkeypatch.setattr(search, "REPEATED", 0)
    assert best(padding, "The man paid and met").text == twice


def test_trouble_ranks_below_any_sound_line(scripted):
    outputs = {
        "The man paid 40.": "no obarima tuaa 40.",
        "The man paid 41.": "no obarima tuaa.",
        "The man met.": "no obarima hyiaa hyiaa hyiaa.",
        "The other odd dim theme.": "no obarima hyiaa obarima.",
    }
    sound, *troubled = (found for (found,) in scripted(outputs.get).nbest(outputs))
    assert [each.warnings for each in troubled] == [("number",), ("loop",), ("unfamiliar",)]
    assert all(each.confidence < 0.75 * sound.confidence for each in troubled)


def test_any_text_gives_one_line_with_its_numbers(scripted):
    rng = random.Random(1)
    parts = [
        *LITERALS,
        *WORDS,
        *NAMES.split()[:3],
        "7",
        "1,5",
        *'.,?-("',
        " ",
        " ",
        " ",
        " ",
        " ",
        "\t",
    ]
    lines = ["".join(rng.choices(parts, k=rng.randrange(12))) for _ in range(1000)]
    for model in MODELS.values():
        for line, text in zip(lines, scripted(model).translate(lines), strict=True):
            assert not set(text) & set("\t\n")
            assert sorted(filter(str.isdigit, text)) == sorted(filter(str.isdigit, line)), line
