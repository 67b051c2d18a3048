"""Each side is one language, and the two translate each other."""

import heapq
import random

import openpyxl
import pytest

from fairseq_s2sdm import UserError
from fairseq_s2sdm.text.demo_corpus import generate
from fairseq_s2sdm.text.readers.corpus import read_corpus
from fairseq_s2sdm.text.spellings import CLOSE, FAR, likeness, require_language
from tests.text.preparing import prepare, raw_pairs, write_sides
from tests.text.readers.reading import SENTENCES, saved

CORPUS = generate()["train"]
PAIRS, OTHERS = CORPUS[:400], CORPUS[400:]
THIRD = str.maketrans("aeioutsnrh", "ouaeikzmlv")  # English becomes a language of its own
CYRILLIC = str.maketrans("abcdefghiklmnoprstuvwy", "абцдефгхиклмнопрстувшй")
ACCENT = str.maketrans({"w": "ʋ", "y": "ɨ", "c": "k", "g": "ɣ"})


def read(folder, *files, header=(), languages=("de", "en"), **options):
    """The training pairs of these tables."""
    paths = [folder / f"{number}.csv" for number in range(len(files))]
    for path, rows in zip(paths, files, strict=True):
        path.write_text(saved([header, *rows]), "utf-8")
    corpus = read_corpus({"train": paths, "valid": [held_out(folder)]}, languages, **options)
    return corpus["train"]


def held_out(folder):
    (folder / "valid.csv").write_text("Qq.,Xx.\n")
    return folder / "valid.csv"


def respelt(pairs, letters):
    return [(source, target.lower().translate(letters)) for source, target in pairs]


def turned(pairs, every):
    return [pair[::-1] if n % every == 1 else pair for n, pair in enumerate(pairs)]


def test_a_few_reversed_rows_are_turned(tmp_path, caplog):
    assert read(tmp_path, turned(PAIRS, 10)) == PAIRS
    assert "40 of 400 pairs are the other way round than the rest, from line 3 " in caplog.text


@pytest.mark.parametrize("rows", [turned(PAIRS, 2), PAIRS[:250] + [p[::-1] for p in PAIRS[250:]]])
def test_many_reversed_rows_are_refused(tmp_path, rows):
    with pytest.raises(UserError, match="pairs are the other way round"):
        read(tmp_path, rows)


@pytest.mark.parametrize(
    "ways",
    [
        *(("de-en", "en-de"), ("DE→EN", "EN→DE"), ("deu2eng", "eng2deu"), ("de_en", "en_de")),
        *(("de|en", "en|de"), ("de-AT>en-GB", "en-GB>de-AT")),
        ("deu_Latn-eng_Latn", "eng_Latn-deu_Latn"),
    ],
)
def test_a_column_of_directions_is_obeyed(tmp_path, ways):
    rows = [(ways[n % 2], *pair) for n, pair in enumerate(turned(PAIRS, 2))]
    assert read(tmp_path, rows, header=("direction", "source", "target")) == PAIRS
    rows = [(ways[1], *pair[::-1]) for pair in PAIRS]
    assert read(tmp_path, rows, header=("direction", "source", "target")) == PAIRS


@pytest.mark.parametrize("second", [("en", "de"), ("English", "German")])
def test_a_second_header_turns_the_rows_below_it(tmp_path, second):
    rows = [*PAIRS[:200], second, *(pair[::-1] for pair in PAIRS[200:])]
    assert read(tmp_path, rows, header=("de", "en")) == PAIRS


@pytest.mark.parametrize("copies", [5, 500])
def test_an_untranslated_target_is_left_out_and_counted(tmp_path, caplog, copies):
    rows = [(source, source.upper().rstrip(".")) for source, _ in OTHERS[:copies]]
    assert read(tmp_path, PAIRS + rows) == PAIRS
    assert f"left out {copies} pairs whose target repeats its source" in caplog.text


def test_a_target_in_the_source_language_is_left_out(tmp_path):
    source = " ".join(source for source, _ in OTHERS[:3])
    target = " ".join(source for source, _ in OTHERS[3:6])
    assert read(tmp_path, [*PAIRS, (source, target)]) == PAIRS


def test_copies_stay_where_they_are_usual(tmp_path):
    places = ["Berlin", "Paris", "Madrid", "Oslo", "Lima", "Accra", "Quito", "Kampala"]
    names = [*zip(places, places, strict=True), ("Rom", "Rome"), ("Moskau", "Moscow")]
    names += [("Lissabon", "Lisbon"), ("Brüssel", "Brussels"), ("Warschau", "Warsaw")]
    assert read(tmp_path, names, header=("de", "en")) == names
    spelling = [(target.replace("oo", "u"), target) for _, target in PAIRS]
    assert read(tmp_path, spelling, languages=("enm", "en")) == spelling


def test_a_programs_few_translated_strings_do_not_make_copies_usual(tmp_path):
    strings = [(" ".join(source.split()[-3:]),) * 2 for source, _ in PAIRS[:40]]
    done = [("Fenster schließen", "Close window"), ("Alles speichern", "Save all")]
    assert read(tmp_path, done + strings, header=("de", "en")) == done


def test_a_file_of_nothing_but_copies_is_refused(tmp_path):
    with pytest.raises(UserError, match="holds no translations"):
        read(tmp_path, [(source, source) for source, _ in PAIRS])


