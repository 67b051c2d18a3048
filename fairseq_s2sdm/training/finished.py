"""What a finished run has left: its choices, its curves, its cost and its test scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from fairseq_s2sdm.files import read_json
from fairseq_s2sdm.training.decoding import Choice, folders_by_direction, translations_file
from fairseq_s2sdm.training.history import Curves, in_warm_up
from fairseq_s2sdm.training.run import Run


@dataclass(frozen=True)
class FinishedRun:
    run: Run
    choice: Choice
    curves: Curves
    updates: int
    train_seconds: float
    cpu_seconds: float  # of training and of decoding
    warnings: list[str]

    @property
    def checkpoint(self) -> Path:
        return self.run.checkpoints / self.choice.checkpoint

    def by_direction(self) -> list["FinishedRun"]:
        """Each as if it were a run of its own, as far as choices, translations and scores go."""
        found = []
        for folder, dataset in folders_by_direction(self.run.folder, self.run.dataset):
            tested = translations_file(folder, "test").exists()
            run = replace(self.run, dataset=dataset, folder=folder, tested=tested)
            assert run.choice is not None
            found.append(replace(self, run=run, choice=run.choice))
        return found

    @property
    def matches(self) -> bool:
        return self.run.flags["--criterion"] == "distribution_matching"

    @property
    def chosen_in_warm_up(self) -> bool:
        return in_warm_up(self.curves, self.choice.updates[-1], matching=self.matches)

    @property
    def validations(self) -> list[float]:
        key = self.run.dataset.measure.key
        return [record[key] for record in self.curves["valid"] if key in record]

    @cached_property
    def translations(self) -> list[str]:
        return self.run.translations()

    @cached_property
    def test(self) -> dict[str, float]:
        dataset = self.run.dataset
        return dataset.scores(self.translations, dataset.folder.all_references("test"))

    @cached_property
    def wholeness(self) -> dict[str, float] | None:
        return self.run.dataset.wholeness(self.translations)

    @cached_property
    def statistics(self) -> np.ndarray:
        dataset = self.run.dataset
        return dataset.measure.statistics(self.translations, dataset.folder.all_references("test"))


def read_run(run: Run) -> FinishedRun:
    summary, choice = read_json(run.summary_file), run.choice
    assert choice is not None
    return FinishedRun(
        run,
        choice,
        read_json(run.history_file),
        summary["updates"],
        summary["train_seconds"],
        round(summary["cpu_seconds"] + choice.cpu_seconds, 2),
        summary["warnings"],
    )
