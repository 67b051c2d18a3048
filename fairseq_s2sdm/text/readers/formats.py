"""A file's format, by its ending or its first bytes. One that is not read is refused by name."""

import re
from itertools import pairwise
from pathlib import Path

from fairseq_s2sdm.files import file_chunks, file_lines
from fairseq_s2sdm.text.text import normalize
from s2sdm.errors import UserError

IN_XML = "(?=<)(?s:.*?)<"
TIMES = r"([\d:.,]{7,} *--> |[\d:]{7,}\.\d+,[\d:]{7,}\.\d+\s*$)"
KEYED = r'(?a:([#/].*\n\s*)*(("[^"\n]+"|[a-z]+[._][\w.]+) ?=[^\t\n]+\n\s*){3})'  # menu.open=Open
STRINGS = rf"{IN_XML}(TS|resources)[ >]|{KEYED}|(?a:(---\s+)?[\w-]+:\s+^( +[\w-]+:.*\n){{2}})"
# Each format's endings, and how it starts. The first that fits counts.
READ = {
    "XLSX": (".xlsx .xlsm", ""),
    "JSON": (".json .jsonl .ndjson", r'[\s\[]*\{\s*"[^"]*"\s*:|\[\s*"[^"]*",\s*"'),
    "SFM": (".sfm .mdf", r"(\\_.*\n\s*)*\\lx\s"),
    "XML": (".tmx .xlf xliff .lift .xml", r"<(\?xml|tmx|xliff|lift)\s"),  # as in .sdlxliff
}
NOT_READ = {
    "USFM scripture": (".usfm", r"\\id \w{3}\b|(?s:.*?)^\\v \d"),
    "scripture in XML": (".usx .osis", f"{IN_XML}(usx|usfx|osis|XMLBIBLE)[ >]"),
    "subtitles": (".srt .vtt .ass .sbv .ttml .lrc", rf"WEBVTT|\[Script Info]|(\d+\s+)?{TIMES}"),
    "a gettext catalogue": (".po .pot .mo", r'(#.*\n\s*)*msg(id|ctxt) "'),
    "CoNLL annotation": (".conll .conllu", r"(#.*\n)+1(-\d)?(\t[^\t\n]+){9}"),
    "a web page": (".html .htm", r"(?i:<(!doctype html|html)\b)"),
    "SGML": (".sgm", r"<(src|ref|tst)set\b|(<(?!mteval)\w[^<>]*>\s*)?<s(eg)? id="),
    "a PDF or a word processor's document": (".pdf .doc .docx .odt .rtf .epub", r"%PDF-|\{\\rtf"),
    "a spreadsheet other than XLSX": (".xls .xlsb .ods .numbers", r"\xd0\xcf\x11\xe0"),
    "Parquet, Arrow or SQLite": (".parquet .arrow .sqlite", r"PAR1\x15|ARROW1|SQLite format"),
    "an archive": (".zip .tgz .bz2 .xz .7z .rar", r"PK\x03\x04|\x1f\x8b|BZh\d1|.{257}ustar *\0"),
    "a program's strings": (".yaml .yml .strings .properties .arb .ftl .resx .ini .toml", STRINGS),
    "LaTeX": (".tex", r"(%.*\n\s*)*\\documentclass\b"),
    "a TBX term base": (".tbx", f"{IN_XML}(martif|tbx)[ >]"),
    "a linguist's annotation": (".eaf .flextext .textgrid", ""),
    "text with backslash markers": ("", r"(?!(?s:.*)^\\lx\s)(\\_?[a-z]+ [^\t\n]*\n\s*){3}"),
}
# 17, GEN 1:1, or Genesis 1:1 before a tab
LABEL = re.compile(r"^(\d+\t|[A-Z\d]{3} \d+:\d+(-\d+)?(\s|$)|[\w .]{1,25}:\d+(-\d+)?\t)")
# 1 John 1:1 or Gen|1|1|, which only counting up tells from a time of day
VERSE = re.compile(r"^((\d\.? ?)?[^\d\t]{1,25})?\d+[:.|\t](?P<verse>\d+)(-\d+)?([\s|]|$)")


def format_of(path: Path, *, by_ending: bool = True) -> str | None:
    """One of READ, or None for plain text. Beside a prefix, an ending is a language's code."""
    name = path.name.lower().removesuffix(".gz") if by_ending else ""
    start = next(file_chunks(path), b"").removeprefix(b"\xef\xbb\xbf").lstrip().decode("latin-1")
    for kind, (endings, signature) in {"XLSX": READ["XLSX"], **NOT_READ, **READ}.items():
        if name.endswith(tuple(endings.split())) or re.match(signature or "(?!)", start, re.M):
            if kind in READ:
                return kind
            raise UserError(
                f"{path} is {kind}, which is not read. Save it as CSV, TSV or XLSX or, for one "
                "language, as plain text with a sentence or a verse on each line."
            )
    return None


def plain_lines(path: Path, *, is_side: bool = False) -> tuple[list[str], list[str]]:
    """One language's text and, if most lines start with a number or a verse, those apart."""
    kind = format_of(path, by_ending=not is_side)
    lines, labels = [] if kind else list(file_lines(path)), []
    filled = sum(map(bool, lines))
    verses = (int(found["verse"][:9]) for found in map(VERSE.match, lines) if found)
    label = VERSE if 2 * sum(b - a == 1 for a, b in pairwise(verses)) > filled else LABEL
    if 2 * sum(bool(label.match(line)) for line in lines) > filled:
        labels = [found[0].strip() if (found := label.match(line)) else "" for line in lines]
        lines = ["" if line.startswith("#") else label.sub("", line) for line in lines]
    has_columns = 2 * sum("\t" in line.strip() for line in lines) > filled
    if kind or has_columns or (not is_side and ".csv" in map(str.lower, path.suffixes)):
        raise UserError(
            f"{path} seems to be a table or a document ({kind or 'CSV or TSV'}). Save one "
            "language's text alone as plain UTF-8, with a sentence or a paragraph on each line."
        )
    return list(map(normalize, lines)), labels
