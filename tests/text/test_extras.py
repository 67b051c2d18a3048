"""`prepare --dictionary` and `--monolingual`."""

import gzip
import textwrap
import unicodedata

import pytest
from fairseq import tasks

from fairseq_s2sdm.text.demo_corpus import generate
from fairseq_s2sdm.text.folder import MONOLINGUAL
from fairseq_s2sdm.text.readers.extras import ExtraFiles
from fairseq_s2sdm.text.senses import senses
from s2sdm.errors import UserError
from tests import toy
from tests.text.preparing import contents, prepare, write_sides

EVERY_PAIR = generate()["train"]
CORPUS = {"train": EVERY_PAIR[:100], "valid": EVERY_PAIR[100:110], "test": EVERY_PAIR[110:120]}
GERMAN, ENGLISH = map(list, zip(*EVERY_PAIR[120:150], strict=True))
WORDS = [("das Pferd", "the horse"), ("heute", "today"), ("Öl", "oil"), ("Zebra", "zébu")]
WORDS += [("wieder", "again"), ("das Fahrrad", "the bicycle"), ("jetzt", "now")]


def written(path, lines, ending="\n"):
    path.write_bytes("".join(f"{line}{ending}" for line in lines).encode())
    return path


def read(own_splits=CORPUS, corpus=CORPUS, **files):
    return ExtraFiles(**files).read(corpus, ("de", "en"), own_splits)


def read_english(path, **more):
    return sorted(read(monolingual=[("en", path)], **more).monolingual[1])


def prepare_with(folder, *flags, out="data"):
    train, valid = (write_sides(folder / split, CORPUS[split]) for split in ("train", "valid"))
    return prepare(train, folder / out, "--valid", valid, *flags)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (("Bank", "bench; bank (for money)"), "Bank=bench Bank=bank"),
        (("Haus {n}, Heim", "house"), "Haus=house Heim=house"),
        (("Haus", "1. house 2. place to live, home"), "Haus=house Haus=place_to_live Haus=home"),
        (("ja aber sicher", "yes, of course"), "ja_aber_sicher=yes,_of_course"),
        (("Ja.", "Yes, sir."), "Ja.=Yes,_sir."),
        (("1,5 Liter", "1 1/2 litres"), "1,5_Liter=1_1/2_litres"),
        (("Farbe", "colo(u)r"), "Farbe=color"),
        (("legen", "-biika"), "legen=biika"),
        (("(veraltet)", "thou"), ""),
        (("Schüler/in", "pupil"), "Schüler=pupil"),
        (("Boot, das", "boat"), "Boot=boat"),
        (("Hund, -e", "dog, n."), "Hund,_-e=dog,_n."),
        (("ich/wir", "I/we"), "ich/wir=I/we"),
        (("nein, danke", "no, thanks"), "nein,_danke=no,_thanks"),
        (("am 2. Juni", "on June 2"), "am_2._Juni=on_June_2"),
        (("<b>Korb</b>", "basket"), "<b>Korb</b>=basket"),
        (("km/h", "kph"), "km/h=kph"),
        (("Strauß", "large, flightless bird"), "Strauß=large,_flightless_bird"),
        (("geht", "he / she goes"), "geht=he_/_she_goes"),
        (("Ein- / Ausgang", "door"), "Ein-_/_Ausgang=door"),
        (("gehen", "to go out / to leave home"), "gehen=to_go_out gehen=to_leave_home"),
        (("gehen", "walk; go"), "gehen=walk gehen=go"),
        (("Lehrer / in", "teacher"), "Lehrer=teacher"),
        (("Hund", "n. dog, noun; pl. dogs; see also Köter"), "Hund=dog"),
        (("Burg", "castle (old (very); stone)"), "Burg=castle"),
        (("Würze", "salt &amp; pepper"), "Würze=salt_&amp;_pepper"),
        (("Ufer; Geldhaus", "shore; bank"), "Ufer=shore Geldhaus=bank"),
    ],
)
def test_an_entry_gives_a_pair_for_each_sense(entry, expected):
    assert ["=".join(pair).replace(" ", "_") for pair in senses(entry)] == expected.split()


