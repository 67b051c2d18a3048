"""A caption's words, as COCO's evaluation sees them: in lower case, and without punctuation.

That uses Stanford's PTB tokeniser, which needs Java. These rules follow it on plain captions, and
leave its output as it is.
"""

import html
from collections.abc import Sequence

import regex

from fairseq_s2sdm.text.text import normalize

LETTERS = r"[\p{L}\p{N}][\p{L}\p{M}\p{N}\u200c\u200d]*"
CLITIC = r"(?:n't|'(?:s|re|ve|ll|d|m))\b"
BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
TOKEN = regex.compile(
    "|".join(
        [
            CLITIC,
            r"<unk>|-[lr][rsc]b-",
            r"(?:\p{L}\.){2,}|(?:st|mr|mrs|ms|dr|jr|mt|ave|rd|blvd|dept|vs|etc|inc)\.",
            rf"{LETTERS}(?:(?:[-/'_]|(?<=\d)[.,:](?=\d)){LETTERS})*",
            r"[&$#%@+=*/()\[\]{}]",
        ]
    )
)
TOKENISED_SHARE = 0.999
JOINED = regex.compile(rf"(?<=[\p{{L}}\p{{N}}])(?={CLITIC})|(?<=\bcan)(?=not\b)")


def caption_words(caption: str) -> str:
    """Separated by spaces."""
    spaced = JOINED.sub(" ", normalize(html.unescape(caption)).lower().replace("’", "'"))
    return " ".join(BRACKETS.get(token, token) for token in TOKEN.findall(spaced))


def words_of_file(captions: Sequence[str]) -> list[str]:
    """A file that is tokenised already keeps its full stops, since they mark abbreviations."""
    pairs = [(caption, caption_words(caption)) for caption in captions]
    if sum(caption == words for caption, words in pairs) < TOKENISED_SHARE * len(pairs):
        return [words for _, words in pairs]
    return [given if given.removesuffix(".") == words != "" else words for given, words in pairs]


def readable(words: str) -> str:
    """Joins "dog 's" again. `caption_words` undoes it."""
    return regex.sub(rf" (?={CLITIC})", "", words)
