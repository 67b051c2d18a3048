"""German stands in for each rarer language. In a header, S and T mark the right columns."""

import pytest

from fairseq_s2sdm import UserError
from tests.text.readers.reading import PAIRS, SENTENCES, read, saved

WORDS = [("dog", "Hund"), ("tree", "Baum"), ("to run", "laufen"), ("red", "rot")]
FRENCH = ["Il pleut.", "Viens ici.", "Où est le puits ?", "Elle chante bien.", "Merci beaucoup."]
CELLS = {
    "S": lambda n: SENTENCES[n][0],
    "T": lambda n: SENTENCES[n][1],
    "other": lambda n: FRENCH[n],
    "notes": lambda n: f"{['red', 'blue'][n % 2]} notebook, page {n}",
    "number": lambda n: f"{n:06}",
    "id": lambda n: f"s_{n:04}",
    "hash": lambda n: f"9f{n}c-0e7a",
    "date": lambda n: f"2024-03-1{n}",
    "link": lambda n: f"https://example.org/{'abcde'[n]}",
    "de": lambda n: "de",
    "en": lambda n: "English",
    "empty": lambda n: "",
}


def table(header, kinds):
    rows = [[CELLS[kind](n) for kind in kinds.split()] for n in range(len(SENTENCES))]
    return saved([line.split(",") for line in header.splitlines()] + rows)


@pytest.mark.parametrize(
    "header",
    [
        ("DE", "EN"),
        (" German ", "english"),
        ("deu_Latn", "eng_Latn"),
        ("text_de", "text_en"),
        ("sentence_deu_Latn", "sentence_eng_Latn"),
        ("German text", "English sentences"),
        ("germanText", "englishText"),
        ("German (Austria)", "en-US"),
        ("Deutsch (de)", "Englisch (en)"),
        ("Deutsch", "Englisch"),
        ("Allemand", "Anglais"),
        ("Alemán", "Ingles"),
        ("Немецкий", "Английский"),
        ("德语", "英文"),
        ("Bahasa Jerman", "Bahasa Inggris"),
        ("Phrase en allemand", "Phrase en anglais"),
        ("Source", "Translation"),
        ("Target (German)", "Source (English)"),
    ],
)
def test_the_header_finds_the_columns_in_any_order(tmp_path, header):
    rows = [(n, target, "note", source) for n, (source, target) in enumerate([header, *PAIRS])]
    assert read(tmp_path, saved(rows)) == PAIRS


@pytest.mark.parametrize(
    ("source", "header", "kinds"),
    [
        ("id", "Id,Indonesian,English", "number S T"),
        ("id", "id,en,sentence", "id T S"),
        ("id", "id,en,id", "hash T S"),
        ("id", "id,English,Indonesia", "notes T S"),
        ("id", "en,id", "T S"),
        ("no", "No,English,Norsk", "number T S"),
        ("ban", "banjarese,balinese,english", "other S T"),
        ("ban", "bjn,eng,ban", "other T S"),
        ("lg", "English,Luganda,Source", "T S notes"),
        ("lug", "Source,English (checked),Ganda", "notes T S"),
        ("lg", "id,URL,sentence_eng,sentence_lug,date", "id link T S date"),
        ("lg", "English,Luganda notes,Luganda", "T notes S"),
        ("lg", "Field notes, March 2024\nEnglish,Luganda", "T S"),
        ("lg", "Source,Target\nEnglish,Luganda", "T S"),
        ("lg", "English,Luganda\nSource,Target", "T S"),
        ("lg", "English,Please write your own translation of it here!", "T S"),
        ("de", "en2,en,de", "other T S"),
        ("en_simple", "en,en_simple", "T S"),
        ("sw", "English,Kiswahili", "T S"),
        ("swh_Latn", "en,sw", "T S"),
        ("yo", "English,Yorùbá,Français", "T S other"),
        ("pt-BR", "pt-PT,en,Brazilian Portuguese", "other T S"),
        ("zh-Hans", "zho_Hant,eng_Latn,cmn_Hans", "other T S"),
        ("de", "Swiss German,English,German", "other T S"),
        # The library knows neither this name nor the next code.
        ("hch", "English,Wixarika", "T S"),
        ("hch", "Our sentences, second edition\nEnglish,Wixarika,Comments", "T S notes"),
        ("xq1", "English,French,xq1", "T other S"),
        ("de", "source_lang,target_lang,source_text,target_text", "de en S T"),
        ("de", "src_lang,tgt_lang,src,tgt", "en de T S"),
        ("de", "target,source,remarks by the panel", "T S notes"),
        ("de", "en,de,fr", "T S empty"),
        ("de", "", "id S link T date"),
        ("de", "", "de en S T"),
        ("de", "", "en T de S"),
    ],
)
def test_the_right_columns(tmp_path, source, header, kinds):
    assert read(tmp_path, table(header, kinds), languages=(source, "en")) == SENTENCES