@pytest.mark.slow
@pytest.mark.parametrize("subwords", ["--no-tokenize", "--subwords=sentencepiece"])
def test_extra_text_is_covered_by_the_subwords_of_the_pairs(tmp_path, subwords):
    words = written(tmp_path / "words.tsv", map("\t".join, WORDS))
    text = written(tmp_path / "text.txt", lines := [*ENGLISH, "The naïve boy sees the façade."])
    data = prepare_with(tmp_path, subwords, "--dictionary", words, f"--monolingual=eng={text}")

    def decoded(ids):
        return data.target_pipeline.decode(data.target_dictionary.string(ids))

    assert sorted(map(decoded, data.target_ids(MONOLINGUAL))) == sorted(lines)
    for direction, step in (("-s de -t en", 1), ("-s en -t de", -1)):
        cfg = toy.configure(data.path, f"--task s2sdm_translation {direction}")
        entries = tasks.setup_task(cfg.task).word_list()
        assert [tuple(map(decoded, pair))[::step] for pair in entries] == WORDS
        assert all(data.target_dictionary.eos() not in side for pair in entries for side in pair)

    plain = prepare_with(tmp_path, subwords, out="plain")
    assert plain.word_list() == []
    assert all(plain.target_pipeline.encode(t) == data.target_pipeline.encode(t) for t in ENGLISH)


@pytest.mark.parametrize("task", ["", "--task s2sdm_translation", toy.MULTILINGUAL])
def test_every_task_trains_on_the_word_list(tmp_path, task):
    words = written(tmp_path / "words.tsv", map("\t".join, WORDS))
    data = prepare_with(tmp_path, "--no-tokenize", "--dictionary", words)
    _, batches = toy.start_training(data.path, f"{toy.MLE} {task}")
    rows = [row[row != 1] for batch in batches for row in batch["target"]]
    targets = [data.target_pipeline.decode(data.target_dictionary.string(row)) for row in rows]
    assert {meaning for _, meaning in WORDS} <= set(targets)
    assert len(targets) == len(WORDS) + prepare_with(tmp_path, out="plain").size("train")
    assert data.trains_on_word_list


def test_other_extra_text_makes_another_folder(tmp_path):
    flags = ["--no-tokenize", f"--monolingual=en={written(tmp_path / 'text', ENGLISH)}"]
    first = contents((data := prepare_with(tmp_path, *flags)).path)
    assert contents(prepare_with(tmp_path, *flags).path) == first
    written(tmp_path / "text", ENGLISH[1:])
    with pytest.raises(SystemExit, match="already exists"):
        prepare_with(tmp_path, *flags)
    before = data.fingerprint()
    for file in data.path.glob("monolingual.*"):
        file.unlink()
    assert data.fingerprint() != before


def test_a_word_list_is_turned_by_its_header_or_its_columns_and_never_by_a_guess(tmp_path):
    rows = [f"{english},{german}" for german, english in WORDS]
    bare, headed = written(tmp_path / "a.csv", rows), written(tmp_path / "b.csv", ["en,de", *rows])
    assert read(word_lists=[headed]).word_list == WORDS
    assert read(word_lists=[bare], columns=["2", "1"]).word_list == WORDS
    with pytest.raises(UserError, match=r"wrong way round: it has 'the horse' as de.*-columns"):
        read(word_lists=[bare])


def test_a_word_list_does_not_bring_in_held_out_pairs(tmp_path):
    (german, english), (_, other), *_ = CORPUS["test"]
    in_two_senses = german.replace(" ", "; ", 1), english.rstrip(".")
    entries = [*WORDS, (german, english), ("so etwas", other), in_two_senses]
    words = written(tmp_path / "words.tsv", map("\t".join, entries))
    assert read(word_lists=[words]).word_list == WORDS


def test_a_word_list_in_another_script_is_refused_though_a_name_has_its_letters(tmp_path):
    corpus = {**CORPUS, "train": [*CORPUS["train"], ("Herr Dom", "Mr Дом")]}
    words = written(tmp_path / "words.tsv", ["Haus\tдом", "Moden\tмод"])
    with pytest.raises(UserError, match="not in the script of the pairs' en: it starts with 'дом'"):
        read(corpus=corpus, word_lists=[words])


def test_a_word_list_whose_columns_have_slipped_is_refused(tmp_path):
    sources, targets = zip(*EVERY_PAIR[200:500], strict=True)
    words = written(tmp_path / "words.tsv", map("\t".join, zip(sources, targets[1:], strict=False)))
    with pytest.raises(UserError, match=r"--dictionary .* each target stands 1 line above"):
        read(word_lists=[words])


