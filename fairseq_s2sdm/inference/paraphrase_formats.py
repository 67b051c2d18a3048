"""The ways to write one line's paraphrases."""

import json
from collections.abc import Iterator, Sequence

import regex

from fairseq_s2sdm.inference.paraphraser import Paraphrase
from fairseq_s2sdm.inference.word_diff import Span, word_diff
from fairseq_s2sdm.text.readers.tables import as_cell

FORMAT_VERSION = 1  # of the JSON records and the TSV columns
TERMINAL_CONTROLS = regex.compile(r"[\p{Cc}\u202a-\u202e\u2066-\u2069]")
COLOURS = "\x1b[9;31m{}\x1b[0m", "\x1b[1;32m{}\x1b[0m"  # red and struck through; bold green
BRACKETS = "[-{}-]", "{{+{}+}}"


def as_tsv(number: int, original: str, paraphrases: Sequence[Paraphrase]) -> Iterator[str]:
    for each in paraphrases:
        yield f"{number}\t{as_cell(original)}\t{as_cell(each.text)}\t{each.log_prob:.4f}"


def as_jsonl(number: int, original: str, paraphrases: Sequence[Paraphrase]) -> Iterator[str]:
    for each in paraphrases:
        record = {
            "format_version": FORMAT_VERSION,
            "line": number,
            "original": original,
            "paraphrase": each.text,
            "log_prob": round(each.log_prob, 4),
        }
        yield json.dumps(record, ensure_ascii=False)


def as_diff(unedited: str, paraphrases: Sequence[Paraphrase], *, colour: bool) -> Iterator[str]:
    """For reading: the line, then each paraphrase after its log-probability, with edits marked."""
    yield (unedited := _printable(unedited))
    for each in paraphrases if unedited else ():
        spans = word_diff(unedited, _printable(each.text))
        marked = "".join(_marked(span, *(COLOURS if colour else BRACKETS)) for span in spans)
        yield f"{each.log_prob:8.2f}  {marked}"


def _marked(span: Span, removed: str, added: str) -> str:
    if not span.changed:
        return span.text
    parts = ((removed, span.replaced), (added, span.text))
    return "".join(style.format(text) for style, text in parts if text)


def _printable(text: str) -> str:
    return TERMINAL_CONTROLS.sub("\ufffd", text)