@pytest.mark.parametrize(
    ("source", "header", "kinds"),
    [
        ("ban", "banjarese,english", "other T"),
        ("ms", "Indonesian,English", "other T"),
        ("zh-Hans", "zho_Hant,eng_Latn", "other T"),
        ("lg", "English,French,Source", "T other notes"),
        ("hch", "English,Wixarika,Source", "T S notes"),
        ("hch", "Wixarika,Translation,Source", "S T notes"),
        ("hch", "English,Wixarika (speaker 1),Source", "T S notes"),
        ("de", "Text,Text", "T S"),
        ("id", "Id,English", "number T"),
        ("de", "de,en,draft", "number T other"),
        ("de", "German,English,English", "S T other"),
        ("de", "Source (French),Target", "other T"),
        ("de", "French,Spanish", "other T"),
        ("de", "Teksti,Käännös", "T S"),
        ("de", "0,1", "T S"),
        ("de", "Field notes, March 2024", "T S"),
        ("de", "", "number T"),
        ("de", "", "S other T"),
    ],
)
def test_two_readings_are_refused_with_all_the_columns(tmp_path, source, header, kinds):
    with pytest.raises(UserError, match=rf"--columns .* 1: .* {len(kinds.split())}: '[^']*'$"):
        read(tmp_path, table(header, kinds), languages=(source, "en"))


@pytest.mark.parametrize("header", ["Teksti,Käännös", "My notes, 2024\nTeksti,Käännös", ""])
def test_a_header_that_is_not_understood_is_not_trained_on(tmp_path, header):
    assert read(tmp_path, table(header, "T S"), columns=["2", "1"]) == SENTENCES


@pytest.mark.parametrize("header", [("headword", "Bedeutung"), ("French", "Spanish")])
def test_an_unknown_header_above_a_word_list_is_refused(tmp_path, header):
    with pytest.raises(UserError, match="seems to have a header"):
        read(tmp_path, saved([header, *WORDS]), languages=("en", "de"))


@pytest.mark.parametrize(
    ("languages", "first"),
    [
        (("en", "de"), ("German", "Deutsch")),
        (("en", "de"), ("English", "Englisch")),
        (("en", "de"), ("French", "Französisch")),
        (("en", "de"), ("in", "in")),
        (("en", "de"), ("I speak German", "Ich spreche Deutsch")),
        (("en", "lg"), ("Luganda", "Oluganda")),
        (("en", "lg"), ("Afrikaans", "Olufirikaansi")),
        (("nl", "ipa"), ("nederlands", "n eː d ə r l ɑ n t s")),
        (("fr", "en"), ("En route", "Let's go")),
        (("fr", "en"), ("Anglais.", "English.")),
    ],
)
@pytest.mark.parametrize("place", [0, 2])
def test_an_entry_that_holds_the_name_of_a_language_is_kept(tmp_path, languages, first, place):
    rows = [*WORDS[:place], first, *WORDS[place:]]
    assert read(tmp_path, saved(rows), languages=languages) == rows


def test_a_row_that_may_be_a_header_or_an_entry_never_swaps_a_word_list(tmp_path):
    with pytest.raises(UserError, match="may be a header, or a pair"):
        read(tmp_path, saved([("Huichol", "Wixárika"), *WORDS]), languages=("en", "hch"))


def test_a_translated_title_is_a_pair(tmp_path):
    rows = [("DAS LEBEN AM FLUSS", "LIFE BY THE RIVER"), *SENTENCES]
    assert read(tmp_path, saved(rows)) == rows


def test_a_word_list_with_a_header_may_be_read_either_way(tmp_path):
    rows = [("English", "German", "Wortart"), *((*pair, pair[1].upper()) for pair in WORDS)]
    assert read(tmp_path, saved(rows)) == [pair[::-1] for pair in WORDS]


def test_tone_numbers_are_spelling(tmp_path):
    rows = [("ma1", "mother"), ("ma3", "horse"), ("ni3hao3", "hello"), ("tsa55", "tea")]
    assert read(tmp_path, saved(rows), languages=("cmn-Latn", "en")) == rows


def test_each_row_is_read_by_the_languages_that_it_states(tmp_path):
    first, second, *rest = SENTENCES
    rows = [
        ("src_lang", "tgt_lang", "source", "target"),
        ("eng_Latn", "deu_Latn", *first[::-1]),
        ("fra_Latn", "eng_Latn", FRENCH[0], second[1]),
        *(("deu_Latn", "eng_Latn", *pair) for pair in rest),
    ]
    assert read(tmp_path, saved(rows)) == [first, *rest]
    with pytest.raises(UserError, match="no row is in es and en"):
        read(tmp_path, saved(rows), languages=("es", "en"))


@pytest.mark.parametrize(("ours", "theirs"), [("German", "French"), ("en-de", "en-fr")])
def test_one_column_may_state_the_language(tmp_path, ours, theirs):
    rows = [("language", "English", "text"), (theirs, "It rains.", FRENCH[0])]
    rows += [(ours, target, source) for source, target in SENTENCES]
    assert read(tmp_path, saved(rows)) == SENTENCES
