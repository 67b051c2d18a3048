"""After training, validation chooses the weights and the search that decode the test set.

    python -m fairseq_s2sdm.training.decoding RUN_FOLDER

The best checkpoint competes with the mean of the last few, at each length penalty of the beam.
Consensus is then tried on the winner. Several directions share the weights that suit them best
together, and each has its own search.
"""

import dataclasses
import logging
import sys
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fairseq import utils

from fairseq_s2sdm.files import read_json, write_json, write_lines
from fairseq_s2sdm.metrics.wholeness import length_ratio
from fairseq_s2sdm.text.settings import TextOptions
from fairseq_s2sdm.training.datasets import open_dataset
from fairseq_s2sdm.training.datasets.base import Dataset
from fairseq_s2sdm.training.flags import Flags
from fairseq_s2sdm.translating.checkpoint_file import read_checkpoint, write_checkpoint
from fairseq_s2sdm.translating.practice import BEAM, MBR, RECALLS
from fairseq_s2sdm.translating.search import Search

logger = logging.getLogger(__name__)

CHECKPOINTS, JOB_FILE, CHOICE_FILE = "checkpoints", "decoding.json", "chosen.json"
BEST, LAST, AVERAGE = "checkpoint_best.pt", "checkpoint_last.pt", "checkpoint_average.pt"

Merit = tuple[float, float]  # compared in order, and higher is better


@dataclass(frozen=True)
class Choice:
    checkpoint: str  # a file in the run's folder of checkpoints
    updates: list[int]  # of that checkpoint, or of those that it is the mean of
    length_penalty: float
    valid: dict[str, float]  # the scores at this choice
    tried: dict[str, dict[str, float]]  # the measure, for each checkpoint and search
    cpu_seconds: float
    search: str = BEAM
    recall: float = RECALLS[0]

    @classmethod
    def load(cls, folder: Path) -> "Choice | None":
        file = folder / CHOICE_FILE
        return cls(**read_json(file)) if file.exists() else None

    def save(self, folder: Path) -> None:
        write_json(folder / CHOICE_FILE, dataclasses.asdict(self))

    @property
    def as_search(self) -> Search:
        return Search(self.search, self.length_penalty, self.recall)


def translations_file(folder: Path, split: str) -> Path:
    return folder / f"{split}.translations.txt"


def folders_by_direction(folder: Path, dataset: Dataset) -> list[tuple[Path, Dataset]]:
    """Where each direction has its choice and translations. The first has them in the run's own."""
    first, *others = dataset.directions()
    return [(folder, first), *((folder / f"direction-{n}", d) for n, d in enumerate(others, 2))]


def write_job(folder: Path, dataset: Dataset, flags: Flags, *, tested: bool) -> None:
    """What this module's command needs to know."""
    job = {"data": str(dataset.folder.path.resolve()), "flags": flags, "tested": tested}
    write_json(folder / JOB_FILE, job | dataset.arguments())


def decode(folder: Path) -> None:
    job = read_json(folder / JOB_FILE)
    files = {"bpe_codes", "sentencepiece_model"}
    text = job["options"] | {key: Path(v) for key in files if (v := job["options"].get(key))}
    utils.import_user_module(Namespace(user_dir=job["flags"].get("--user-dir")))
    listed = {"--lang-pairs": job.get("lang_pairs")}
    dataset = open_dataset(Path(job["data"]), TextOptions(**text), job["metric"], listed)
    if not Choice.load(folder):
        choose(folder, dataset, job["flags"]).save(folder)
    for spare in ("checkpoint_*_*.pt", "*.pt.tmp"):
        for file in (folder / CHECKPOINTS).glob(spare):
            file.unlink()
    # The first direction comes last, since its files show that the run is finished.
    for own, direction in reversed(folders_by_direction(folder, dataset)):
        is_tested = job["tested"] if own == folder else direction.can_score_test()
        if is_tested and (choice := Choice.load(own)):
            checkpoint = folder / CHECKPOINTS / choice.checkpoint
            lines = direction.searcher(checkpoint, "test", job["flags"]).outputs(choice.as_search)
            dataclasses.replace(choice, cpu_seconds=round(time.process_time(), 2)).save(own)
            write_lines(translations_file(own, "test"), lines)


def choose(folder: Path, dataset: Dataset, flags: Flags) -> Choice:
    """Returns the first direction's choice, and saves those of any others."""
    candidates = _candidates(folder / CHECKPOINTS, dataset.averaged_checkpoints)
    files = [folder / CHECKPOINTS / name for name in candidates]
    trials = {own: _Trials(d, files, flags) for own, d in folders_by_direction(folder, dataset)}
    merits = {n: [each.try_beams(n) for each in trials.values()] for n in candidates}
    name = max(merits, key=lambda name: tuple(map(sum, zip(*merits[name], strict=True))))
    first = trials.pop(folder)
    for own, each in trials.items():
        own.mkdir(exist_ok=True)
        each.settle(name, candidates[name], own).save(own)
    return first.settle(name, candidates[name], folder)


