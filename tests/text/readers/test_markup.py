import gzip

import pytest

from fairseq_s2sdm import UserError
from tests.text.readers.reading import PAIRS, read


def tmx(*units, doctype='<!DOCTYPE tmx SYSTEM "tmx14.dtd">', encoding="UTF-8"):
    """A unit is a list of languages and their segments."""
    body = "".join(
        "<tu><prop type='x'>No text</prop>"
        + "".join(f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in unit)
        + "</tu>\n"
        for unit in units
    )
    head = f'<?xml version="1.0" encoding="{encoding}"?>\n{doctype}'
    return f'{head}<tmx version="1.4"><header srclang="en-US"/><body>{body}</body></tmx>'


def xliff_1(*files):
    body = "".join(
        f'<file source-language="en-GB" target-language="{code}"><body>{units}</body></file>'
        for code, units in files
    )
    return f'<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">{body}</xliff>'


UNITS = [[("EN-US", target), ("de-DE", source)] for source, target in PAIRS]


@pytest.mark.parametrize("name", ["a.tmx", "A.TMX.GZ", "a.xml"])
@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16", "ISO-8859-1"])
def test_a_translation_memory(tmp_path, name, encoding):
    content = tmx(*UNITS, encoding=encoding).encode(encoding)
    assert read(tmp_path, gzip.compress(content) if "GZ" in name else content, name) == PAIRS


def test_each_unit_gives_what_it_has_of_the_two_languages(tmp_path):
    content = tmx(
        [("en", "Thanks"), ("fr", "Merci")],
        [("de", "Ja"), ("fr", "Oui"), ("EN", "Yes"), ("de", "Doch")],
        [("en", "R&amp;D"), ("de", "<![CDATA[F&E]]>&#33;")],
    )
    assert read(tmp_path, content, "a.tmx") == [("Ja", "Yes"), ("Doch", "Yes"), ("F&E!", "R&D")]


@pytest.mark.parametrize(
    "marked",
    [
        '<bpt i="1">&lt;b&gt;</bpt>Gu<ept i="1">&lt;/b&gt;</ept>ten <hi>Tag</hi>',
        'Guten <ph>&lt;img alt="<sub>Sonne</sub>"&gt;</ph><it pos="begin">{\\i}</it>Tag',
        "Guten<ph>&lt;br/&gt;</ph>Tag",
        '<g id="1">Gu<x id="2"/>ten</g><x id="3" ctype="lb"/><mrk mtype="term">Tag</mrk>',
        '<pc id="1">Guten</pc><ph id="2" subType="xlf:lb"/><sc id="3"/>Tag<ec startRef="3"/>',
    ],
)
def test_inline_markup_is_dropped(tmp_path, marked):
    content = tmx([("de", marked), ("en", "Hello")])
    assert read(tmp_path, content, "a.tmx") == [("Guten Tag", "Hello")]


def test_xliff_1(tmp_path):
    german = """
        <group><trans-unit><source>Open</source><target>Öffnen</target><note>A verb</note>
            <alt-trans><source>Opened</source><target>Geöffnet</target></alt-trans>
        </trans-unit></group>
        <trans-unit><source>Close</source><alt-trans><target>Nah</target></alt-trans></trans-unit>
        <trans-unit><source>Save</source><target state="new">Save</target></trans-unit>
        <group translate="no">
            <trans-unit><source>Acme</source><target>Acme</target></trans-unit>
        </group>
        <trans-unit><source>Wait. Go.</source>
            <seg-source><mrk mtype="seg" mid="1">Wait.</mrk> <mrk mtype="seg" mid="2">Go.</mrk>
            </seg-source>
            <target><mrk mtype="seg" mid="2">Geh.</mrk> <mrk mtype="seg" mid="1">Warte.</mrk>
            </target>
        </trans-unit>"""
    french = "<trans-unit><source>Open</source><target>Ouvrir</target></trans-unit>"
    pairs = read(tmp_path, xliff_1(("fr", french), ("de", german)), "a.sdlxliff")
    assert pairs == [("Öffnen", "Open"), ("Warte.", "Wait."), ("Geh.", "Go.")]


