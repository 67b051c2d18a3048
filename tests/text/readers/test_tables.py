import csv
import datetime
import gzip
import io

import openpyxl
import pytest

from fairseq_s2sdm import UserError
from tests.text.readers.reading import PAIRS, SENTENCES, read, saved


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


def test_titles_empty_rows_and_a_repeated_header_are_skipped(tmp_path):
    top = [("My corpus",), ("Exported", "today"), (), ("de", "en")]
    rows = [*top, *PAIRS[:2], ("", ""), ("de", "en"), *PAIRS[2:], ()]
    assert read(tmp_path, "sep=;\n" + saved(rows, delimiter=";")) == PAIRS
    assert read(tmp_path, saved([("My corpus",), *PAIRS])) == PAIRS
    assert read(tmp_path, saved([("My corpus", ""), *PAIRS, ("The end",)])) == PAIRS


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
        ("a.csv", "French,English\nUn,One\n", None, "but none for de.* 1: 'French'"),
        ("a.csv", "de,en,en\nEins,One,A\n", None, "has 2 columns for en"),
        ("a.csv", "de,en\nEins,One\n", ["de", "fr"], "no header that names just de and fr"),
        ("a.csv", "de,en\nEins,One\n", ["1", "3"], "columns 1 to 2"),
        ("a.csv", "de,en\nEins,One\n", ["0", "1"], "columns 1 to 2"),
        ("a.txt", "Eins\nZwei\n", None, "no row with two cells"),
        ("a.csv", "One.\nIt is wet; it rains.\nThree.\n", None, "one cell in most rows"),
        ("a.csv", "de,en\nGröße,Size\n".encode("cp1252"), None, "a.csv, line 2, is not UTF-8"),
        ("a.csv", "de,en" + ",x" * 1000, None, "limit of 1,000 columns"),
        ("a.xls", "", None, "Save it as CSV, TSV or XLSX"),
        ("a.xlsx", workbook(a=PAIRS)[:500], None, "not a whole XLSX workbook"),
        ("a.xlsx", workbook(a=PAIRS, b=PAIRS), None, "2 sheets of pairs, and none has a header"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, name, content, columns, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content, name, columns)


@pytest.mark.parametrize("separator", ",;\t")
def test_every_cell_may_hold_line_breaks(tmp_path, separator):
    broken = [[cell.replace(" ", "\n", 2) for cell in pair] for pair in SENTENCES]
    assert read(tmp_path, saved([("de", "en"), *broken], delimiter=separator)) == SENTENCES


@pytest.mark.parametrize("ending", ["", ","])
@pytest.mark.parametrize(
    "cut", ["Ja, gut.,Very well.", "Na gut.,Yes, fine.", "Es sind 2,5 Liter.,It is a lot."]
)
def test_a_comma_that_a_column_of_notes_would_hide_is_refused(tmp_path, cut, ending):
    lines = ["de,en,comment", "Eins.,One.,checked", f"Zwei.,Two.{ending}", cut + ending]
    with pytest.raises(UserError, match="line 4, seems to have ',' inside a sentence"):
        read(tmp_path, "\n".join(lines))


@pytest.mark.parametrize(
    "content",
    [
        'de, en, comment\nEins., One., checked\n"Ja, gut.", "Yes."\n',
        'de,en,comment\nEins., One.,checked\n"Ja, gut.",Yes.,\n',
        'de,en,comment\nEins.," One.",checked\n"Ja, gut.",Yes.\n',
    ],
)
def test_a_space_after_the_separator_is_not_a_cut(tmp_path, content):
    assert read(tmp_path, content) == [("Eins.", "One."), ("Ja, gut.", "Yes.")]


def test_a_sheet_of_a_neighbouring_language_is_not_taken(tmp_path):
    other = [("English", "Runyankole"), ("Good day.", "Bonjour.")]
    content = workbook(a=other, b=[("Luganda", "English"), *PAIRS])
    assert read(tmp_path, content, "pairs.xlsx", languages=("lg", "en")) == PAIRS
    content = workbook(a=other, b=[("Oluganda", "English"), *PAIRS])
    with pytest.raises(UserError, match="different headers"):
        read(tmp_path, content, "pairs.xlsx", languages=("lg", "en"))


def test_a_sheet_with_the_header_is_never_skipped(tmp_path):
    content = workbook(a=[("de", "en"), *PAIRS], b=[("de", "en", "en"), ("Ja", "Yes", "Aye")])
    with pytest.raises(UserError, match="sheet b, has 2 columns for en"):
        read(tmp_path, content, "pairs.xlsx")
