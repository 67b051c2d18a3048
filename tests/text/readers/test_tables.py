import csv
import datetime
import gzip
import io
import json

import openpyxl
import pytest

from fairseq_s2sdm import UserError
from fairseq_s2sdm.text.readers.tables import read_table

PAIRS = [
    ("Sie läuft, glaube ich.", "She runs, I think."),
    ('Er sagte "Hallo".', 'He said "hello".'),
    ("Größe; Maß", "Size; measure"),
    ("Guten Morgen", "Good morning"),
]


def saved(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def read(folder, content, name="pairs.csv", columns=None, languages=("de", "en")):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(folder / name, languages, columns)


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("name", ["pairs.csv", "PAIRS.TSV"])
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("header", [[], [("de", "en")]])
def test_any_dialect(tmp_path, name, separator, quoting, header):
    content = "\ufeff" + saved(header + PAIRS, delimiter=separator, quoting=quoting)
    assert read(tmp_path, content, name) == PAIRS


@pytest.mark.parametrize(
    "header",
    [
        ("DE", "EN"),
        (" German ", "english"),
        ("deu_Latn", "eng_Latn"),
        ("text_de", "text_en"),
        ("German (Austria)", "en-US"),
        ("Deutsch (de)", "Englisch (en)"),
        ("Deutsch", "Englisch"),
        ("Source", "Translation"),
        ("Target (German)", "Source (English)"),
    ],
)
def test_the_header_finds_the_columns_in_any_order(tmp_path, header):
    rows = [(n, target, "note", source) for n, (source, target) in enumerate([header, *PAIRS])]
    assert read(tmp_path, saved(rows)) == PAIRS


def test_one_known_name_is_enough_for_two_columns(tmp_path):
    content = "English,Kiswahili\nWelcome,Karibu\n"
    assert read(tmp_path, content, languages=("sw", "en")) == [("Karibu", "Welcome")]


@pytest.mark.parametrize("first", [("En route", "Let's go"), ("Anglais.", "English.")])
def test_a_sentence_is_not_taken_for_a_header(tmp_path, first):
    assert read(tmp_path, saved([first]), languages=("fr", "en")) == [first]


def test_titles_empty_rows_and_a_repeated_header_are_skipped(tmp_path):
    top = [("My corpus",), ("Exported", "today"), (), ("de", "en")]
    rows = [*top, *PAIRS[:2], ("", ""), ("de", "en"), *PAIRS[2:], ()]
    assert read(tmp_path, "sep=;\n" + saved(rows, delimiter=";")) == PAIRS
    assert read(tmp_path, saved([("My corpus",), *PAIRS])) == PAIRS


@pytest.mark.parametrize("separator", ",\t")
def test_a_quoted_cell_may_hold_line_breaks(tmp_path, separator):
    broken = [(source.replace(" ", "\n", 1), target) for source, target in PAIRS[:1]]
    assert read(tmp_path, saved(broken + PAIRS[1:], delimiter=separator)) == PAIRS


@pytest.mark.parametrize(
    "rows",
    [
        [('"Eins', "One"), ("Zwei", "Two"), ("Drei", "Three")],
        [('"Eins', "One"), ('Zwei"', "Two"), ("Drei", "Three")],
        [("Eins", '"One'), ('Zwei"', "Two")],
        [('"Eins", sagte er.', '"One," he said.'), ('"Zwei"', "Two")],
    ],
)
def test_a_stray_quotation_mark_in_a_tsv_is_text(tmp_path, rows):
    assert read(tmp_path, "".join(f"{s}\t{t}\n" for s, t in rows), "pairs.tsv") == rows


def test_numbers_and_credits_are_not_sentences(tmp_path):
    lines = (f"{n}\t{s}\t{t}\tCC-BY 2.0 Attribution: #{n}\n" for n, (s, t) in enumerate(PAIRS))
    assert read(tmp_path, gzip.compress("".join(lines).encode()), "deu.txt.gz") == PAIRS


@pytest.mark.parametrize("columns", [["satz", "Übersetzung"], ["3", "1"]])
def test_columns_by_name_or_number(tmp_path, columns):
    header = [] if columns[0] == "3" else [("Satz", "Übersetzung")]
    rows = [(target, f"{source} (draft)", source) for source, target in header + PAIRS]
    assert read(tmp_path, saved(rows), columns=columns) == PAIRS


def test_a_workbook_gives_every_sheet_with_the_header(tmp_path):
    content = workbook(
        notes=[("Written by", "a grammar")],
        first=[("My corpus",), (), ("id", "English", "German"), *((1, t, s) for s, t in PAIRS)],
        second=[("de", "en"), (12, "twelve_x000D_"), ("#N/A", "lost"), ("=1+1", "formula")],
    )
    more = [("12", "twelve"), ("", "lost"), ("", "formula")]
    assert sorted(read(tmp_path, content, "pairs.xlsx")) == sorted(PAIRS + more)


def test_a_workbook_without_a_header(tmp_path):
    rows = [(datetime.date(2020, 1, day), *pair) for day, pair in enumerate(PAIRS, 1)]
    assert read(tmp_path, workbook(only=rows), "pairs.xlsx") == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "columns", "message"),
    [
        ("a.csv", 'de,en\nEins,One\n"Zwei,Two\nDrei,Three\n', None, "line 3, has an unclosed"),
        ("a.csv", "de,en\nEins,One\nJa, gut,Yes\n", None, "line 3, has 3 cells"),
        ("a.tsv", "Eins\tOne\nZwei\tTwo\nJa\tgut\tYes\n", None, "line 3, has 3 cells"),
        ("a.csv", "Eins,Un,One\nZwei,Deux,Two\n", None, "--columns .* 1: 'Eins', 2: 'Un'"),
        ("a.csv", "French,English\nUn,One\n", None, "a column French, but none for de"),
        ("a.csv", "de,en,en\nEins,One,1\n", None, "no header that names just de and en"),
        ("a.csv", "de,en\nEins,One\n", ["de", "fr"], "no header that names just de and fr"),
        ("a.csv", "de,en\nEins,One\n", ["1", "3"], "columns 1 to 2"),
        ("a.csv", "de,en\nEins,One\n", ["0", "1"], "columns 1 to 2"),
        ("a.txt", "Eins\nZwei\n", None, "no row with two cells"),
        ("a.csv", "One.\nIt is wet; it rains.\nThree.\n", None, "one cell in most rows"),
        ("a.csv", "de,en\nGröße,Size\n".encode("cp1252"), None, "a.csv, line 2, is not UTF-8"),
        ("a.xls", "", None, "Save it as CSV, TSV or XLSX"),
        ("a.xlsx", workbook(a=PAIRS)[:500], None, "not a whole XLSX workbook"),
        ("a.xlsx", workbook(a=PAIRS, b=PAIRS), None, "2 sheets of pairs, and none has a header"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, name, content, columns, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content, name, columns)


def test_json_lines_as_a_hub_exports_them(tmp_path):
    records = ({"id": n, "translation": {"en": t, "de": s}} for n, (s, t) in enumerate(PAIRS))
    assert read(tmp_path, "\n".join(map(json.dumps, records)), "train.json") == PAIRS
