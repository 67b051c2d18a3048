"""Scripture, dictionaries, and the formats that are refused by name."""

import json
import re

import pytest

from fairseq_s2sdm import UserError
from fairseq_s2sdm.text.readers.corpus import read_corpus, read_examples
from fairseq_s2sdm.text.readers.extras import ExtraFiles
from tests.text.preparing import PAIRS, write_sides
from tests.text.readers.reading import SENTENCES, saved

GERMAN, ENGLISH = zip(*SENTENCES, strict=True)
WORDS = [("Pferd", "horse"), ("Fahrrad", "bicycle"), ("Fahrrad", "bike"), ("heute", "today")]
WORDS += [("wieder", "again"), ("der Junge", "the boy")]


def written(path, text):
    path.write_bytes(text.encode())
    return path


def extras(**files):
    return ExtraFiles(**files).read({"train": PAIRS}, ("de", "en"), ())


def verses(folder, german, english):
    written(folder / "bible.de", "\n".join(german))
    written(folder / "bible.en", "\n".join(english))
    return [row for row in read_examples(folder / "bible", ("de", "en"), None)[0] if all(row)]


def test_verses_that_one_side_joins_are_joined_on_the_other(tmp_path):
    german = [" ".join(GERMAN[:2]), "<range>", GERMAN[2], " ".join(GERMAN[3:]), "<range>"]
    english = [ENGLISH[0], " ".join(ENGLISH[1:3]), "<range>", "", ENGLISH[4]]
    assert verses(tmp_path, german, english) == [(" ".join(GERMAN[:3]), " ".join(ENGLISH[:3]))]


@pytest.mark.parametrize("label", ["MRK 1:{} ", "4100100{}\t", "1 Kings 2:{}\t"])
def test_numbered_verses_are_matched_by_their_numbers(tmp_path, label):
    german, english = (
        ["# a note", *(label.format(n) + side[n] for n in range(5) if n != lacking)]
        for side, lacking in ((GERMAN, 1), (ENGLISH, 3))
    )
    assert verses(tmp_path, german, english) == SENTENCES[::2]


@pytest.mark.parametrize(
    "labels",
    [("1. Mose 1:{} ", "Genesis 1:{} "), ("Mk 1:{}\t", "Mark 1:{}\t"), ("Gen|1|{}|",) * 2],
)
def test_each_language_may_have_its_name_for_a_book(tmp_path, labels):
    german, english = (
        [label.format(n) + verse for n, verse in enumerate(side)]
        for label, side in zip(labels, (GERMAN, ENGLISH), strict=True)
    )
    assert verses(tmp_path, german, english) == SENTENCES
    if labels[0] != labels[1]:
        with pytest.raises(UserError, match="name their verses differently"):
            verses(tmp_path, german[1:], english)


def test_a_time_of_day_is_no_verse(tmp_path):
    rows = [(f"Um 9:{n}0 {s}", f"At 9:{n}0 {t}") for n, (s, t) in enumerate(SENTENCES)]
    assert verses(tmp_path, *zip(*rows, strict=True)) == rows


def test_missing_verses_do_not_count_towards_the_held_out_sets(tmp_path):
    rows = [*((f"Vers {n} fehlt.", "") for n in range(200)), *PAIRS]
    corpus = read_corpus({"train": [write_sides(tmp_path / "bible", rows)]}, ("de", "en"))
    assert [len(corpus["valid"]), len(corpus["test"])] == [3, 3]
    assert set(corpus["valid"] + corpus["test"]) < set(PAIRS)


SFM = r"""\_sh v3.0  400  MDF 4.0

\lx Pferd
\ps n
\ge horse
\de an animal to ride
\xv Das Pferd läuft.
\xe The horse runs.

\lx Fahr-
\lc Fahrrad
\sn 1
\ge bicycle ;
  bike
\lx heute
\de today
\se wieder
\ge again
\lx der Junge
\ge the_boy
"""


def lift_entry(word, *glosses, attributes="", more=""):
    senses = "".join(f"<sense><gloss lang='en'><text>{g}</text></gloss></sense>" for g in glosses)
    form = (
        f"<form lang='de'><text>{word}</text></form><form lang='de-fonipa'><text>ʔa</text></form>"
    )
    return f"<entry {attributes}><lexical-unit>{form}</lexical-unit>{more}{senses}</entry>\n"


LIFT = "".join(
    [
        "<lift version='0.13'>",
        lift_entry("Pf<span>erd</span>", "horse"),
        lift_entry("Gaul", "nag", attributes="dateDeleted='2020-01-01'"),
        lift_entry("chen", "DIM", more="<trait name='morph-type' value='suffix'/>"),
        lift_entry("Fahrrad", "bicycle", "bike"),
        *(lift_entry(*entry) for entry in WORDS[3:]),
        "</lift>",
    ]
)


