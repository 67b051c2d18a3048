"""A file's text is taken out as lines, and their translations are put back in the same places."""

import html
import re
import textwrap
import unicodedata
import zipfile
from collections.abc import Iterator, Sequence
from copy import deepcopy
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any

from fairseq_s2sdm.colleagues import extra
from fairseq_s2sdm.files import file_chunks, read_text
from fairseq_s2sdm.text.literals import LETTER
from fairseq_s2sdm.text.readers.formats import format_of
from fairseq_s2sdm.text.text import normalize, read_lines
from s2sdm.errors import UserError

MAX_UNPACKED_BYTES = 100_000_000
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
TAKEN = "Give plain text, .docx, .srt, .vtt or .ass."
OTHER_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods"], "a table"),
    **dict.fromkeys([".pptx", ".ppt", ".odp"], "a presentation"),
    **dict.fromkeys([".doc", ".docm", ".odt", ".rtf"], "a document other than .docx"),
    **dict.fromkeys([".png", ".jpg", ".jpeg", ".mp3", ".mp4", ".wav"], "a picture or a recording"),
    **dict.fromkeys([".html", ".htm"], "a web page"),
    ".pdf": "a PDF",
}


class PlainText:
    def __init__(self, path: Path) -> None:
        self.lines = read_lines(path)

    def translated(self, texts: Sequence[str]) -> bytes:
        return "".join(f"{text}\n" for text in texts).encode()


# Subtitles

TIMING = r"[^\n]*:[ \d.,]*\d[ \t]*-->[ \t]*\d[^\n]*\n"
NEXT_CUE = rf"(?:[ \t]*\d+[ \t]*\n)?{TIMING}"
# The text of each cue. Nothing else is touched: a library would drop a cue's position and name.
CUES = {
    ".srt": rf"^{TIMING}((?:(?!{NEXT_CUE}).*\n)*)",
    ".vtt": rf"^{TIMING}((?:(?!{TIMING}).+\n)*)",
    **dict.fromkeys([".ass", ".ssa"], r"^Dialogue:(?:[^,\n]*,){9}(?!.*\\p[1-9])(.*)"),
}
TAG = r"</?[A-Za-z][^<>@\n]*>|<\d+:[\d:.]+>|\{\\[^{}\n]*\}"
ASS_TAG = r"\{[^{}\n]*\}"  # or a comment
# Only WebVTT has escapes. Elsewhere, signs that look alike keep a text from being a tag or a time.
HARMLESS = str.maketrans("<>{}\\", "‹›()⧵")


