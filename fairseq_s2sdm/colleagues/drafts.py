"""Each sentence's translation: from the memory, else from the word list, else from the model."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from fairseq_s2sdm.colleagues.memory import Memory, is_writable
from fairseq_s2sdm.text.sentences import sentences_of
from fairseq_s2sdm.text.text import Pair, normalize
from fairseq_s2sdm.translating.card import Card
from fairseq_s2sdm.translating.confidence import WARNINGS
from fairseq_s2sdm.translating.reading import LIST_MARK, NUMBERED, Sentence
from fairseq_s2sdm.translating.search import Progress
from fairseq_s2sdm.translating.translator import Translation, Translator
from s2sdm.errors import UserError

MEMORY, WORD_LIST, MODEL = "memory", "word list", "model"
DOUBTFUL = 0.3  # the confidence is a guess at chrF++, and below this the meaning is seldom there


@dataclass(frozen=True)
class Segment:
    source: str
    translations: Sequence[Translation]  # best first
    origin: str
    similar: Pair | None = None  # an approved pair with nearly this source

    @property
    def doubts(self) -> list[str]:
        best = self.translations[0]
        unsure = ["the model is unsure of it"] * (best.confidence < DOUBTFUL)
        return [WARNINGS[name] for name in best.warnings] or unsure


@dataclass(frozen=True)
class Line:
    segments: Sequence[Segment]
    space: str  # between sentences, in the target language

    @property
    def translations(self) -> list[Translation]:
        """The second joins the second best of each segment, and so on."""
        found: dict[str, Translation] = {}
        sizes = [len(segment.source) or 1 for segment in self.segments]
        for rank in range(max(len(segment.translations) for segment in self.segments)):
            chosen = [(own.translations[rank:] or own.translations)[0] for own in self.segments]
            text = self.space.join(each.text for each in chosen if each.text)
            rate = sum(e.confidence * n for e, n in zip(chosen, sizes, strict=True)) / sum(sizes)
            warnings = tuple(name for name in WARNINGS if any(name in e.warnings for e in chosen))
            found.setdefault(text, Translation(text, rate, warnings))
        return list(found.values())


class Drafter:
    def __init__(self, translator: Translator, card: Card, memory: Memory) -> None:
        self.translator, self.card, self.memory = translator, card, memory
        self.languages, self._mender = memory.languages, translator.job([]).mender
        self.space = self._mender.space
        self._entries: dict[str, list[Pair]] = defaultdict(list)
        for entry in card.entries(*self.languages):
            self._entries[entry[0].casefold()].append(entry)

    @classmethod
    def open(
        cls, translator: Translator, model: Path, tables: Sequence[Path], new: Path | None = None
    ) -> "Drafter":
        """`new` is a last table, which need not exist yet."""
        if missing := [path for path in tables if is_writable(path) and not path.is_file()]:
            raise UserError(f"there is no file {missing[0]}")
        data = translator.data
        memory = Memory([*tables, *filter(None, [new])], [data.source_lang, data.target_lang])
        return cls(translator, Card.find(model, data), memory)

    def draft(
        self,
        lines: Iterable[str],
        n: int = 1,
        progress: Progress | None = None,
        *,
        rated: bool = True,
        by_sentence: bool = False,
    ) -> list[Line]:
        """Without a memory, and unless `by_sentence`, a line is one segment."""
        self.memory.refresh()
        cut = [self._cut(line, n, by_sentence=by_sentence) for line in map(normalize, lines)]
        wanted = [each.source for line in cut for each in line if each.origin == MODEL]
        found = iter(self.translator.nbest(wanted, n, progress, rated=rated))

        def drafted(segment: Segment, *, is_last: bool) -> Segment:
            if segment.origin != MODEL:
                return segment
            source, own = segment.source, next(found)
            if not is_last:  # a sentence that the model left open gets its source's mark
                ends = Sentence(source), Sentence("")
                own = [replace(e, text=self._mender.joined([e.text, ""], ends)) for e in own]
            return Segment(source, own, MODEL, self.memory.similar(source))

        return [
            Line([drafted(each, is_last=each is line[-1]) for each in line], self.space)
            for line in cut
        ]

    def _cut(self, line: str, n: int, *, by_sentence: bool) -> list[Segment]:
        """Those that the model is to translate have no translations yet."""
        if known := self._remembered(line) or self._looked_up(line, n):
            return [known]
        parts = [line]
        if line and (by_sentence or self.memory.pairs):
            parts = [own for part in self.translator.parts(line) for own in self._held_apart(part)]
        return [self._remembered(p) or Segment(p, [], MODEL) for p in map(str.strip, parts)]

    def _held_apart(self, part: str) -> Iterator[str]:
        """Sentences that the model takes together stay so, but for those that the memory holds."""
        language = self.translator.data.source_pipeline.language
        sentences = [part] if self._remembered(part.strip()) else sentences_of(part, language)
        for is_held, run in groupby(sentences, lambda s: bool(self._remembered(s.strip()))):
            own = list(run)
            yield from own if is_held else ["".join(own)]

    def _remembered(self, source: str) -> Segment | None:
        """An item of a list is known without its mark too."""
        mark = LIST_MARK.match(source) or NUMBERED.match(source)
        for start in (0, mark.end()) if mark else (0,):
            if target := self.memory.pairs.get(source[start:]):
                return Segment(source, [Translation(source[:start] + target, 1.0)], MEMORY)
        return None

    def _looked_up(self, line: str, n: int) -> Segment | None:
        """An entry's senses in their order, those of this very spelling first."""
        entries = sorted(self._entries.get(line.casefold(), []), key=lambda own: own[0] != line)
        senses = list(dict.fromkeys(_cased_as(line, *entry) for entry in entries))[:n]
        return Segment(line, [Translation(s, 1.0) for s in senses], WORD_LIST) if senses else None


def _cased_as(line: str, headword: str, sense: str) -> str:
    if line.isupper() and len(line) > 1 and not headword.isupper():
        return sense.upper()
    return sense[0].upper() + sense[1:] if line[0].isupper() > headword[0].isupper() else sense