@pytest.mark.parametrize(
    ("letters", "message"),
    [(THIRD, "not in the language"), (CYRILLIC, "not in the script")],
)
def test_a_file_in_another_language_is_refused_unless_it_is_trusted(tmp_path, letters, message):
    foreign = respelt(OTHERS[:100], letters)
    assert read(tmp_path, PAIRS, OTHERS[:100]) == PAIRS + OTHERS[:100]
    with pytest.raises(UserError, match=rf"1\.csv is {message}.* --trust"):
        read(tmp_path, PAIRS, foreign)
    assert read(tmp_path, PAIRS, foreign, trusted=[tmp_path / "1.csv"]) == PAIRS + foreign


def test_another_spelling_is_refused_in_training_and_noted_in_a_test_set(tmp_path, caplog):
    rng, words = random.Random(1), " ".join(target for _, target in PAIRS).lower().split()
    varied = [(s, f"{t} {''.join(rng.sample(words, 2))}") for s, t in CORPUS + generate(2)["train"]]
    own, other = varied[:1400], respelt(varied[1400:], ACCENT)
    with pytest.raises(UserError, match="spells its en otherwise"):
        read(tmp_path, own, other)
    files = {"train": own, "valid": other}
    paths = {split: [write_sides(tmp_path / split, rows)] for split, rows in files.items()}
    assert read_corpus(paths, ("de", "en"))["valid"] == other
    assert "spells its en otherwise" in caplog.text


def test_text_from_a_few_templates_may_join_ordinary_text():
    ordinary = heapq.__about__.split(".")  # a page of English that every Python has
    templates = [target for _, target in CORPUS if "little" in target and "horse" in target] * 5
    found = require_language("a", templates, "en", [ordinary], CLOSE)
    assert found.closeness < FAR
    with pytest.raises(UserError, match="not in the language"):
        require_language("a", [source for source, _ in PAIRS[:60]], "en", [ordinary], CLOSE)


def test_ordinary_sentences_may_join_those_of_a_few_templates(tmp_path):
    ordinary = [(f"{n}. {s}", f"{n}. {t}") for n in range(4) for s, t in SENTENCES]
    assert read(tmp_path, PAIRS, ordinary) == PAIRS + ordinary


@pytest.mark.parametrize("letters", [THIRD, CYRILLIC])
def test_a_file_that_changes_its_language_is_refused(tmp_path, letters):
    with pytest.raises(UserError, match="changes the language of its en: the part from line 402 "):
        read(tmp_path, PAIRS + respelt(OTHERS[:100], letters))
    with pytest.raises(UserError, match="changes the language of its en: the part from line 102 "):
        read(tmp_path, PAIRS[:100] + respelt(OTHERS[:50], letters))


@pytest.mark.parametrize("size", [100, 400])
def test_targets_that_translate_other_sentences_are_refused(tmp_path, size):
    targets = random.Random(1).sample([target for _, target in OTHERS], size)
    with pytest.raises(UserError, match="they are no translations"):
        read(tmp_path, [(pair[0], target) for pair, target in zip(PAIRS, targets, strict=False)])


def test_notes_are_no_translations(tmp_path):
    rows = [(source, f"Told by my aunt, tape {n}") for n, (source, _) in enumerate(PAIRS)]
    with pytest.raises(UserError, match="few different texts as en"):
        read(tmp_path, rows)


@pytest.mark.parametrize(
    "header",
    [
        ("src", "output", "ref"),
        ("source", "translation", "post-edit"),
        ("de", "en", "corrected"),
        ("de", "en", "new"),
        ("German", "English", "English (checked)"),
        ("source", "target", "comment"),
    ],
)
def test_a_machines_output_beside_its_correction_needs_columns(tmp_path, header):
    rows = [(source, target.replace("the", "a"), target) for source, target in PAIRS]
    (table := tmp_path / "a.csv").write_text(saved([header, *rows]), "utf-8")
    with pytest.raises(UserError, match="Choose with --columns"):
        read_corpus({"train": [table]}, ("de", "en"))
    corpus = read_corpus({"train": [table]}, ("de", "en"), ["1", "3"])
    assert {pair for split in corpus.values() for pair in split} <= set(PAIRS)


def test_a_weak_models_output_beside_its_reference_needs_columns(tmp_path):
    rows = [
        (source, target[:10] + target[10:].translate(THIRD), target) for source, target in PAIRS
    ]
    assert 0.15 < likeness([row[1:] for row in rows]) < 0.25  # as low-resource systems have
    with pytest.raises(UserError, match="two wordings of a text"):
        read(tmp_path, rows, header=("de", "en", "reference"))


@pytest.mark.parametrize("first", [("Ja", "Yes"), ("source", "target", "French")])
def test_a_second_sheet_is_not_lost_for_the_name_of_a_language(tmp_path, first):
    book = openpyxl.Workbook()
    for rows in ([("de", "en"), *PAIRS[:60]], [first, *((*p, "Il pleut.") for p in OTHERS[:30])]):
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row[: len(rows[0])])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(UserError, match="sheet Sheet2"):
        read_corpus({"train": [tmp_path / "a.xlsx"]}, ("de", "en"))


def test_trust_names_a_file_of_another_flag(tmp_path):
    train = write_sides(tmp_path / "train", turned(PAIRS[:60], 2))
    valid = write_sides(tmp_path / "valid", OTHERS[:5])
    with pytest.raises(SystemExit, match="--trust other names no file"):
        prepare(train, tmp_path / "data", "--trust", "other")
    data = prepare(train, tmp_path / "data", "--valid", valid, "--trust", train, valid)
    assert raw_pairs(data, "train") == turned(PAIRS[:60], 2)
