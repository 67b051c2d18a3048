import zipfile
from pathlib import Path

import docx
import openpyxl
import pysubs2
import pytest
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from fairseq_s2sdm.colleagues import documents

SRT = """\
1
00:00:01,000 --> 00:00:02,500
The man met
Kofi and paid.

2
00:00:03,000 --> 00:00:04,000 X1:10 X2:90 Y1:5 Y2:20
{\\an8}<i>The man</i>
<i>paid.</i>

3
00:00:05,000 --> 00:00:06,000
- <b>The</b> man met.
- Esi <b>paid.</b>

4
00:00:07,000 --> 00:00:08,000

5
00:00:09,000 --> 00:00:10,000
1984
"""
VTT = """\
WEBVTT - the man

NOTE the man paid

the-man
00:01.000 --> 00:02.500 line:0 align:start
<v The man>The man &amp; Kofi paid.
"""


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_subtitles_change_in_their_words_alone(translate, model, encoding, newline):
    Path("film.srt").write_text(SRT, encoding, newline=newline)
    translate("--input film.srt --out new.srt")
    expected = (
        SRT.replace("The man met\nKofi and paid.", "no obarima hyiaa\nKofi ne tuaa.")
        .replace("The man</i>\n<i>paid.", "no obarima\ntuaa.")
        .replace("<b>The</b> man met.", "no obarima hyiaa.")
        .replace("<b>paid.</b>", "tuaa.")
    )
    assert Path("new.srt").read_bytes() == expected.replace("\n", newline).encode(encoding)
    assert "The man met Kofi and paid." in model.read


def test_webvtt_keeps_its_names_positions_and_notes(translate):
    Path("film.VTT").write_text(VTT)
    expected = VTT.replace("The man &amp; Kofi paid.", "no obarima &amp; Kofi tuaa.")
    assert translate("--input film.VTT") == expected


@pytest.mark.parametrize("kind", ["srt", "vtt", "ass", "ssa"])
def test_a_library_reads_the_same_timings_before_and_after(translate, kind):
    film = pysubs2.SSAFile()
    film.append(pysubs2.SSAEvent(1000, 2500, r"{\i1}The man met\NKofi, and paid.{\i0}"))
    film.append(pysubs2.SSAEvent(3_600_000, 3_601_000, "Esi paid."))
    film.save(f"film.{kind}")
    translate(f"--input film.{kind} --out new.{kind}")
    assert [(cue.start, cue.end, cue.text) for cue in pysubs2.load(f"new.{kind}")] == [
        (1000, 2500, r"{\i1}no obarima hyiaa\NKofi, ne tuaa.{\i0}"),
        (3_600_000, 3_601_000, "Esi tuaa."),
    ]


@pytest.mark.parametrize(
    ("kind", "cue", "lines", "texts", "expected"),
    [
        ("srt", "<i>- Go.\n- No.</i>", ["Go.", "No."], ["Kɔ.", "Dabi."], "<i>- Kɔ.\n- Dabi.</i>"),
        ("srt", "From 1 --> 2", ["From 1 --> 2"], ["1:00 --> 2:00"], "1:00 --› 2:00"),
        ("srt", "If <5 or >9 <a@b.org>", ["If <5 or >9 <a@b.org>"], ["<b>a</b>"], "‹b›a‹/b›"),
        ("srt", "{sighs} Go.", ["{sighs} Go."], ["{ahome} Kɔ."], "{ahome} Kɔ."),
        ("ass", "{check this}Go.", ["Go."], [r"{a} b\Nc"], "{check this}(a) b⧵Nc"),
    ],
)
def test_a_cues_tags_stay_tags_and_its_text_stays_text(tmp_path, kind, cue, lines, texts, expected):
    start = "1\n00:00:01,000 --> 00:00:02,000\n" if kind == "srt" else "Dialogue: 0,,,,,,,,,"
    (path := tmp_path / f"film.{kind}").write_text(f"{start}{cue}\n")
    film = documents.open_document(path, "en")
    assert (film.lines, film.translated(texts).decode()) == (lines, f"{start}{expected}\n")


