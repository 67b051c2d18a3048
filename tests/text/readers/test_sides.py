"""Files in the form that IWSLT distributes, with text of our own."""

import pytest

from tests.text.preparing import PAIRS, prepare, raw_pairs, write_sides

TALK = [
    ("<url>http://example.org/de</url>", "<url>http://example.org/en</url>"),
    ("<keywords>Katzen</keywords>", "<keywords>cats</keywords>"),
    ("<talkid>7</talkid>", "<talkid>7</talkid>"),
    ("<title>Über Katzen</title>", "<title>On cats</title>"),
    ("<description> Ein Vortrag. </description>", "<description>A talk.</description>"),
    ("3 < 4 & 5", "<laughs> 3 < 4"),
]


def write_xml(prefix, talks):
    """talks: for each id, its pairs."""
    for column, language in enumerate(("de", "en")):
        documents = "".join(
            f'<doc docid="{talk}">\r\n<title>Not a segment</title>\r\n'
            + "".join(f'<seg id="{n}"> {pair[column]} </seg>\r\n' for n, pair in enumerate(pairs))
            + "</doc>"
            for talk, pairs in talks.items()
        )
        text = f'<?xml version="1.0" encoding="UTF-8"?>\n<mteval><set>{documents}</set></mteval>'
        prefix.with_name(f"{prefix.name}.{language}.xml").write_text(text, "utf-8-sig")
    return prefix


@pytest.fixture
def tagged(tmp_path):
    return write_sides(tmp_path / "train.tags.de-en", TALK + PAIRS[:30] + TALK[:3] + PAIRS[30:])


def test_tags_are_dropped_and_several_xml_files_make_one_split(tmp_path, tagged):
    first = write_xml(tmp_path / "dev2010", {1: [("F&amp;E", "R&amp;D")], 2: [("Ja\nso", "Yes")]})
    second = write_xml(tmp_path / "tst2010", {3: [("Nein", "No")]})
    data = prepare(tagged, tmp_path / "data", "--valid", second, "--test", first, second)
    kept = [("Über Katzen", "On cats"), ("Ein Vortrag.", "A talk."), TALK[-1], *PAIRS]
    assert raw_pairs(data, "train") == kept
    assert raw_pairs(data, "test") == [("F&E", "R&D"), ("Ja so", "Yes"), ("Nein", "No")]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('docid="1"', 'docid="9"', "segment 0 of talk 1 where .*en.xml has segment 0 of talk 9"),
        ('<seg id="1"> No </seg>', "", "has 2 segments and .*en.xml has 1"),
        ("Yes", "R&D", r"en.xml is not well-formed XML.*line 4"),
    ],
)
def test_xml_that_is_broken_or_out_of_step_is_refused(tmp_path, tagged, old, new, message):
    prefix = write_xml(tmp_path / "dev", {1: [("Ja", "Yes"), ("Nein", "No")]})
    (file := tmp_path / "dev.en.xml").write_bytes(
        file.read_bytes().replace(*map(str.encode, (old, new)))
    )
    with pytest.raises(SystemExit, match=message):
        prepare(tagged, tmp_path / "data", "--valid", prefix)


def test_tagged_files_out_of_step_are_refused(tmp_path):
    prefix = write_sides(tmp_path / "train", [*TALK, ("Ein Satz.", "<talkid>8</talkid>")])
    with pytest.raises(SystemExit, match="line 7, is a talk's tag on one side"):
        prepare(prefix, tmp_path / "data")