def test_xliff_2(tmp_path):
    content = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.1"
        xmlns:mtc="urn:oasis:names:tc:xliff:matches:2.0" srcLang="en" trgLang="de"><file><unit>
        <mtc:matches><mtc:match><source>Stay.</source><target>Bleib.</target></mtc:match>
        </mtc:matches><originalData><data id="d">&lt;b&gt;</data></originalData>
        <segment><source>Wait.</source><target><pc id="1">Warte.</pc></target></segment>
        <ignorable><source>*</source><target>*</target></ignorable>
        <segment><source>Go.</source><target>Geh.</target></segment>
        <segment><source>Come.</source></segment></unit></file></xliff>"""
    assert read(tmp_path, content, "a.xlf") == [("Warte.", "Wait."), ("Geh.", "Go.")]


def xliff_2(*segments, data=""):
    """A segment is its attributes and its German."""
    units = "".join(
        f"<unit><originalData>{data}</originalData><segment {attributes}>"
        f"<source>Hello{'!' * n}</source><target>{german}</target></segment></unit>"
        for n, (attributes, german) in enumerate(segments)
    )
    return f'<xliff version="2.0" srcLang="en" trgLang="de"><file>{units}</file></xliff>'


def test_a_segment_is_initial_unless_it_says_otherwise(tmp_path):
    states = ["translated", "initial", "reviewed", "final"]
    content = xliff_2(*((f'state="{state}"', state) for state in states), ("", "silent"))
    assert [de for de, _ in read(tmp_path, content, "a.xlf")] == ["translated", "reviewed", "final"]


@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        ('Guten<ph id="1" equiv=" "/>Tag', "Guten Tag"),
        ('Guten<cp hex="000B"/>Tag<cp hex="0001"/>', "Guten Tag"),
        ('guten<ph id="1" dataRef="break"/>tag', "guten tag"),
        ('Gu<sc id="1" dataRef="bold"/>ten <sm id="m"/>Tag<em startRef="m"/>', "Guten Tag"),
        ('Hallo <ph id="1" equiv="Anna"/>!', "Hallo Anna!"),
        ("Salz <ph>&amp;amp;</ph> Brot", "Salz & Brot"),
        ("noch<ph>{0}</ph>mal", "noch mal"),
        ('Fl<bpt>&lt;span style="line-height:1"&gt;</bpt>uss<ept>&lt;/span&gt;</ept>', "Fluss"),
        ('Ja.<ph id="1"/>nein', "Ja. nein"),
        ('so gut<ph id="1"/>so', "so gut so"),
        ('你<ph id="1">{0}</ph>好', "你好"),
    ],
)
def test_a_placeholder_neither_glues_words_nor_cuts_them(tmp_path, marked, plain):
    data = '<data id="break">&lt;br/></data><data id="bold">&lt;b></data>'
    assert read(tmp_path, xliff_2(("", marked), data=data), "a.xlf") == [(plain, "Hello")]


def test_regions_are_one_language_unless_one_is_asked_for(tmp_path):
    tags = [("de", "en"), ("de-DE", "en-US"), ("DE_at", "en-GB"), ("de-AT", "EN")]
    content = tmx(*(zip(own, pair, strict=True) for own, pair in zip(tags, PAIRS, strict=True)))
    assert read(tmp_path, content, "a.tmx") == PAIRS
    assert read(tmp_path, content, "a.tmx", languages=("de-AT", "en")) == [PAIRS[0], *PAIRS[2:]]


def test_a_target_states_its_own_language(tmp_path):
    unit = '<trans-unit><source>Open</source><target xml:lang="fr">Ouvrir</target></trans-unit>'
    with pytest.raises(UserError, match="none for de"):
        read(tmp_path, xliff_1(("de", unit)), "a.xlf")


@pytest.mark.parametrize(
    "doctype",
    [
        '<!DOCTYPE tmx [<!ENTITY name "Anna">]>',
        '<!DOCTYPE tmx [<!ENTITY name SYSTEM "{folder}/name.txt">]>',
        '<!DOCTYPE tmx SYSTEM "{folder}/names.dtd">',
    ],
)
def test_entities_are_never_expanded(tmp_path, doctype):
    (tmp_path / "name.txt").write_text("Anna")
    (tmp_path / "names.dtd").write_text('<!ENTITY name "Anna">')
    unit = [("de", "Hallo &name;"), ("en", "Hello")]
    with pytest.raises(UserError, match="has the entity name"):
        read(tmp_path, tmx(unit, doctype=doctype.format(folder=tmp_path.as_uri())), "a.tmx")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (tmx(*UNITS)[:-20], "not well-formed XML.*line 5"),
        ("", "not well-formed XML"),
        ("<html><p>Hello</p></html>", "is a web page"),
        ("<notes><p>Hello</p></notes>", "no translation units"),
        (tmx(*UNITS, encoding="Shift_JIS"), "Save it as UTF-8"),
        (tmx([("de", "<hi>" * 200 + "</hi>" * 200)]), "nested deeper"),
        (tmx([("en", "Yes"), ("fr", "Oui")]), "none for de.* 1: 'en', 2: 'fr'"),
        (tmx([("en", "Yes"), ("de-AT", "Jo"), ("de-DE", "Ja")]), "2 columns for de"),
    ],
    ids=lambda value: value[-20:],
)
def test_refusals(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content, "a.tmx")


def test_paragraphs_of_xliff_2_are_not_glued(tmp_path):
    german = '<pc dataRefStart="h">Titel</pc><pc dataRefStart="b">Te</pc>xt'
    data = '<data id="h">&lt;h1&gt;</data><data id="b">&lt;b&gt;</data>'
    assert read(tmp_path, xliff_2(("", german), data=data), "a.xlf") == [("Titel Text", "Hello")]


def test_the_region_that_is_asked_for_has_no_rival_in_another(tmp_path):
    units = [[("de", s), ("en-US", t), ("en-GB", f"{t} Quite.")] for s, t in PAIRS]
    assert read(tmp_path, tmx(*units), "a.tmx", languages=("de", "en-US")) == PAIRS


def test_rtf_characters_stay_within_their_words(tmp_path):
    content = tmx([("de", r"Gibt<ph>\rquote </ph>s Was<ph>\-</ph>ser"), ("en", "Hello")])
    assert read(tmp_path, content, "a.tmx") == [("Gibt’s Wasser", "Hello")]
