"""Text in XML: translation memories (TMX), XLIFF, dictionaries (LIFT) and IWSLT's talks."""

import codecs
import html
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, zip_longest
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import regex

from fairseq_s2sdm.files import file_chunks
from fairseq_s2sdm.text.languages import language_coded
from fairseq_s2sdm.text.readers.lexicons import lift_senses
from fairseq_s2sdm.text.readers.tables import Table, keyed_table
from fairseq_s2sdm.text.text import normalize
from s2sdm.errors import UserError

MAX_DEPTH = 100
# These stand for the original file's markup: around text, or in the place of something.
EDGES, PLACEHOLDERS = {"bpt", "ept", "it", "bx", "ex", "sc", "ec"}, {"ph", "x", "ut"}
KINDS = ("type", "ctype", "subType")
BREAK = re.compile(
    r"</?(br|p|div|li|t[dhr]|h[1-6r]|tab)\b|\\(n|t|tab|line|par)\b|^(\w+\W)?([lp]b|tab)$|^\s+$",
    re.I,
)
STYLE = re.compile(r"</?(b|i|u|em|strong|span|sub|sup|font|cf)\b|^\{\\|^\}$", re.I)
CHARACTER = re.compile(r'&#?\w+;|[^\w{}<>]|<mq:ch val="(.)"\s*/>', re.S)
RTF = {r"\rquote": "’", r"\lquote": "‘", r"\-": "\xad", r"\_": "-", r"\endash": "–"}
# Where a placeholder stood: for a variable or a picture, or with no word of what it is.
GAP, BARE = "\ufffc", "\ufffb"
WORD = regex.compile(r"[\w\ufffb]+")
GAPS = regex.compile(r"(\w*)([.,:;!?]?)([\ufffb\ufffc]+)(?=([^\W\p{Han}\p{Hira}\p{Kana}]*))")
# Such a target is a copy of its source, or a machine's proposal.
UNTRANSLATED = {"new", "needs-translation", "needs-l10n", "initial"}
PROPOSED = {"mt-suggestion", "leveraged-mt", "tm-suggestion", "fuzzy-match"}
ACCEPTED = {"translated", "reviewed", "signed-off", "final"}

Texts = Sequence[tuple[str, str]]  # each with its language's tag


def xml_table(path: Path, languages: Sequence[str]) -> Table:
    """A column for each language, and a row for each segment. `languages` gather their regions."""
    units: list[tuple[int, Texts, bool]] = []
    for line, unit, outer in _elements(path, {"tu", "trans-unit", "unit", "entry"}):
        if unit.tag == "entry":
            units += [(line, [(tag, _text(t)) for tag, t in s], True) for s in lift_senses(unit)]
        elif unit.tag == "tu":
            variants = unit.findall("tuv")
            tags = [each.get("xml:lang") or each.get("lang") or "" for each in variants]
            texts = [_text(each.find("seg")) for each in variants]
            units.append((line, list(zip(tags, texts, strict=True)), True))
        elif unit.get("translate", outer.get("translate")) != "no":
            units += [(line, *segment) for segment in _xliff_segments(unit, outer)]
    # A segment of XLIFF 2 is `initial` unless it says otherwise, but some tools never say.
    has_states = any(is_done for _, _, is_done in units)
    words = cache(lambda: {w for _, own, _ in units for _, t in own for w in WORD.findall(t)})
    records = (
        (line, {key: _without_gaps(text, words) for key, text in record.items()})
        for line, texts, is_done in units
        for record in _records(texts[:1] if has_states and not is_done else texts, languages, path)
    )
    table = keyed_table(path, records)
    if not table.keys:
        raise UserError(f"{path} is XML with no translation units of TMX or XLIFF, and no LIFT")
    return table


def talk_segments(path: Path) -> list[tuple[str, str, int]]:
    """Each segment's place among IWSLT's talks, its text and its line."""
    return [
        (f"segment {seg.get('id')} of talk {outer.get('docid')}", normalize(_text(seg)), line)
        for line, seg, outer in _elements(path, {"seg"})
    ]


def _records(texts: Texts, languages: Sequence[str], path: Path) -> Iterator[dict[str, str]]:
    """A unit may hold a language twice, and then gives a record for each wording."""
    wordings = defaultdict(list)
    for tag, text in texts:
        wordings[tag.strip().lower().replace("_", "-")].append(text)
    keys = _keys(tuple(wordings), tuple(languages), path)
    for row in zip_longest(*wordings.values()):
        cells = zip(keys, row, wordings.values(), strict=True)
        yield {key: text or own[0] for key, text, own in cells}


@cache
def _keys(tags: tuple[str, ...], languages: tuple[str, ...], path: Path) -> list[str]:
    """`de` for de-AT and de-DE alike, unless a region was asked for, or the script is another."""
    keys = list(tags)
    for code in languages:
        own = [tag for tag in tags if [c for c in languages if _is_variety(tag, c)] == [code]]
        own = [tag for tag in own if language_coded(tag) == language_coded(code)] or own
        if len(own) > 1:
            raise UserError(f"{path} has {len(own)} columns for {code}. Give one of {own} as code.")
        keys = [code if tag in own else key for tag, key in zip(tags, keys, strict=True)]
    return keys


def _is_variety(tag: str, code: str) -> bool:
    found, wanted = language_coded(tag), language_coded(code)
    if not (found and wanted) or len({found.territory, wanted.territory} - {None}) > 1:
        return False
    return (found.language, found.maximize().script) == (wanted.language, wanted.maximize().script)


