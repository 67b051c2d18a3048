"""Candidates for each sentence, from a beam or by sampling, and the choice among them.

Consensus is minimum Bayes risk (Eikema and Aziz 2020): the candidate that is most like the samples,
by chrF against their mean counts of n-grams (Vamvas and Sennrich 2024). Either search prefers a
candidate that needs no mending.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from fairseq.data.data_utils import batch_by_size
from fastchrf import aggregate_chrf

from fairseq_s2sdm.text.directions import tag_for
from fairseq_s2sdm.text.loops import repeated_share
from fairseq_s2sdm.translating.ensemble import Beam, Ensemble
from fairseq_s2sdm.translating.exported import ExportedModel
from fairseq_s2sdm.translating.mending import Draft, Mender
from fairseq_s2sdm.translating.practice import MBR, RECALLS
from fairseq_s2sdm.translating.reading import Sentence

SAMPLES = 24
SUBWORDS_PER_BATCH = 10_000  # of sources, times the beam or the samples
# In points of chrF, or in nats for a beam. A loop loses to any candidate without one.
LOOP, NUMBER, NAME, ECHO = 100, 4, 2, 3
REPEATED = 25  # for a text that is all repeated words, which chrF's recall would reward

Progress = Callable[[float], object]


@dataclass(frozen=True)
class Search:
    kind: str
    lenpen: float = 1.0  # for the beam
    recall: float = RECALLS[0]  # for consensus

    def __str__(self) -> str:
        if self.kind == MBR:
            return f"consensus by chrF{self.recall:g}"
        return f"a length penalty of {self.lenpen:g}"


@dataclass(frozen=True)
class Candidate:
    draft: Draft
    log_probability: float  # of the output before it was mended
    subwords: int  # with the end mark
    characters: int

    @property
    def flaws(self) -> float:
        draft = self.draft
        lost = NUMBER * (len(draft.lost_numbers) + draft.invented) + NAME * len(draft.lost_names)
        return LOOP * draft.looped + ECHO * draft.echoes + lost

    def rank(self, lenpen: float) -> tuple[bool, float]:
        """In a beam, where lower is better."""
        return self.draft.looped, (self.flaws - self.log_probability) / self.subwords**lenpen


class Pool:
    """The candidates of some sentences. Each kind is found when it is first needed, and then serves
    every search."""

    def __init__(
        self,
        sentences: Sequence[Sentence],
        model: Ensemble | ExportedModel,
        mender: Mender,
        beam: int,
        seed: int,
    ) -> None:
        self.sentences, self.model, self.mender = sentences, model, mender
        self.beam, self.seed = beam, seed
        self.beams: dict[int, list[Candidate]] = {}
        self.samples: dict[int, list[Candidate]] = {}
        tags = map(tag_for, model.tags.languages)  # a young model may write one
        self._tags = {model.data.target_dictionary.indices.get(tag) for tag in tags}

    def ranked(self, search: Search, progress: Progress | None = None) -> list[list[Candidate]]:
        """For each sentence, best first. One with nothing for the model to read has none."""
        rows = [row for row, sentence in enumerate(self.sentences) if sentence.subwords]
        ranked: list[list[Candidate]] = [[] for _ in self.sentences]
        if search.kind != MBR:
            self._find(self.beams, rows, progress)
            for row in rows:
                ranked[row] = sorted(self.beams[row], key=lambda each: each.rank(search.lenpen))
            # A beam's hypotheses are much alike, so where the best loops, all of them do.
            rows, progress = [row for row in rows if ranked[row][0].draft.looped], None
        self._find(self.samples, rows, progress)
        for row in rows:
            ranked[row] = self._by_consensus(row, ranked[row] + self.samples[row], search.recall)
        return ranked

    def draw_samples(self) -> None:
        self._find(self.samples, [row for row, each in enumerate(self.sentences) if each.subwords])

    def likeness(self, row: int, candidates: Sequence[Candidate], recall: float) -> list[float]:
        """Of each to its sentence's samples, in points of chrF."""
        ours, theirs = ([c.draft.text for c in own] for own in (candidates, self.samples[row]))
        return aggregate_chrf([ours], [theirs], beta=recall)[0]

    def _by_consensus(
        self, row: int, candidates: list[Candidate], recall: float
    ) -> list[Candidate]:
        source = self.sentences[row].repetition
        losses = [
            each.flaws + REPEATED * repeated_share(each.draft.text, source) - gain
            for each, gain in zip(candidates, self.likeness(row, candidates, recall), strict=True)
        ]
        return [candidates[place] for place in np.argsort(losses, kind="stable")]

    def _find(
        self, found: dict[int, list[Candidate]], rows: list[int], progress: Progress | None = None
    ) -> None:
        """Fills in those `rows` of `beams` or of `samples`."""
        rows = [row for row in rows if row not in found]
        sizes = np.array([len(self.sentences[row].subwords) + 1 for row in rows], dtype=np.int64)
        width = SAMPLES if found is self.samples else self.beam
        budget = max(SUBWORDS_PER_BATCH // width, sizes.max(initial=1))
        for batch in batch_by_size(sizes.argsort(kind="stable"), sizes.item, max_tokens=budget):
            sentences = [self.sentences[rows[place]] for place in batch]
            sources, longest = [each.subwords for each in sentences], self._longest(sizes[batch])
            if found is self.samples:
                outputs = self.model.sample(sources, width, longest, self.seed)
            else:
                outputs = self.model.search(sources, width, longest)
            for place, sentence, own in zip(batch, sentences, outputs, strict=True):
                found[rows[place]] = self._candidates(own, sentence)
            if progress:
                progress(sizes[batch].sum() / sizes.sum())

    def _longest(self, sizes: np.ndarray) -> int:
        """fairseq's default would cut the translation of a long sentence short."""
        (a, b), width = self.model.max_len, int(sizes.max())
        return int(a * width + b) if a else max(b, 2 * width)

    def _candidates(self, outputs: Beam, sentence: Sentence) -> list[Candidate]:
        data, made = self.model.data, {}
        symbols = data.target_dictionary.symbols
        # fairseq never writes padding, but CTranslate2 could bar it only by changing the scores.
        unwritten = {getattr(data.target_dictionary, name)() for name in ("bos", "pad", "eos")}
        unwritten |= self._tags
        for ids, score in outputs:
            if (key := tuple(ids)) not in made:
                subwords = " ".join(symbols[each] for each in ids if each not in unwritten)
                text = data.target_pipeline.decode(subwords)
                made[key] = Candidate(self.mender.draft(text, sentence), score, len(ids), len(text))
        return [made[tuple(ids)] for ids, _ in outputs]