def test_text_as_people_save_it_gives_the_same_sentences(tmp_path):
    lines = [*ENGLISH, "The café is old."]
    variants = {
        "windows": (["\ufeff" + lines[0], "", " ", *lines[1:], "* * *"], "\r\n"),
        "decomposed": ([unicodedata.normalize("NFD", line) for line in lines], "\n"),
        "numbered": ([f"{number}\t{line}" for number, line in enumerate(lines)], "\n"),
        "paragraphs": ([" ".join(lines[:15]), " ".join(lines[15:])], "\n\n"),
        "repeats": ([*lines, *lines, CORPUS["train"][0][1].upper()], "\n"),
        "stray German": ([*lines, GERMAN[0]], "\n"),
    }
    for name, variant in variants.items():
        assert read_english(written(tmp_path / name, *variant)) == sorted(lines), name
    (tmp_path / "text.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    assert read_english(tmp_path / "text.gz") == sorted(lines)


def test_held_out_sentences_are_left_out_however_they_are_written(tmp_path):
    first, second = sorted((target for _, target in CORPUS["test"]), key=len)[-2:]
    leaks = [first.lower().replace(".", " ."), f"Look! {second} Yes."]
    assert read_english(written(tmp_path / "text", ENGLISH + leaks)) == sorted(ENGLISH)


@pytest.mark.parametrize("shift", range(13))
def test_a_held_out_sentence_takes_with_it_just_the_lines_that_it_is_wrapped_over(tmp_path, shift):
    corpus = {**CORPUS, "test": [*CORPUS["test"], ("Fünfzehn.", "Fifteen owls have nested here.")]}
    kept = ["A" + "h" * shift, *ENGLISH]
    lines = [kept[0], "Fifteen", "owls have", "nested here.", *kept[1:]]
    assert read_english(written(tmp_path / "text", lines), corpus=corpus) == sorted(kept)


def test_a_wrapped_test_set_is_refused(tmp_path):
    lines = textwrap.wrap(" ".join(ENGLISH + [target for _, target in CORPUS["test"]]), 40)
    with pytest.raises(UserError, match="holds the test set"):
        read_english(written(tmp_path / "text", lines))


def test_the_test_set_is_refused_unless_prepare_chose_it(tmp_path):
    text = written(tmp_path / "text", ENGLISH + [target for _, target in CORPUS["test"]])
    with pytest.raises(UserError, match="holds the test set"):
        read_english(text)
    assert read_english(text, own_splits=["train"]) == sorted(ENGLISH)


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("text", GERMAN, "seems to be in de, not en.*de=FILE"),
        ("text", ["Мальчик видит дом."], "not in the script"),
        ("text", [f"{line}\tnews" for line in ENGLISH], "seems to be a table"),
        ("text", ['{"text": "The boy sees the boat."}'], "seems to be a table"),
        ("text.rtf", ENGLISH, "word processor's document, which is not read"),
        ("text.CSV", ENGLISH, "seems to be a table"),
        ("text", ["", " "], "holds no sentences"),
        ("text", [target for _, target in CORPUS["train"]], "nothing new in en: 100 lines that"),
    ],
)
def test_the_wrong_text_is_refused(tmp_path, name, lines, message):
    with pytest.raises(UserError, match=message):
        read_english(written(tmp_path / name, lines))


def test_a_third_language_is_refused(tmp_path):
    with pytest.raises(UserError, match="the languages are de and en"):
        read(monolingual=[("fr", tmp_path)])


def test_two_varieties_of_a_language_are_not_taken_for_each_other(tmp_path):
    """The sources have one word that the targets lack, and so has the text."""
    train = [(f"{t} Quickly!" if n < 30 else t, t) for n, (_, t) in enumerate(CORPUS["train"])]
    lines = [f"{line} Quickly!" for line in ENGLISH]
    text = written(tmp_path / "text", lines)
    assert read_english(text, corpus={**CORPUS, "train": train}) == sorted(lines)


def test_text_is_sampled_down_to_twenty_sentences_a_pair(tmp_path):
    corpus = {**CORPUS, "train": CORPUS["train"][:1]}
    kept = read_english(written(tmp_path / "text", ENGLISH), corpus=corpus)
    assert len(kept) == 20
    assert set(kept) < set(ENGLISH)