def _xliff_segments(unit: Element, outer: Mapping[str, str]) -> Iterator[tuple[Texts, bool]]:
    """Each one's two texts, and whether it is marked as translated, where its version marks it."""
    natives = {data.get("id"): _text(data) or " " for data in unit.iterfind("originalData/data")}
    # Only direct children count: those further in are a translation memory's suggestions.
    for segment in unit.findall("segment") if unit.tag == "unit" else [unit]:
        source, target = segment.find("source"), segment.find("target")
        stated = {} if target is None else {**segment.attrib, **target.attrib}
        tags = [
            outer.get("source-language") or outer.get("srcLang") or "source",
            stated.get("xml:lang") or outer.get("target-language") or outer.get("trgLang") or "",
        ]
        tags = ["source", "target"] if tags[0] == tags[1] else [tags[0], tags[1] or "target"]
        is_accepted = stated.get("state") in ACCEPTED
        is_proposed = stated.get("state-qualifier") in PROPOSED and not is_accepted
        if is_proposed or stated.get("state") in UNTRANSLATED:
            target = None
        # XLIFF 1.2 marks the sentences of a paragraph.
        ours, theirs = _sentences(segment.find("seg-source")), _sentences(target)
        marked = zip(ours.values(), map(theirs.get, ours), strict=True)
        for pair in marked if ours and theirs else [(source, target)]:
            texts = [(tag, _text(side, natives)) for tag, side in zip(tags, pair, strict=True)]
            yield texts, is_accepted or segment is unit


def _sentences(element: Element | None) -> dict[str | None, Element | None]:
    marks = [] if element is None else element.iter("mrk")
    return {mark.get("mid"): mark for mark in marks if mark.get("mtype") == "seg"}


def _text(element: Element | None, natives: Mapping[str | None, str] | None = None) -> str:
    """Without its inline markup. `natives` has the codes that XLIFF 2 keeps apart."""
    return "" if element is None else "".join(_pieces(element, natives or {}))


def _without_gaps(text: str, words: Callable[[], set[str]]) -> str:
    """A bare placeholder may stand inside a word. The file's other `words` tell."""

    def closed(found: regex.Match[str]) -> str:
        left, mark, gaps, right = found.groups()
        is_break = mark or GAP in gaps or (left[-1:].islower() and right[:1].isupper())
        is_break = is_break or (left + right not in words() and words() & {left, right})
        return left + mark + " " * bool(is_break and left + mark and right)

    return GAPS.sub(closed, text) if GAP in text or BARE in text else text


def _pieces(element: Element, natives: Mapping[str | None, str]) -> Iterable[str]:
    get = element.get
    if element.tag == "cp":  # a character that XML forbids, which is never a letter
        return [" " if re.fullmatch("0*([9A-D]|1[C-F])", get("hex", ""), re.I) else ""]
    if element.tag in EDGES | PLACEHOLDERS:
        plain = get("equiv") or get("equiv-text") or RTF.get((element.text or "").strip(), "")
        native = plain or element.text or natives.get(get("dataRef"), "")
        if any(BREAK.search(sign or "") for sign in (native, *map(get, KINDS))):
            return [" "]
        if plain and "<" not in plain:
            return [plain]
        if element.tag in EDGES or STYLE.match(native):
            return []
        character = CHARACTER.fullmatch(native)
        return [html.unescape(character[1] or native) if character else GAP if native else BARE]
    if get("mtype") == "x-sdl-deleted":
        return []
    inner = ([*_pieces(child, natives), child.tail or ""] for child in element)
    edge = " " * bool(BREAK.search(natives.get(get("dataRefStart", ""), "")))  # of a paragraph
    return [edge, element.text or "", *chain.from_iterable(inner), edge]


def _elements(path: Path, tags: Collection[str]) -> Iterator[tuple[int, Element, dict[str, str]]]:
    """Each element with one of the tags, its line, and the attributes of those around it.

    Tags lose their prefixes. No entity is expanded but XML's own five, and nothing is fetched.
    """
    parser, builder = expat.ParserCreate(), TreeBuilder()
    parser.buffer_text = parser.specified_attributes = True
    opened: list[tuple[int, Element]] = []
    found = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(opened) == MAX_DEPTH:
            raise UserError(f"{path} is nested deeper than the limit of {MAX_DEPTH}")
        opened.append((parser.CurrentLineNumber, builder.start(tag.split(":")[-1], attributes)))

    def end(tag: str) -> None:
        line, element = opened.pop()
        builder.end(element.tag)
        if element.tag in tags:
            found.append((line, element, {k: v for _, e in opened for k, v in e.items()}))
            if opened:  # the tree would otherwise grow to many times the file's size
                del opened[-1][1][:]

    def refuse_entity(name: str, *_: object) -> None:
        raise UserError(
            f"{path}, line {parser.CurrentLineNumber}, has the entity {name}, and entities are "
            "never expanded. Export the file with the characters themselves."
        )

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    chunks = file_chunks(path)
    first = next(chunks, b"").removeprefix(codecs.BOM_UTF8).lstrip()
    try:
        for chunk in chain([first], chunks, [b""]):
            parser.Parse(chunk, not chunk)
            yield from found
            found.clear()
    except UserError:
        raise
    except expat.ExpatError as error:
        raise UserError(f"{path} is not well-formed XML: {error}") from None
    except (ValueError, LookupError):
        raise UserError(f"{path} has an encoding that is not read. Save it as UTF-8.") from None