class Subtitles:
    """A cue's lines are one text, unless a dash or a voice starts another speaker's."""

    def __init__(self, path: Path) -> None:
        self.kind, self.text = path.suffix.lower(), read_text(path)
        start = next(file_chunks(path), b"")
        self.encoding = "utf-8-sig" if start.startswith(b"\xef\xbb\xbf") else "utf-8"
        self.newline = "\r\n" if b"\r\n" in start else "\n"
        is_ass = self.kind in (".ass", ".ssa")
        self.line_break, self.tag = (r"\N", ASS_TAG) if is_ass else ("\n", TAG)
        if not (cues := list(re.finditer(CUES[self.kind], self.text, re.M))):
            raise UserError(f"{path} has no cues in the form of {self.kind}")
        spans = [span for cue in cues for span in self._speeches(*cue.span(1))]
        self.spans = [span for span in spans if LETTER.search(self._words(*span))]
        self.lines = [self._words(*span) for span in self.spans]

    def translated(self, texts: Sequence[str]) -> bytes:
        pieces, done = [], 0
        for (start, stop), text in zip(self.spans, texts, strict=True):
            old = self.text[start:stop]
            text = html.escape(text, quote=False) if self.kind == ".vtt" else text
            text = re.sub(rf"{self.tag}|-->|\\[Nnh]", lambda m: m[0].translate(HARMLESS), text)
            rows = _wrapped(text, 1 + old.count(self.line_break))
            pieces += [self.text[done:start], self.line_break.join(rows) or old]
            done = stop
        text = "".join([*pieces, self.text[done:]])
        return text.replace("\n", self.newline).encode(self.encoding)

    def _speeches(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        breaks = re.compile(re.escape(self.line_break)).finditer(self.text, start, stop)
        new_speaker = re.compile(rf"(?:{self.tag}|[ \t])*(?:[-–—]|<v[ .])")
        for each in breaks:
            if new_speaker.match(self.text, each.end(), stop):
                yield self._inside_marks(start, each.start())
                start = each.end()
        yield self._inside_marks(start, stop)

    def _inside_marks(self, start: int, stop: int) -> tuple[int, int]:
        """Tags around the whole text stay. Those of single words go, at both their ends."""
        text = self.text[start:stop]
        first = next(re.finditer(rf"(?:{self.tag}|[-–—♪\s])*", text)).end()
        closings = re.compile(rf"(?:{self.tag}|[♪\s])+").finditer(text, first)
        last = next((each.start() for each in closings if each.end() == len(text)), None)
        inner, tail = text[first:last], text[last or len(text) :]
        for name in re.findall(r"<(\w+)", text[:first]):
            if f"</{name}>" in inner and f"</{name}>" not in tail:
                first = min(first, text.index(f"<{name}"))
        for name in re.findall(r"</(\w+)>", tail):
            if f"<{name}" in inner and f"<{name}" not in text[:first]:
                last = max(last or 0, text.rindex(f"</{name}>") + len(name) + 3)
        return start + first, start + (len(text) if last is None else last)

    def _words(self, start: int, stop: int) -> str:
        text = re.sub(self.tag, "", self.text[start:stop])
        text = text if self.line_break == "\n" else re.sub(r"\\[Nnh]", " ", text)
        return normalize(html.unescape(text) if self.kind == ".vtt" else text)


def _wrapped(text: str, rows: int) -> list[str]:
    """In at most so many rows, as even as the words allow."""
    wrappings = (
        textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
        for width in count(len(text) // rows + 1, len(text) // 100 + 1)
    )
    return next(each for each in wrappings if len(each) <= rows)


# Word

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
PART_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.{}+xml"
PARTS = [*map(PART_TYPE.format, ["document.main", "header", "footer", "footnotes", "endnotes"])]
HOLDERS = [W + name for name in ("p", "hyperlink", "fldSimple", "sdtContent", "moveFrom")]
MARKS = ("tab", "ptab", "br", "cr", "fldChar", "footnoteReference", "endnoteReference", "sym")
STOPS = ["{*}inline", "{*}oMath", W + "object", *(W + name for name in MARKS)]
ON = "[not(@w:val='0' or @w:val='false')]"
IS_WITHDRAWN = f"boolean(w:rPr/*[self::w:vanish or self::w:strike or self::w:dstrike]{ON})"
IS_RAISED = "boolean(w:rPr/w:vertAlign[@w:val='superscript'])"
# What follows a link or a note's mark may start with the end of the sentence before.
EDGES = re.compile(r"(\s*(?:[.,;:!?)]+\s+)?)(.*\S)(\s*)", re.S)
# The paragraph's settings that the schema has after its direction.
AFTER_BIDI = (
    "adjustRightInd snapToGrid spacing ind contextualSpacing mirrorIndents suppressOverlap jc "
    "textDirection textAlignment textboxTightWrap outlineLvl divId cnfStyle rPr sectPr pPrChange"
)


class WordDocument:
    """A paragraph is one text, but is cut at whatever must keep its place in it."""

    def __init__(self, path: Path) -> None:
        docx, content = extra("docx"), BytesIO(b"".join(file_chunks(path)))
        for kind in PARTS:  # the library leaves notes unparsed
            docx.opc.part.PartFactory.part_type_for.setdefault(kind, docx.opc.part.XmlPart)
        try:
            with zipfile.ZipFile(content) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                    limit = f"{MAX_UNPACKED_BYTES:,} bytes"
                    raise UserError(f"{path} is over the limit of {limit} when unpacked")
            self.document = docx.Document(content)
        except UserError:
            raise
        except Exception:  # a cut, locked or foreign file fails anywhere in zipfile or lxml
            raise UserError(f"{path} is not a whole Word document, or has a password") from None
        parts = [p for p in self.document.part.package.iter_parts() if p.content_type in PARTS]
        stretches = (own for part in parts for own in _stretches(part.element))
        self.stretches = [own for own in stretches if LETTER.search(_text_of(own))]
        self.lines = [normalize(EDGES.sub(r"\2", _text_of(own))) for own in self.stretches]

    def translated(self, texts: Sequence[str]) -> bytes:
        """Each text takes the look of most of its source's characters."""
        for nodes, text in zip(self.stretches, texts, strict=True):
            old, run = _text_of(nodes), nodes[0].getparent()
            look = deepcopy(max(nodes, key=lambda node: len(node.text or "")).getparent().rPr)
            run._remove_rPr()
            if look is not None:
                run.insert(0, look)
            for node in nodes:
                node.text = ""
            _, before, _, after, _ = EDGES.split(old)
            nodes[0].text = before + text + after
            nodes[0].set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
            if (is_rtl := _is_right_to_left(text)) != _is_right_to_left(old):
                _set_direction(run, is_rtl=is_rtl)
        self.document.save(content := BytesIO())
        return content.getvalue()


def _stretches(root: Any) -> list[list[Any]]:
    """Lists of text nodes. A text box has paragraphs of its own, in the midst of another's."""
    stretches: list[list[Any]] = []
    last: dict[Any, tuple[Any, list[Any]]] = {}  # each paragraph's open stretch, after its holder
    for node in root.iter(W + "t", W + "noBreakHyphen", *STOPS):
        paragraph = next(node.iterancestors(W + "p"), None)
        is_text, run = node.tag in (W + "t", W + "noBreakHyphen"), node.getparent()
        if not is_text or paragraph is None or run.tag != W + "r":
            last.pop(paragraph, None)
            continue
        if node.tag != W + "t":
            run.replace(node, node := node.makeelement(W + "t"))
            node.text = "-"
        # A raised number is a power or a verse, and hidden or struck text must stay so.
        is_apart = run.xpath(IS_RAISED) and not LETTER.search(node.text or "")
        holder = next(node.iterancestors(*HOLDERS)), is_apart, run.xpath(IS_WITHDRAWN)
        if paragraph not in last or last[paragraph][0] != holder:
            last[paragraph] = holder, []
            stretches.append(last[paragraph][1])
        last[paragraph][1].append(node)
    return stretches


def _text_of(nodes: Sequence[Any]) -> str:
    return "".join(node.text or "" for node in nodes)


def _is_right_to_left(text: str) -> bool:
    kinds = list(map(unicodedata.bidirectional, text))
    return kinds.count("R") + kinds.count("AL") > kinds.count("L")


def _set_direction(run: Any, *, is_rtl: bool) -> None:
    extra("docx.text.font").Font(run).rtl = is_rtl
    settings = next(run.iterancestors(W + "p")).get_or_add_pPr()
    settings.remove_all("w:bidi")
    bidi = settings.makeelement(W + "bidi", {W + "val": str(int(is_rtl))})
    settings.insert_element_before(bidi, *(f"w:{name}" for name in AFTER_BIDI.split()))


Document = PlainText | Subtitles | WordDocument
NOT_PLAIN = {".docx", ".gz", *CUES, *OTHER_FORMATS}


def open_document(path: Path, language: str) -> Document:
    """`language` is the source's code, which may be a text's ending and spell a format's."""
    if (ending := path.suffix.lower()) == ".docx":
        return WordDocument(path)
    if (by_ending := ending != f".{language}") and ending in CUES:
        return Subtitles(path)
    try:  # a look at a pipe would use it up
        kind = path.is_file() and (
            OTHER_FORMATS.get(ending) or format_of(path, by_ending=by_ending)
        )
    except UserError as problem:
        cause, is_format, _ = str(problem).partition(", which is not read")
        raise UserError(f"{cause}. {TAKEN}" if is_format else cause) from None
    if kind:
        raise UserError(f"{path} is {kind}. {TAKEN}")
    return PlainText(path)