class _Trials:
    """One direction's validation set, under each checkpoint and search that is tried."""

    def __init__(self, dataset: Dataset, checkpoints: Sequence[Path], flags: Flags) -> None:
        self.dataset, self.by_row = dataset, dataset.validation_references()
        self.references = list(self.by_row.values())
        self.searchers = {file.name: dataset.searcher(file, "valid", flags) for file in checkpoints}
        self.outputs: dict[tuple[str, Search], list[str]] = {}
        self.merits = defaultdict[str, dict[Search, Merit]](dict)
        self.tried = defaultdict[str, dict[str, float]](dict)

    def try_beams(self, name: str) -> Merit:
        return max(self._try(name, Search(BEAM, each)) for each in self.dataset.length_penalties)

    def settle(self, name: str, updates: list[int], folder: Path) -> Choice:
        """On the best search for this checkpoint."""
        merits = self.merits[name]
        beam = max(merits, key=merits.__getitem__)
        for recall in self.dataset.recalls:
            self._try(name, Search(MBR, beam.lenpen, recall))
        search = max(merits, key=merits.__getitem__)
        self.searchers[name].keep(search, self.by_row)
        write_lines(translations_file(folder, "valid"), lines := self.outputs[name, search])
        scores = self.dataset.scores([lines[row] for row in self.by_row], self.references)
        found = scores, dict(self.tried), round(time.process_time(), 2)
        return Choice(name, updates, search.lenpen, *found, search.kind, search.recall)

    def _try(self, name: str, search: Search) -> Merit:
        dataset, measure = self.dataset, self.dataset.measure
        self.outputs[name, search] = lines = self.searchers[name].outputs(search)
        scored = [lines[row] for row in self.by_row]
        score = measure.score(measure.statistics(scored, self.references))
        ratio = length_ratio(scored, self.references)
        label = f"{MBR} {search.recall}" if search.kind == MBR else str(search.lenpen)
        logger.info(f"{name}, {search}: {measure.name} {score:.2f}, length ratio {ratio:.2f}")
        excess = max(ratio - dataset.longest_output, 0)  # if all are too long, the shortest wins
        self.tried[name][label], self.merits[name][search] = score, (-excess, score)
        return self.merits[name][search]


def _candidates(checkpoints: Path, averaged: int) -> dict[str, list[int]]:
    """The files to choose between, each with the updates that went into it."""
    candidates = {BEST: [updates_in(checkpoints / BEST)]}
    if averaged:
        end = updates_in(checkpoints / LAST)
        saved = {int(f.stem.split("_")[-1]): f for f in checkpoints.glob("checkpoint_*_*.pt")}
        saved[end] = checkpoints / LAST
        latest = sorted(update for update in saved if update <= end)[-averaged:]
        if latest != candidates[BEST]:
            average_checkpoints([saved[update] for update in latest], checkpoints / AVERAGE)
            candidates[AVERAGE] = latest
    return candidates


def average_checkpoints(files: Sequence[Path], out: Path) -> None:
    """The mean of the models' weights. All else is the last file's, its augmenters included."""
    state = read_checkpoint(files[-1])
    state.pop("last_optimizer_state", None)
    weights = state["model"]
    # Tied weights have several names. They stay one tensor, which the file then holds once.
    firsts: dict[tuple[object, ...], str] = {}
    tied = {
        name: firsts.setdefault((w.data_ptr(), w.shape, w.stride()), name)
        for name, w in weights.items()
        if w.is_floating_point()
    }
    sums = {name: weights[name].double() for name in firsts.values()}
    for file in files[:-1]:
        earlier = read_checkpoint(file)["model"]
        sums = {name: total + earlier[name] for name, total in sums.items()}
    means = {name: (total / len(files)).to(weights[name]) for name, total in sums.items()}
    weights.update({name: means[first] for name, first in tied.items()})
    write_checkpoint(state, out)


def updates_in(checkpoint: Path) -> int:
    return int(read_checkpoint(checkpoint)["optimizer_history"][-1]["num_updates"])


if __name__ == "__main__":
    layout, clock = "%(asctime)s | %(levelname)s | %(name)s | %(message)s", "%Y-%m-%d %H:%M:%S"
    logging.basicConfig(format=layout, datefmt=clock, level="INFO", stream=sys.stdout, force=True)
    decode(Path(sys.argv[1]))
