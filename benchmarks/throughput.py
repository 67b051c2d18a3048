"""Target tokens a CPU second on real text: stock MLE against ours, or ours against other methods.

    python benchmarks/throughput.py DATA [--methods]

Each setting trains the default model on one thread, in a process of its own, since the
allocator's settings hold for a whole process. They take turns of a few updates, so that a change
in the machine's load falls on all alike.
"""

import argparse
import itertools
import logging
import multiprocessing
import operator
import statistics
import time
from multiprocessing.connection import Connection
from pathlib import Path

import torch
from fairseq import options, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer
from tabulate import tabulate

from fairseq_s2sdm.text import recipe
from fairseq_s2sdm.text.folder import DataFolder

OURS = f"--task s2sdm_translation {recipe.POSITIONS}"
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
    "one-pass": f"{MATCHING} --dm-source-samples 1",
}


def serve(words: list[str], updates: int, connection: Connection) -> None:
    logging.disable(logging.INFO)
    torch.set_num_threads(1)
    arguments = options.parse_args_and_arch(options.get_training_parser(), words)
    cfg = convert_namespace_to_omegaconf(arguments)
    task = tasks.setup_task(cfg.task)
    trainer = Trainer(cfg, task, task.build_model(cfg.model), task.build_criterion(cfg.criterion))
    epochs = trainer.get_train_iterator(1)
    batches = (batch for _ in itertools.count() for batch in epochs.next_epoch_itr())
    trainer.begin_epoch(1)
    while connection.recv():
        start, tokens = time.process_time(), 0
        for batch in itertools.islice(batches, updates):
            trainer.train_step([batch])
            tokens += batch["ntokens"]
        connection.send(tokens / (time.process_time() - start))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--updates", type=int, default=20, help="in a turn")
    parser.add_argument("--methods", action="store_true", help=f"time {', '.join(METHODS)}")
    args = parser.parse_args()
    settings = METHODS if args.methods else SETTINGS
    data = DataFolder.open(args.data)
    tokens = sum(map(len, data.target_ids("train")))
    model = recipe.model_flags(tokens, joined_dictionary=data.joined_dictionary, gpu=False)
    model = model.replace(recipe.POSITIONS, "")
    shared = f"{model} {recipe.training_flags(tokens)} --cpu --num-workers 0"
    shared += " --criterion label_smoothed_cross_entropy"

    context, workers = multiprocessing.get_context("spawn"), {}
    for name, flags in settings.items():
        workers[name], theirs = context.Pipe()
        words = [str(args.data), *f"{shared} {flags}".split()]
        context.Process(target=serve, args=(words, args.updates, theirs)).start()
        theirs.close()
    rates = {name: [] for name in settings}
    for _ in range(1 + args.rounds):  # the first warms up
        for name, worker in workers.items():
            worker.send(True)
            rates[name].append(worker.recv())
    for worker in workers.values():
        worker.send(False)

    # The turns of one round have the same batches.
    first = next(iter(rates.values()))[1:]
    rows = [
        (
            name,
            f"{statistics.median(own[1:]):,.0f}",
            f"{statistics.median(own[1:]) / statistics.median(first):.2f}",
            f"{statistics.median(map(operator.truediv, first, own[1:])):.2f}",
        )
        for name, own in rates.items()
    ]
    headers = ("Setting", "Target tokens a CPU second", "Ratio", "Time, turn by turn")
    print(tabulate(rows, headers, tablefmt="github", disable_numparse=True))


if __name__ == "__main__":
    main()
