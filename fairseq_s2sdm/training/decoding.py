"""After training, validation chooses the search that decodes the test set.

    python -m fairseq_s2sdm.training.decoding RUN_FOLDER

The best checkpoint is tried at each length penalty of the beam, and then by consensus. Several
directions each have their own search.
"""

import dataclasses
import functools
import logging
import sys
import time
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

from fairseq import utils

from fairseq_s2sdm.files import read_json, write_json, write_lines
from fairseq_s2sdm.metrics.wholeness import length_ratio
from fairseq_s2sdm.text.settings import TextOptions
from fairseq_s2sdm.training.datasets import open_dataset
from fairseq_s2sdm.training.datasets.base import Dataset
from fairseq_s2sdm.training.flags import Flags
from fairseq_s2sdm.translating.checkpoint_file import read_checkpoint
from fairseq_s2sdm.translating.practice import BEAM, MBR, RECALLS
from fairseq_s2sdm.translating.search import Search

logger = logging.getLogger(__name__)

CHECKPOINTS, JOB_FILE, CHOICE_FILE = "checkpoints", "decoding.json", "chosen.json"
BEST, LAST = "checkpoint_best.pt", "checkpoint_last.pt"

Merit = tuple[float, float]  # compared in order, and higher is better


@dataclass(frozen=True)
class Choice:
    checkpoint: str  # a file in the run's folder of checkpoints
    updates: list[int]  # of that checkpoint; a stored run may have the mean of several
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
    checkpoint = folder / CHECKPOINTS / BEST
    (_, first), *others = folders_by_direction(folder, dataset)
    for own, direction in others:
        own.mkdir(exist_ok=True)
        _choose_search(own, direction, checkpoint, flags).save(own)
    return _choose_search(folder, first, checkpoint, flags)


def _choose_search(folder: Path, dataset: Dataset, checkpoint: Path, flags: Flags) -> Choice:
    searcher, measure = dataset.searcher(checkpoint, "valid", flags), dataset.measure
    by_row = dataset.validation_references()
    references = list(by_row.values())
    outputs: dict[Search, list[str]] = {}
    tried: dict[str, float] = {}

    @functools.cache
    def merit(search: Search) -> Merit:
        outputs[search] = lines = searcher.outputs(search)
        scored = [lines[row] for row in by_row]
        score = measure.score(measure.statistics(scored, references))
        ratio = length_ratio(scored, references)
        logger.info(f"{search}: {measure.name} {score:.2f}, length ratio {ratio:.2f}")
        tried[f"{MBR} {search.recall}" if search.kind == MBR else str(search.lenpen)] = score
        return -max(ratio - dataset.longest_output, 0), score  # of the too long, the shortest wins

    beam = max((Search(BEAM, each) for each in dataset.length_penalties), key=merit)
    best = max([beam, *(Search(MBR, beam.lenpen, each) for each in dataset.recalls)], key=merit)
    searcher.keep(best, by_row)
    write_lines(translations_file(folder, "valid"), outputs[best])
    scores = dataset.scores([outputs[best][row] for row in by_row], references)
    found = scores, {BEST: tried}, round(time.process_time(), 2)
    return Choice(BEST, [updates_in(checkpoint)], best.lenpen, *found, best.kind, best.recall)


def updates_in(checkpoint: Path) -> int:
    return int(read_checkpoint(checkpoint)["optimizer_history"][-1]["num_updates"])


if __name__ == "__main__":
    layout, clock = "%(asctime)s | %(levelname)s | %(name)s | %(message)s", "%Y-%m-%d %H:%M:%S"
    logging.basicConfig(format=layout, datefmt=clock, level="INFO", stream=sys.stdout, force=True)
    decode(Path(sys.argv[1]))
