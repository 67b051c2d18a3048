"""Invented names and numbers, which swaps write on both sides of a pair.

A small corpus has so few real ones that a model learns each by heart, and then drops or garbles
any other. An invented one is hardly ever seen twice, so the only way to get it right is to copy it.
"""

import random
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

import regex
from fairseq.data import Dictionary
from torch import Tensor

from fairseq_s2sdm.augmenters.alignment import Alignment, Words
from fairseq_s2sdm.augmenters.vocabulary import ordinary_tokens
from fairseq_s2sdm.text.subwords import CONTINUED, WORD_START

INVENTED = 40_000
FEWEST_CARRIED = 20  # distinct words. With fewer, the corpus has not shown that it copies any
SHORTEST_NAME = 3  # letters, since shorter words of two languages are often alike by chance
NUMBER_SHARE, MOST_DIGITS = 0.15, 4
CAPITALISED_SHARE = 0.01  # of the running words. With fewer, a side's capitals are strays
LETTERS = regex.compile(r"\p{L}[\p{L}\p{M}]*")  # str.isalpha refuses the vowel signs of India
BYTE_RUN = regex.compile(r"(?:0x[89A-F][0-9A-F])+")  # how ByT5's symbols hold all but ASCII
Entry = tuple[list[int], list[int]]  # the tokens of a source, and of its target


def invent_names(alignment: Alignment, dictionaries: Sequence[Dictionary]) -> list[Entry]:
    """The same ones every time. There are none unless the corpus carries some words over."""
    spellers = list(map(Speller, dictionaries))
    # A name that one language copies, another may spell in its own script.
    directions = {key for batch in alignment.batches for key in batch.direction.tolist()}
    if len(directions) > 1 or not all(speller.has_subwords for speller in spellers):
        return []
    sources, targets, carried = _survey(alignment, spellers)
    script = _commonest_script(targets)
    if sum(_could_be_name(word, script) for word in carried) < FEWEST_CARRIED:
        return []

    real = {word.lower() for word in sources}
    material = sorted(word for word in real if _could_be_name(word, script))
    numbers = NUMBER_SHARE * any(word.isascii() and word.isdigit() for word in carried)
    # Where capitals mark names they must be the cue, or the model copies every word that is new.
    forms = [str.capitalize if _has_capitals(side) else str.lower for side in (sources, targets)]
    chance, entries = random.Random(1), []
    for _ in range(INVENTED):
        word = _number(chance) if chance.random() < numbers else _name(material, chance)
        source, target = (
            each.spell(form(word)) for each, form in zip(spellers, forms, strict=True)
        )
        if source and target and (word.isdigit() or word not in real):
            entries.append((source, target))
    return entries


def _survey(
    alignment: Alignment, spellers: Sequence["Speller"]
) -> tuple[Counter[str], Counter[str], list[str]]:
    """Each side's words, and those of the source that are mostly in its translation too."""
    sources, targets, copied = Counter[str](), Counter[str](), Counter[str]()
    for batch in alignment.batches:
        sides = map(Speller.read, spellers, batch.tokens, (batch.source, batch.target))
        for source, target in zip(*sides, strict=True):
            sources.update(source)
            targets.update(target)
            translation = {word.lower() for word in target}
            copied.update(word for word in source if word.lower() in translation)
    return sources, targets, [word for word, count in copied.items() if 2 * count >= sources[word]]


def _has_capitals(words: Counter[str]) -> bool:
    capitalised = sum(count for word, count in words.items() if word.istitle())
    return capitalised >= CAPITALISED_SHARE * words.total()


def _script(word: str) -> str:
    return unicodedata.name(word[0], "").partition(" ")[0]


def _commonest_script(words: Counter[str]) -> str:
    scripts = Counter[str]()
    for word in filter(LETTERS.fullmatch, words):
        scripts[_script(word)] += words[word]
    return max(scripts, key=scripts.__getitem__, default="")


def _could_be_name(word: str, script: str) -> bool:
    """One in another script than the target's would be transliterated."""
    return len(word) >= SHORTEST_NAME and bool(LETTERS.fullmatch(word)) and _script(word) == script


def _number(chance: random.Random) -> str:
    return str(chance.randrange(10 ** chance.randint(2, MOST_DIGITS)))


def _name(material: Sequence[str], chance: random.Random) -> str:
    """The start of one word and the end of another."""
    head, tail = chance.choices(material, k=2)
    return head[: chance.randrange(1, len(head))] + tail[chance.randrange(1, len(tail) - 1) :]


def _decoded(run: regex.Match[str]) -> str:
    return bytes.fromhex(run[0].replace("0x", "")).decode(errors="replace")


class Speller:
    """Between words and tokens, by the marks of sentencepiece or subword-nmt alone."""

    def __init__(self, dictionary: Dictionary) -> None:
        self.symbols, ordinary = dictionary.symbols, ordinary_tokens(dictionary).tolist()
        self.index = {symbol: token for token, symbol in enumerate(self.symbols) if ordinary[token]}
        self.start = WORD_START * any(symbol.startswith(WORD_START) for symbol in self.index)
        continues = not self.start and any(symbol.endswith(CONTINUED) for symbol in self.index)
        self.mark, self.has_subwords = CONTINUED * continues, bool(self.start or continues)

    def read(self, tokens: Tensor, words: Words) -> Iterator[list[str]]:
        """The words of each row of (batch, time)."""
        rows = zip(tokens.tolist(), words.starts.tolist(), words.ends.tolist(), strict=True)
        for row, starts, ends in rows:
            pieces = [self.symbols[token].removesuffix(self.mark) for token in row]
            spans = zip(starts, ends, strict=True)
            texts = ("".join(pieces[a:b]).removeprefix(self.start) for a, b in spans if a < b)
            yield [BYTE_RUN.sub(_decoded, text) for text in texts]

    def spell(self, word: str) -> list[int]:
        """By the longest piece first. It is empty if the dictionary lacks a piece."""
        tokens, rest = [], self.start + word
        while rest:
            for length in range(len(rest), 0, -1):
                if (piece := rest[:length] + self.mark * (length < len(rest))) in self.index:
                    break
            else:
                return []
            tokens.append(self.index[piece])
            rest = rest[length:]
        return tokens
