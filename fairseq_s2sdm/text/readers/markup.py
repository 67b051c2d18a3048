"""Text in XML: translation memories (TMX), translators' files (XLIFF) and IWSLT's talks."""

import codecs
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import chain, zip_longest
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.files import file_chunks
from fairseq_s2sdm.text.readers.tables import Table, keyed_table
from fairseq_s2sdm.text.text import normalize

MAX_DEPTH = 100
NATIVE_CODES = {"bpt", "ept", "it", "ph", "ut"}  # these hold the original file's markup
# How tools mark a placeholder that stands between words, in its attributes or its native code.
BREAK = re.compile(r"\b(lb|br|tab|line|linebreak|nbsp)\b|\\[nt]|^\s+$", re.I)
UNTRANSLATED = {"new", "needs-translation"}  # such a target is a copy of its source


def xml_table(path: Path) -> Table:
    """A column for each language, and a row for each translated segment."""
    records = (
        (line, record)
        for line, unit, outer in _elements(path, {"tu", "trans-unit", "unit"})
        for record in (_tmx_records(unit) if unit.tag == "tu" else _xliff_records(unit, outer))
    )
    table = keyed_table(path, records)
    if not table.keys:
        raise UserError(f"{path} holds no translation units of TMX or XLIFF")
    return table


def talk_segments(path: Path) -> list[tuple[str, str, int]]:
    """Each segment's place among IWSLT's talks, its text and its line."""
    return [
        (f"segment {seg.get('id')} of talk {outer.get('docid')}", normalize(_text(seg)), line)
        for line, seg, outer in _elements(path, {"seg"})
    ]


def _tmx_records(unit: Element) -> Iterator[dict[str, str]]:
    """A unit may hold a language twice, and then gives a record for each wording."""
    wordings = defaultdict(list)
    for variant in unit.findall("tuv"):
        language = variant.get("xml:lang") or variant.get("lang") or ""
        wordings[_as_key(language)].append(_text(variant.find("seg")))
    for row in zip_longest(*wordings.values()):
        yield {key: text or wordings[key][0] for key, text in zip(wordings, row, strict=True)}


def _xliff_records(unit: Element, outer: dict[str, str]) -> Iterator[dict[str, str]]:
    if unit.get("translate", outer.get("translate")) == "no":
        return
    source_key = _as_key(outer.get("source-language") or outer.get("srcLang") or "source")
    target_key = _as_key(outer.get("target-language") or outer.get("trgLang") or "target")
    if source_key == target_key:
        source_key, target_key = "source", "target"
    # Only direct children count: those further in are a translation memory's suggestions.
    for segment in unit.findall("segment") if unit.tag == "unit" else [unit]:
        target = segment.find("target")
        if target is None or target.get("state") in UNTRANSLATED:
            yield {source_key: _text(segment.find("source")), target_key: ""}
            continue
        # XLIFF 1.2 marks the sentences of a paragraph.
        ours, theirs = _sentences(segment.find("seg-source")), _sentences(target)
        if not (ours and theirs):
            yield {source_key: _text(segment.find("source")), target_key: _text(target)}
            continue
        for mid, source in ours.items():
            yield {source_key: _text(source), target_key: _text(theirs.get(mid))}


def _sentences(element: Element | None) -> dict[str | None, Element]:
    marks = [] if element is None else element.iter("mrk")
    return {mark.get("mid"): mark for mark in marks if mark.get("mtype") == "seg"}


def _as_key(language: str) -> str:
    return language.strip().lower().replace("_", "-")


def _text(element: Element | None) -> str:
    """Without its inline markup."""
    if element is None or element.get("mtype") == "x-sdl-deleted":
        return ""
    if element.tag in NATIVE_CODES or not (element.text or len(element)):
        signs = [element.tag, element.text or "", *element.attrib.values()]
        return " " if any(map(BREAK.search, signs)) else ""
    return (element.text or "") + "".join(_text(child) + (child.tail or "") for child in element)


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
