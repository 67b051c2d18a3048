"""Target tokens a CPU second on real text: ours against stock MLE, other methods, or a release.

    python benchmarks/throughput.py DATA [--methods | --against CHECKOUT] [--flags="--cpu-fp32"]

Each setting trains the default model on one thread, in a process of its own, since the
allocator's settings hold for a whole process. They take turns of a few updates, so that a change
in the machine's load falls on all alike.
"""

import argparse
import importlib
import itertools
import logging
import multiprocessing
import operator
import os
import resource
import statistics
import sys
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from fairseq import options, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer
from tabulate import tabulate

OURS = "--task s2sdm_translation --aligned-start --spare-positions"
SETTINGS = {
    "stock fairseq, Adam": "--optimizer adam --required-batch-size-multiple 8",
    "ours, Adam": f"{OURS} --optimizer adam",
    "ours, Muon (the default)": OURS,
}
MATCHING = f"{OURS} --criterion distribution_matching --dm-strength 0.5"  # about a run's mean
METHODS = {
    "mle": OURS,
    "rdrop": f"{OURS} --criterion rdrop",
    "dm": MATCHING,
    "dm, as in the recipe": f"{MATCHING} --dm-sampling-interval 4",
    "one-pass": f"{MATCHING} --dm-source-samples 1",
}
WARMING_UPDATES = 30  # until the heap has grown and the common kernels are compiled


def default_flags(data: Path) -> str:
    """The recipe's model and training, for MLE under the stock task."""
    # Not at the top, since a worker runs this file with another checkout's package.
    from fairseq_s2sdm.recipe.values import model_for, training_for
    from fairseq_s2sdm.text.folder import DataFolder
    from fairseq_s2sdm.training.flags import as_words, flags_of, without

    folder = DataFolder.open(data)
    tokens = sum(map(len, folder.target_ids("train")))
    model = flags_of(model_for(tokens, joined_dictionary=folder.joined_dictionary))
    flags = " ".join(as_words(without(model, OURS.split()) | flags_of(training_for(tokens))))
    return f"{flags} --cpu --num-workers 0 --criterion label_smoothed_cross_entropy"


def start_training(words: list[str]) -> tuple[Trainer, Iterator[dict[str, Any]]]:
    importlib.import_module("fairseq_s2sdm")
    logging.disable(logging.INFO)
    torch.set_num_threads(1)
    arguments = options.parse_args_and_arch(options.get_training_parser(), words)
    cfg = convert_namespace_to_omegaconf(arguments)
    task = tasks.setup_task(cfg.task)
    trainer = Trainer(cfg, task, task.build_model(cfg.model), task.build_criterion(cfg.criterion))
    epochs = trainer.get_train_iterator(1)
    batches = (batch for _ in itertools.count() for batch in epochs.next_epoch_itr())
    trainer.begin_epoch(1)
    return trainer, batches


def serve(words: list[str], connection: Connection) -> None:
    trainer, batches = start_training(words)
    while updates := connection.recv():
        start, tokens = time.process_time(), 0
        for batch in itertools.islice(batches, updates):
            trainer.train_step([batch])
            tokens += batch["ntokens"]
        connection.send(tokens / (time.process_time() - start))
    connection.send(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)


def start_worker(words: list[str], checkout: Path | None) -> Connection:
    """It imports the package from the `checkout`, if there is one."""
    ours, theirs = multiprocessing.Pipe()
    first = [str(checkout), str(checkout / "compat")] if checkout else []
    variables = {"PYTHONPATH": os.pathsep.join(first)} if checkout else {}
    with mock.patch("sys.path", first + sys.path), mock.patch.dict(os.environ, variables):
        multiprocessing.get_context("spawn").Process(target=serve, args=(words, theirs)).start()
    theirs.close()
    return ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--updates", type=int, default=20, help="in a turn")
    parser.add_argument("--methods", action="store_true", help=f"time {', '.join(METHODS)}")
    parser.add_argument("--against", type=Path, help="time mle and dm in this checkout too")
    parser.add_argument("--flags", default="", help="for our task in this checkout")
    args = parser.parse_args()
    shared = default_flags(args.data)

    def worker(flags: str, checkout: Path | None = None) -> Connection:
        own = args.flags if OURS in flags and not checkout else ""
        return start_worker([str(args.data), *f"{shared} {flags} {own}".split()], checkout)

    if args.against:
        for name in ("mle", "dm"):
            before = worker(METHODS[name], args.against)
            race({f"{name}, before": before, name: worker(METHODS[name])}, args)
    else:
        settings = METHODS if args.methods else SETTINGS
        race({name: worker(flags) for name, flags in settings.items()}, args)


def race(workers: dict[str, Connection], args: argparse.Namespace) -> None:
    def ask(worker: Connection, updates: int) -> float:
        worker.send(updates)
        return worker.recv()

    turns = [WARMING_UPDATES] + args.rounds * [args.updates]
    # The turns of one round have the same batches.
    rounds = [[ask(worker, updates) for worker in workers.values()] for updates in turns][1:]
    rates, rows = list(zip(*rounds, strict=True)), []
    for (name, worker), own in zip(workers.items(), rates, strict=True):
        ratios = list(map(operator.truediv, own, rates[0]))
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        rows.append((name, f"{statistics.median(own):,.0f}", spread, f"{ask(worker, 0):.2f}"))
    headers = ("Setting", "Target tokens a CPU second", "Ratio, turn by turn", "Peak GiB")
    print(tabulate(rows, headers, tablefmt="github", disable_numparse=True))


if __name__ == "__main__":
    main()
