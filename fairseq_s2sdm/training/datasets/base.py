"""All that planning, running, scoring and reporting may ask of their data."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from fairseq.tasks import FairseqTask

from fairseq_s2sdm.captioning.folder import CaptionFolder
from fairseq_s2sdm.metrics.translation import NAMES, References, Score
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.training.flags import Flags
from fairseq_s2sdm.translating.search import Search

HEADINGS = NAMES | {"cider": "CIDEr", "bleu4": "BLEU-4", "rouge_l": "ROUGE-L"}

Json = dict[str, Any]


class Searcher(ABC):
    """One checkpoint at work on one split."""

    @abstractmethod
    def outputs(self, search: Search) -> list[str]: ...

    def keep(self, search: Search, references: Mapping[int, list[str]]) -> None:  # noqa: B027
        """Stores beside the checkpoint what validation has found, for those who use it later."""


@dataclass(frozen=True)
class Measure:
    """The score that chooses checkpoints and settings, and decides the verdict."""

    key: str
    items: str  # what the test set holds, in the report's words
    outputs: str
    useless: float  # a model below this has learnt next to nothing
    statistics: Callable[[Sequence[str], References], np.ndarray]  # a row an output
    score: Score

    @property
    def name(self) -> str:
        return HEADINGS[self.key]


@dataclass(frozen=True)
class Outputs:
    """What one run leaves for the report's examples."""

    method: str
    seed: int
    lines: list[str]  # for the test split
    statistics: np.ndarray
    augmenters: Path | None  # the checkpoint that holds them, if the run had any


class Dataset(ABC):
    folder: DataFolder | CaptionFolder
    measure: Measure
    images = False  # as sources, for which matching has other defaults
    length_penalties: Sequence[float] = (1.0,)
    recalls: Sequence[float] = ()  # for consensus
    longest_output = math.inf  # that validation may choose, against the references' length

    # Planning

    @abstractmethod
    def check(self, out: Path) -> None:
        """Refuses data that no run under `out` could train on."""

    @abstractmethod
    def default_flags(self, given: Flags, start: Flags | None) -> Flags:
        """For `fairseq-train`, to lie under the user's. `start` holds a checkpoint's model."""

    @abstractmethod
    def training_lengths(self) -> tuple[np.ndarray, np.ndarray]:
        """The tokens that each source and each target takes up in a batch."""

    @abstractmethod
    def default_updates(self, updates_per_epoch: int) -> int: ...

    @abstractmethod
    def warmup_updates(self, updates: int) -> int: ...

    @abstractmethod
    def starting_checkpoint(self, path: Path) -> tuple[Path, Json]:
        """The file and the state of a model to fine-tune, if it was made for this data."""

    @abstractmethod
    def fine_tuning_rate(self, first_peak: float) -> float: ...

    @abstractmethod
    def fine_tuning_updates(self, from_scratch: int, first_training: int) -> int: ...

    def fingerprint(self) -> str:
        """A hash of all that training and scoring read."""
        return self.folder.fingerprint()

    def reverse(self) -> "Dataset | None":
        """The opposite direction, if a model of it must first write sources for this data."""
        return None

    @abstractmethod
    def build_task(self, arch: str) -> FairseqTask:
        """One without data, on which a criterion can be built to check its settings."""

    # Running

    def directions(self) -> "Sequence[Dataset]":
        """Each is decoded and scored by itself. The first is that of `folder`."""
        return [self]

    @abstractmethod
    def decoding_flags(self) -> Flags:
        """As `fairseq-generate` would take them."""

    @abstractmethod
    def searcher(self, checkpoint: Path, split: str, flags: Flags) -> Searcher:
        """`flags` are the `decoding_flags`, with those of training that decoding shares."""

    @abstractmethod
    def test_command(self, checkpoint: Path, search: Search, flags: Flags) -> list[str]:
        """The program and arguments that repeat the decoding of the test set, if one can."""

    @abstractmethod
    def arguments(self) -> Json:
        """What `open_dataset` needs besides the path, for another process to open this."""

    def training_path(self, run_folder: Path) -> Path:
        """What `fairseq-train` reads."""
        return self.folder.path.resolve()

    def prepare_training(self, run_folder: Path) -> None:  # noqa: B027
        """Makes `training_path` ready."""

    def validation_references(self) -> dict[int, list[str]]:
        """Of the rows that can be scored."""
        return dict(enumerate(self.folder.all_references("valid")))

    def can_score_test(self) -> bool:
        return "test" in self.folder.splits

    @abstractmethod
    def export(self, checkpoint: Path, length_penalty: float, out: Path) -> None:
        """Writes a model folder."""

    # Scoring and reporting

    @abstractmethod
    def scores(self, outputs: Sequence[str], references: References) -> dict[str, float]:
        """The measure, and those that stand beside it."""

    def wholeness(self, outputs: Sequence[str], split: str = "test") -> dict[str, float] | None:
        """The numbers and names that translations keep, their loops and their length."""
        return None

    def signatures(self, references: References) -> dict[str, str]:
        return {}

    @abstractmethod
    def reference_lengths(self, references: References) -> np.ndarray: ...

    @abstractmethod
    def description(self) -> Json:
        """The `data` entry of results.json."""

    @abstractmethod
    def examples(self, runs: Sequence[Outputs], baseline: str) -> Json:
        """What the report's templates show of the runs themselves."""

    def sizes(self) -> dict[str, int]:
        return {split: self.folder.size(split) for split in self.folder.splits}


def first_of_each_method(runs: Sequence[Outputs]) -> list[Outputs]:
    firsts: dict[str, Outputs] = {}
    for run in runs:
        firsts.setdefault(run.method, run)
    return list(firsts.values())
