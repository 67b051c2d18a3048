"""After training, validation chooses the weights and the search that decode the test set.

    python -m fairseq_s2sdm.training.decoding RUN_FOLDER

The best checkpoint competes with the mean of the last few, at each length penalty of the beam.
Consensus is then tried on the winner.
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


def write_job(folder: Path, dataset: Dataset, flags: Flags, *, tested: bool) -> None:
    """What this module's command needs to know."""
    job = {"data": str(dataset.folder.path.resolve()), "flags": flags, "tested": tested}
    write_json(folder / JOB_FILE, job | dataset.arguments())


def decode(folder: Path) -> None:
    job = read_json(folder / JOB_FILE)
    files = {"bpe_codes", "sentencepiece_model"}
    text = job["options"] | {key: Path(v) for key in files if (v := job["options"].get(key))}
    utils.import_user_module(Namespace(user_dir=job["flags"].get("--user-dir")))
    dataset = open_dataset(Path(job["data"]), TextOptions(**text), job["metric"])
    if not (choice := Choice.load(folder)):
        choice = choose(folder, dataset, job["flags"])
        choice.save(folder)
    for spare in ("checkpoint_*_*.pt", "*.pt.tmp"):
        for file in (folder / CHECKPOINTS).glob(spare):
            file.unlink()
    if job["tested"]:
        searcher = dataset.searcher(folder / CHECKPOINTS / choice.checkpoint, "test", job["flags"])
        lines = searcher.outputs(choice.as_search)
        dataclasses.replace(choice, cpu_seconds=round(time.process_time(), 2)).save(folder)
        write_lines(translations_file(folder, "test"), lines)


def choose(folder: Path, dataset: Dataset, flags: Flags) -> Choice:
    by_row, measure = dataset.validation_references(), dataset.measure
    references = list(by_row.values())
    candidates = _candidates(folder / CHECKPOINTS, dataset.averaged_checkpoints)
    searchers = {n: dataset.searcher(folder / CHECKPOINTS / n, "valid", flags) for n in candidates}
    outputs, merits, tried = {}, {}, defaultdict[str, dict[str, float]](dict)

    def attempt(name: str, search: Search) -> None:
        outputs[name, search] = lines = searchers[name].outputs(search)
        scored = [lines[row] for row in by_row]
        score = measure.score(measure.statistics(scored, references))
        ratio = length_ratio(scored, references)
        label = f"{MBR} {search.recall}" if search.kind == MBR else str(search.lenpen)
        logger.info(f"{name}, {search}: {measure.name} {score:.2f}, length ratio {ratio:.2f}")
        excess = max(ratio - dataset.longest_output, 0)  # if all are too long, the shortest wins
        tried[name][label], merits[name, search] = score, (-excess, score)

    for name in candidates:
        for penalty in dataset.length_penalties:
            attempt(name, Search(BEAM, penalty))
    name, beam = max(merits, key=merits.__getitem__)
    for recall in dataset.recalls:
        attempt(name, Search(MBR, beam.lenpen, recall))
    name, search = max(merits, key=merits.__getitem__)
    searchers[name].keep(search, by_row)
    write_lines(translations_file(folder, "valid"), lines := outputs[name, search])
    scores = dataset.scores([lines[row] for row in by_row], references)
    found = scores, dict(tried), round(time.process_time(), 2)
    return Choice(name, candidates[name], search.lenpen, *found, search.kind, search.recall)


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