def glossary(header, step=1):
    rows = [pair[::step] for pair in WORDS]
    parts = ["noun", "noun", "noun", "adverb", "adverb", "noun phrase"]
    return saved([header.split(","), *((a, p, b) for (a, b), p in zip(rows, parts, strict=True))])


WORD_LISTS = {
    "words.sfm": SFM,
    "toolbox.txt": SFM.replace("\n", "\r\n"),
    "words.lift": LIFT,
    "flat.json": json.dumps(dict(WORDS) | {"Fahrrad": ["bicycle", "bike"]}),
    "twice.json": "{" + ",".join(f'"{word}": "{gloss}"' for word, gloss in WORDS) + "}",
    "usual.csv": glossary("Headword,Part of speech,Gloss"),
    "reversed.csv": glossary("Headword,Part of speech,Gloss", -1),
    "named.csv": glossary("Lemma,POS,English"),
    "full.csv": saved(
        [("Headword", "Plural", "Gloss", "Definition", "Example")]
        + [(word, f"{word}e", gloss, f"a {gloss}", f"Da ist {word}.") for word, gloss in WORDS]
    ),
    "sounds.lift": re.sub(r"<text>([\w ]+)(</text></form><form[^ʔ]*)ʔa", r"<text>\1\2ʔ\1", LIFT),
    "defined.csv": glossary("Word,Word class,Definition"),
}


@pytest.mark.parametrize("name", WORD_LISTS)
def test_a_word_list_in_any_format(tmp_path, name):
    assert extras(word_lists=[written(tmp_path / name, WORD_LISTS[name])]).word_list == WORDS


def test_headwords_that_nothing_gives_a_language_need_columns(tmp_path):
    path = written(tmp_path / "words.csv", WORD_LISTS["usual.csv"])
    with pytest.raises(UserError, match="whether its headwords are in de or en"):
        read_corpus({"train": [path]}, ("de", "en"))


NOT_READ = {
    "USFM": "\\id MRK\n\\c 1\n\\v 1 The river is wide.\\f + \\ft Or deep.\\f*\n",
    "scripture in XML": "<?xml version='1.0'?>\n<usx version='3.0'><para>Wide.</para></usx>",
    "subtitles": "1\r\n00:00:01,000 --> 00:00:02,500\r\nThe river is wide.\r\n",
    "gettext": '# A note\nmsgid "Wide."\nmsgstr "Breit."\n',
    "web page": "\ufeff<!DOCTYPE html>\n<p>The river is wide.</p>\n",
    "SGML": '<refset setid="a">\n<seg id="1">The river is wide.</seg>\n',
    "TBX": "<martif type='TBX'><text/></martif>",
    "program's strings": "<resources><string name='a'>Wide</string></resources>",
    "word processor": "{\\rtf1 The river is wide.}",
    "archive": "PK\x03\x04",
}


@pytest.mark.parametrize("kind", NOT_READ)
def test_another_format_is_refused_by_its_name_whatever_the_files(tmp_path, kind):
    for name in ("a.txt", "b.de", "b.en"):
        written(tmp_path / name, NOT_READ[kind])
    for path in (tmp_path / "a.txt", tmp_path / "b"):
        with pytest.raises(UserError, match=f"{kind}.*, which is not read"):
            read_corpus({"train": [path]}, ("de", "en"))
    with pytest.raises(UserError, match=f"{kind}.*, which is not read"):
        extras(monolingual=[("en", tmp_path / "a.txt")])


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("# Menu\nfile.open=Open\nfile.save=Save\nfile.quit=Quit\n", "program's strings"),
        ('"a" = "Open";\n"b" = "Save";\n"c" = "Quit";\n', "program's strings"),
        ("en:\r\n  open: Open\r\n  save: Save\r\n", "program's strings"),
        ('<text>\n<s id="1">The river is wide.</s>\n', "SGML"),
        ("0:00:01.000,0:00:02.500\nThe river is wide.\n", "subtitles"),
        (json.dumps(ENGLISH, indent=1), "JSON"),
    ],
)
def test_a_side_that_only_looks_like_lines_of_text(tmp_path, text, kind):
    with pytest.raises(UserError, match=kind):
        verses(tmp_path, [text], [text])


@pytest.mark.parametrize("lines", [["Ann: Hi.", "Bo: Hi!", "Ann: Bye."], [f"{'a ' * 128}mustard"]])
def test_plain_text_is_no_other_format(tmp_path, lines):
    assert verses(tmp_path, lines, lines) == list(zip(lines, lines, strict=True))


def test_an_ending_that_is_the_languages_code_names_no_format(tmp_path):
    files = ExtraFiles(monolingual=[("arb", written(tmp_path / "news.arb", "النهر واسع."))])
    found = files.read({"train": [("Hello.", "مرحبا.")]}, ("en", "arb"), ())
    assert found.monolingual == {1: ["النهر واسع."]}