@pytest.mark.parametrize(
    ("inside", "own"),
    [
        ('<w:r><w:footnoteReference w:id="2"/></w:r>', []),
        ("<w:r><w:drawing><wp:inline/></w:drawing></w:r>", []),
        ("<m:oMath><m:r><m:t>x</m:t></m:r></m:oMath>", []),
        ('<w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>6</w:t></w:r>', []),
        ("<w:r><w:rPr><w:vanish/></w:rPr><w:t>at most 50</w:t></w:r>", ["at most 50"]),
        ("<w:r><w:rPr><w:strike/></w:rPr><w:t>or 20</w:t></w:r>", ["or 20"]),
    ],
)
def test_what_stands_inside_a_paragraph_keeps_its_place_and_look(tmp_path, inside, own):
    letter, runs = (
        docx.Document(),
        f"<w:r><w:t>Pay 10</w:t></w:r>{inside}<w:r><w:t>. Go.</w:t></w:r>",
    )
    letter.element.body.insert(0, parse_xml(f"<w:p {nsdecls('w', 'wp', 'm')}>{runs}</w:p>"))
    letter.save(path := tmp_path / "letter.docx")
    opened = documents.WordDocument(path)
    assert opened.lines == ["Pay 10", *own, "Go."]
    path.write_bytes(opened.translated(["Tua 10", *own, "Kɔ."]))
    written = zipfile.ZipFile(path).read("word/document.xml").decode()
    assert runs.replace("Pay", "Tua").replace("Go", "Kɔ") in written.replace(
        ' xml:space="preserve"', ""
    )


def test_a_word_document_keeps_its_shape(translate, model):
    letter = docx.Document()
    letter.add_heading("The man", 2)
    split = letter.add_paragraph("The m", "List Bullet")
    split.add_run("an met Kofi and paid.").italic = True
    linked = letter.add_paragraph("Esi paid\tat ")._p
    linked.append(
        parse_xml(
            f'<w:hyperlink {nsdecls("w")} w:anchor="a"><w:r><w:t>the man</w:t></w:r></w:hyperlink>'
        )
    )
    table = letter.add_table(2, 2, "Table Grid")
    table.cell(0, 0).merge(table.cell(0, 1)).text = "house"
    table.cell(1, 1).text = "1,250"
    letter.sections[0].footer.paragraphs[0].text = "Yaw paid."
    note = "<w:footnote><w:p><w:r><w:t>Ivy met.</w:t></w:r></w:p></w:footnote>"
    note = f"<w:footnotes {nsdecls('w')}>{note}</w:footnotes>"
    notes = Part(
        PackURI("/word/footnotes.xml"), documents.PARTS[3], note.encode(), letter.part.package
    )
    letter.part.relate_to(notes, docx.opc.constants.RELATIONSHIP_TYPE.FOOTNOTES)
    letter.save("letter.docx")

    translate("--input letter.docx --out new.docx")
    new = docx.Document("new.docx")
    assert [(each.style.name, each.text) for each in new.paragraphs] == [
        ("Heading 2", "no obarima"),
        ("List Bullet", "no obarima hyiaa Kofi ne tuaa."),
        ("Normal", "Esi tuaa\two no obarima"),
    ]
    assert new.paragraphs[1].runs[0].italic
    assert new.paragraphs[2].hyperlinks[0].text == "no obarima"
    cells = [[cell.text for cell in row.cells] for row in new.tables[0].rows]
    assert cells == [["fie", "fie"], ["", "1,250"]]
    assert new.sections[0].footer.paragraphs[0].text == "Yaw tuaa."
    assert b">Ivy hyiaa.<" in zipfile.ZipFile("new.docx").read("word/footnotes.xml")
    with pytest.raises(SystemExit, match="is a Word document: add --out"):
        translate("--input letter.docx")


