"""The ways to write one line's paraphrases, and which of its words they changed."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import regex
from rapidfuzz.distance import Levenshtein

from fairseq_s2sdm.text.readers.tables import as_cell
from fairseq_s2sdm.translating.paraphraser import Paraphrase
from s2sdm.vocabulary import UNSPACED

FORMAT_VERSION = 1  # of the JSON records and the TSV columns
TERMINAL_CONTROLS = regex.compile(r"[\p{Cc}\u202a-\u202e\u2066-\u2069]")
COLOURS = "\x1b[9;31m{}\x1b[0m", "\x1b[1;32m{}\x1b[0m"  # red and struck through; bold green
BRACKETS = "[-{}-]", "{{+{}+}}"
# Scripts that put no spaces between words are compared a character at a time.
LETTERS = rf"[^\W{UNSPACED}]+"
WORD = regex.compile(rf"{LETTERS}(?:['’]{LETTERS})*|(?=\S)\X")


@dataclass(frozen=True)
class Span:
    """A stretch of a paraphrase. Where words were only deleted, its text is empty."""

    text: str
    changed: bool = False
    replaced: str = ""  # the original's words that stood here, if it is changed


def word_diff(original: str, paraphrase: str) -> list[Span]:
    """The paraphrase in spans, whose texts join to give it exactly."""
    before, after = list(WORD.finditer(original)), list(WORD.finditer(paraphrase))
    old_words, new_words = [word[0] for word in before], [word[0] for word in after]
    kept = Levenshtein.opcodes(old_words, new_words).as_matching_blocks()  # ends on an empty one

    spans, old, new, written = [], 0, 0, 0
    for block in kept:
        removed, added = before[old : block.a], after[new : block.b]
        if removed or added:
            start = after[new].start() if new < len(after) else len(paraphrase)
            end = added[-1].end() if added else start
            replaced = original[removed[0].start() : removed[-1].end()] if removed else ""
            spans += [Span(paraphrase[written:start]), Span(paraphrase[start:end], True, replaced)]
            written = end
        old, new = block.a + block.size, block.b + block.size
    return [span for span in [*spans, Span(paraphrase[written:])] if span.text or span.changed]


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
