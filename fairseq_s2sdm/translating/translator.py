"""Raw text in and raw text out: the one path, whatever the model.

A line is read into sentences (`reading.py`), each is searched for (`search.py`), mended
(`mending.py`) and judged (`confidence.py`), and they are joined into one line again.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import torch

from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.pipeline import shows_moses
from fairseq_s2sdm.text.settings import TextOptions
from fairseq_s2sdm.text.subwords import cut_to_fit
from fairseq_s2sdm.translating.confidence import (
    WARNINGS,
    Signs,
    confidence,
    mean_signs,
    signs_of,
    trust_after,
    warnings_of,
)
from fairseq_s2sdm.translating.ensemble import Ensemble
from fairseq_s2sdm.translating.exported import ExportedModel, is_exported
from fairseq_s2sdm.translating.mending import Mender
from fairseq_s2sdm.translating.practice import BEAM, MBR, SEARCHES
from fairseq_s2sdm.translating.reading import Reader, Sentence
from fairseq_s2sdm.translating.search import Candidate, Pool, Progress, Search
from s2sdm.errors import UserError

logger = logging.getLogger(__name__)

DEFAULT_BEAM, MAX_BEAM, MAX_LENPEN, MAX_SEED = 5, 100, 10, 2**31 - 1

Line = list[Sentence]


@dataclass(frozen=True)
class Translation:
    text: str
    confidence: float  # from 0 to 1; it ranks one model's lines, and is no chance of being right
    warnings: tuple[str, ...] = ()  # keys of `WARNINGS`


class Translator:
    """Translates with a checkpoint, a model folder or an exported folder, or with an ensemble.

    `data` is the folder with the dictionaries, if they have moved since training. `options`
    describes the text of a plain `fairseq-preprocess` folder, and its languages choose among a
    model's directions. `search` is "beam" or "mbr": by
    default the one that the model carries, or the beam if `beam` or `lenpen` is given. `lenpen` is
    fairseq's length penalty: by default the model's own, or its members' mean for an ensemble.
    A GPU is used if there is one, but for an exported folder only if `device` names it.
    """

    def __init__(
        self,
        checkpoints: Path | str | Sequence[Path | str],
        data: DataFolder | Path | str | None = None,
        beam: int | None = None,
        *,
        search: str | None = None,
        lenpen: float | None = None,
        seed: int = 1,
        options: TextOptions | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        _check_settings(search, beam, lenpen, seed)
        paths = [checkpoints] if isinstance(checkpoints, Path | str) else list(checkpoints)
        load = ExportedModel if any(map(is_exported, paths)) else Ensemble
        self.model: Ensemble | ExportedModel = load(paths, data, options, device)
        self.data, self.beam, self.seed = self.model.data, beam or DEFAULT_BEAM, seed
        self.practice = practice = self.model.practice()
        if (own := practice.lenpen if lenpen is None else lenpen) is not None:
            self.model.lenpen = own  # CTranslate2's search needs it too
        self.lenpen = self.model.lenpen
        if not abs(self.lenpen) <= MAX_LENPEN:
            raise UserError(f"--lenpen {self.lenpen} is outside -{MAX_LENPEN} to {MAX_LENPEN}")
        kind = search or (practice.search if (beam, lenpen) == (None, None) else BEAM)
        self.search = Search(kind, self.lenpen, practice.recall)
        limit = min(self.model.longest_source, self.data.source_pipeline.segmenter.longest)
        self._reader = Reader(self.data, practice.habits, limit)
        scorer, longest = self.model.token_scores, self.model.longest_target
        self._mender = Mender(self.data, practice.habits, scorer, longest)

    @property
    def ensemble(self) -> Ensemble:
        """fairseq's own models, for what looks inside them."""
        if not isinstance(self.model, Ensemble):
            raise UserError(f"{self.data.path} only translates: name the model that it came from")
        return self.model

    def translate(self, lines: Iterable[str], progress: Progress | None = None) -> list[str]:
        """One translation a line, in order. An empty line gives an empty one.

        After each batch, `progress` is told what share of the whole text that batch was.
        """
        return [best.text for (best,) in self.nbest(lines, 1, progress, rated=False)]

    def nbest(
        self,
        lines: Iterable[str],
        n: int = 1,
        progress: Progress | None = None,
        *,
        rated: bool = True,
    ) -> list[list[Translation]]:
        """For each line, up to `n` different translations, best first.

        A confidence needs samples, which a beam is spared if they are not to be `rated`.
        """
        if isinstance(lines, str):
            raise UserError("translate takes a list of lines: write translate([text])")
        if not 1 <= n <= self.beam:
            raise UserError(f"--nbest {n} is outside 1 to --beam, which is {self.beam}")
        job = self.job(list(map(self.read, lines)))
        return job.translations(self.search, n, progress, rated=rated)

    def translate_split(self, split: str) -> list[str]:
        return self.job(self.read_split(split)).texts(self.search)

    def read(self, line: str) -> Line:
        return self._raw_reader.read(line)

    def parts(self, line: str) -> list[str]:
        """The text of each sentence, or of several where the corpus has them together."""
        return self._reader.parts(line)

    def read_split(self, split: str) -> list[Line]:
        """The data folder's raw sources or, without them, its subwords."""
        data, reader = self.data, self._reader
        if data.raw_file(split, data.source_lang).is_file():
            return list(map(reader.read, data.sources(split)))
        ids = data.source_ids(split)
        lines = (data.source_dictionary.string(ids[row]).split() for row in range(len(ids)))
        return [
            [reader.from_subwords(line[part]) for part in cut_to_fit(line, reader.limit)]
            for line in lines
        ]

    def job(self, lines: Sequence[Line]) -> "Job":
        sentences = [sentence for line in lines for sentence in line]
        pool = Pool(sentences, self.model, self._mender, self.beam, self.seed)
        return Job(lines, pool, self.practice.gauge)

    @cached_property
    def _raw_reader(self) -> Reader:
        pipeline = self.data.source_pipeline
        symbols = [*pipeline.vocabulary, *self.data.target_pipeline.vocabulary]
        if not pipeline.settings.tokenizer and shows_moses(symbols):
            logger.warning("the model's data was tokenised: for raw text add --tokenizer moses")
        return self._reader


