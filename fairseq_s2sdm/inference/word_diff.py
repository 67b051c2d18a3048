"""Which words of a sentence a paraphrase changed."""

from dataclasses import dataclass

import regex
from rapidfuzz.distance import Levenshtein

# Scripts that put no spaces between words are compared a character at a time.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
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