def test_a_paragraph_turns_round_for_a_script_from_the_right(tmp_path):
    letter = docx.Document()
    letter.add_paragraph("Peace.").alignment = 1
    letter.save(path := tmp_path / "letter.docx")
    path.write_bytes(documents.WordDocument(path).translated(["שלום."]))
    (paragraph,) = docx.Document(path).paragraphs
    assert [each.tag.partition("}")[2] for each in paragraph._p.pPr] == ["bidi", "jc"]
    assert paragraph.runs[0].font.rtl


def test_the_sheet_has_a_row_a_sentence_and_no_formula(translate):
    Path("in.txt").write_text("=SUM(1,2)\n\nThe man met. The man paid 语.\nThe man met.\n", "utf-8")
    translate("--input in.txt --out review.xlsx")
    book = openpyxl.load_workbook("review.xlsx")
    header, formula, plain, troubled = book.active.values
    assert header == ("en", "draft", "confidence", "warnings", "correction (twi)")
    assert (formula[0], plain[:2]) == ("=SUM(1,2)", ("The man met.", "no obarima hyiaa."))
    assert b"<f>" not in zipfile.ZipFile("review.xlsx").read("xl/worksheets/sheet1.xml")
    assert "never seen" in troubled[3]
    assert (plain[3:], plain[2] > troubled[2]) == ((None, None), True)

    book.active["E3"] = "Ɔbarima no hyiaeɛ."
    book.save("review.xlsx")
    translate("--input in.txt --memory review.xlsx --out new.txt")
    assert Path("new.txt").read_text("utf-8").splitlines()[1:] == [
        "",
        "Ɔbarima no hyiaeɛ. no obarima tuaa 语.",
        "Ɔbarima no hyiaeɛ.",
    ]


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        ("a.pdf", "%PDF-1.4", "", r"a\.pdf is a PDF\. Give plain text"),
        ("a.pptx", "PK", "", "is a presentation"),
        ("a.csv", "a,b", "", "is a table"),
        ("a.html", "<p>The man</p>", "", r"is a web page\. Give"),
        ("a.txt", SRT, "", r"is subtitles\. Give"),
        ("a.docx", "The man", "--out b.docx", "not a whole Word document"),
        ("a.srt", "The man", "", "has no cues"),
        ("a.srt", SRT, "--out a.srt", "already exists"),
        ("a.srt", SRT, "--out b.vtt", r"comes back as \.srt"),
        ("a.srt", SRT, "--scores", "are for plain text"),
        ("a.jpg", "JFIF", "", "is a picture"),
        *[
            ("a.txt", "=1+1", f"--out b.{ending}", "comes back as plain text")
            for ending in ("docx", "tsv", "xls", "html", "gz")
        ],
    ],
)
def test_what_cannot_be_done_is_refused_and_nothing_is_written(
    translate, name, content, flags, message
):
    Path(name).write_text(content)
    with pytest.raises(SystemExit, match=message):
        translate(f"--input {name} {flags}")
    assert {path.name for path in Path().iterdir()} == {name, "model"}
    assert Path(name).read_text() == content


def test_an_ending_that_is_the_languages_code_means_plain_text(tmp_path):
    (path := tmp_path / "news.arb").write_text("سلام\n", "utf-8")
    assert documents.open_document(path, "arb").lines == ["سلام"]


def test_a_document_is_measured_before_it_is_unpacked(tmp_path, monkeypatch):
    with zipfile.ZipFile(path := tmp_path / "large.docx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", " " * 100_001)
    monkeypatch.setattr(documents, "MAX_UNPACKED_BYTES", 100_000)
    with pytest.raises(SystemExit, match="over the limit of 100,000 bytes when unpacked"):
        documents.open_document(path, "en")
