"""Chooses each method's settings on validation, and only then scores the test set."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from fairseq_s2sdm.errors import UserError
from fairseq_s2sdm.experiments.files import read_json, read_lines
from fairseq_s2sdm.experiments.flags import Flags
from fairseq_s2sdm.experiments.planning.methods import Method
from fairseq_s2sdm.experiments.planning.plan import Plan
from fairseq_s2sdm.experiments.running.history import Record
from fairseq_s2sdm.experiments.runs import Run
from fairseq_s2sdm.experiments.scoring.measures import measure_for


@dataclass(frozen=True)
class ScoredRun:
    run: Run
    updates: int
    chosen_update: int
    train_seconds: float
    history: dict[str, list[Record]]
    translations: list[str]
    statistics: np.ndarray
    test: dict[str, float]


@dataclass(frozen=True)
class Candidate:
    """A point on a method's grid, with its validation score on the seeds that decide."""

    settings: Flags
    valid_score: float
    runs: list[Run]


@dataclass(frozen=True)
class ScoredMethod:
    method: Method
    candidates: list[Candidate]  # best first; empty without a grid
    runs: list[ScoredRun]  # those of the chosen settings

    @property
    def name(self) -> str:
        return self.method.name

    @property
    def settings(self) -> Flags:
        return self.runs[0].run.settings


class Scorer:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.references = plan, plan.data.all_references("test")
        self.measure = measure_for(plan.data)

    def score_methods(self) -> list[ScoredMethod]:
        """Those that have a finished run."""
        finished = [run for run in self.plan.runs if run.status == "finished"]
        scored = []
        for method in self.plan.methods:
            if runs := [run for run in finished if run.method == method.name]:
                candidates = self._rank(method, runs) if len(method.grid) > 1 else []
                chosen = candidates[0].runs if candidates else runs
                scored.append(ScoredMethod(method, candidates, [self._score(r) for r in chosen]))
        return scored

    def _rank(self, method: Method, runs: Sequence[Run]) -> list[Candidate]:
        references, candidates = self.plan.data.all_references("valid"), []
        for settings in method.grid:
            if own := [run for run in runs if run.settings == settings]:
                outputs = [self._translations(run, "valid", len(references)) for run in own]
                scores = [
                    self.measure.all_scores(lines, references)[self.measure.key]
                    for lines in outputs
                ]
                candidates.append(Candidate(settings, fmean(scores), own))
        # A setting that failed on some seeds must not win by the luck of the others.
        return sorted(candidates, key=lambda c: (-len(c.runs), -c.valid_score))

    def _score(self, run: Run) -> ScoredRun:
        summary = read_json(run.summary_file)
        translations = self._translations(run, "test", len(self.references))
        return ScoredRun(
            run,
            summary["updates"],
            summary["chosen_update"],
            summary["train_seconds"],
            read_json(run.history_file),
            translations,
            self.measure.statistics(translations, self.references),
            self.measure.all_scores(translations, self.references),
        )

    @staticmethod
    def _translations(run: Run, split: str, expected: int) -> list[str]:
        lines = read_lines(path := run.translations_file(split))
        if len(lines) != expected:
            raise UserError(f"{path} has {len(lines):,} lines of {expected:,}: delete it and rerun")
        return lines