class Job:
    """Some lines, which can be translated by several searches for the cost of one of each kind."""

    def __init__(self, lines: Sequence[Line], pool: Pool, gauge: Signs) -> None:
        self.pool, self.mender, self.gauge = pool, pool.mender, gauge
        self.rows = [range(*ends) for ends in pairwise([0, *accumulate(map(len, lines))])]
        self.finished: dict[tuple[int, str], str] = {}

    def texts(self, search: Search) -> list[str]:
        return [best.text for (best,) in self.translations(search, rated=False)]

    def translations(
        self, search: Search, n: int = 1, progress: Progress | None = None, *, rated: bool = True
    ) -> list[list[Translation]]:
        """A line's second translation joins the second best of each sentence, and so on."""
        ranked = list(map(_distinct, self.pool.ranked(search, progress)))
        if rated:
            self.pool.draw_samples()
        lines = []
        for rows in self.rows:
            found: dict[str, Translation] = {}
            for rank in range(max((len(ranked[row]) for row in rows), default=0) or 1):
                chosen = {row: next(iter(ranked[row][rank:] or ranked[row]), None) for row in rows}
                translation = self._joined(chosen, rated=rated)
                found.setdefault(translation.text, translation)
                if len(found) == n:
                    break
            lines.append(list(found.values()))
        return lines

    def signs(self, search: Search) -> list[Signs]:
        """Of each line's best translation, to fit a gauge to. Empty if the model read nothing."""
        ranked = self.pool.ranked(search)
        self.pool.draw_samples()
        lines = [[row for row in rows if ranked[row]] for rows in self.rows]
        return [
            mean_signs(
                [signs_of(self.pool, row, ranked[row][0]) for row in rows], self._sizes(rows)
            )
            for rows in lines
        ]

    def _joined(self, chosen: dict[int, Candidate | None], *, rated: bool) -> Translation:
        sentences = [self.pool.sentences[row] for row in chosen]
        text = self.mender.joined([self._text(*each) for each in chosen.items()], sentences)
        own = [warnings_of(self.pool, *each) for each in chosen.items()]
        warnings = tuple(name for name in WARNINGS if any(name in each for each in own))
        if not (rated and chosen):
            return Translation(text, float(rated), warnings)
        rates = [confidence(self.pool, *each, self.gauge) for each in chosen.items()]
        rate = np.average(rates, weights=self._sizes(chosen))
        return Translation(text, float(rate * trust_after(warnings)), warnings)

    def _sizes(self, rows: Iterable[int]) -> list[int]:
        return [len(self.pool.sentences[r].before + self.pool.sentences[r].shown) for r in rows]

    def _text(self, row: int, candidate: Candidate | None) -> str:
        sentence = self.pool.sentences[row]
        if candidate is None:
            return sentence.before
        if (key := (row, candidate.draft.text)) not in self.finished:
            self.finished[key] = self.mender.finish(candidate.draft, sentence)
        return self.finished[key]


def _distinct(candidates: Sequence[Candidate]) -> list[Candidate]:
    firsts: dict[str, Candidate] = {}
    for each in candidates:
        firsts.setdefault(each.draft.text, each)
    return list(firsts.values())


def _check_settings(search: str | None, beam: int | None, lenpen: float | None, seed: int) -> None:
    if search not in (None, *SEARCHES):
        raise UserError(f"--search {search} is not {' or '.join(SEARCHES)}")
    if search == MBR and (beam, lenpen) != (None, None):
        raise UserError("--beam and --lenpen go with --search beam")
    if beam is not None and not 1 <= beam <= MAX_BEAM:
        raise UserError(f"--beam {beam} is outside 1 to {MAX_BEAM}")
    if not 0 <= seed <= MAX_SEED:
        raise UserError(f"--seed {seed} is outside 0 to {MAX_SEED}")
