"""What `s2sdm serve` adds to the model's own time for a sentence, by the size of its memory.

    python benchmarks/serving.py MODEL DATA

Each test sentence goes by itself, over HTTP, to the route that the page calls. The model's time is
taken within the same request. Client and server share this process, so its CPU time counts both.
The memory is made of halves of training pairs.
"""

import argparse
import json
import random
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import torch
import waitress
from tabulate import tabulate

from fairseq_s2sdm import Translator
from fairseq_s2sdm.cli.serve import THREADS
from fairseq_s2sdm.colleagues.drafts import Drafter
from fairseq_s2sdm.colleagues.server import create_app
from fairseq_s2sdm.files import write_lines
from fairseq_s2sdm.text.folder import DataFolder

USERS = 20


def timed(work, *arguments, **settings):
    """The result, and milliseconds by the clock and of CPU."""
    start = np.array([time.perf_counter(), time.process_time()])
    result = work(*arguments, **settings)
    return result, 1000 * ([time.perf_counter(), time.process_time()] - start)


def write_memory(path, data, size):
    rng, pairs = (
        random.Random(1),
        list(zip(data.sources("train"), data.references("train"), strict=True)),
    )
    halves = (zip(*rng.sample(pairs, 2), strict=True) for _ in range(size))
    rows = ([a[: len(a) // 2] + b[len(b) // 2 :] for a, b in sides] for sides in halves)
    lines = ("\t".join(row).replace('"', "") for row in rows)
    write_lines(path, [f"{data.source_lang}\t{data.target_lang}", *lines])


def measure(model, memory, sentences):
    translator, own = Translator(model), []
    nbest = translator.nbest

    def timed_nbest(*arguments, **settings):
        found, spent = timed(nbest, *arguments, **settings)
        own.append(spent)
        return found

    translator.nbest = timed_nbest
    app = create_app(Drafter.open(translator, model, [], memory))
    server = waitress.create_server(app, host="127.0.0.1", port=0, threads=THREADS)
    threading.Thread(target=server.run, daemon=True).start()

    def post(route, record):
        address = f"http://127.0.0.1:{server.effective_port}/{route}"
        body, headers = json.dumps(record).encode(), {"Content-Type": "application/json"}
        with urlopen(Request(address, body, headers)) as response:
            return json.load(response)

    def draft(sentence):
        return post("drafts", {"lines": [sentence]})

    alone, whole = zip(*(timed(draft, each) for each in sentences), strict=True)
    model_time, added = np.median(own, axis=0)[1], np.array(whole) - own
    with ThreadPoolExecutor(USERS) as users:
        together = list(users.map(draft, sentences[:USERS]))
    same = sum(one == other for one, other in zip(alone, together, strict=False))
    _, approval = timed(post, "approve", {"source": sentences[0], "target": sentences[1]})
    return {
        "model, CPU ms": model_time,
        "added, CPU ms": np.median(added[:, 1]),
        "at most": added[:, 1].max(),
        "added, clock ms": np.median(added[:, 0]),
        "at most ": added[:, 0].max(),
        f"of {USERS} at once, as alone": same,
        "an approval, CPU ms": approval[1],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sentences", type=int, default=40)
    parser.add_argument("--pairs", type=int, nargs="+", default=[100, 10_000, 100_000])
    args = parser.parse_args()
    torch.set_num_threads(1)
    data, rows = DataFolder.open(args.data), []
    sentences = data.sources("test")[: args.sentences]
    with tempfile.TemporaryDirectory() as folder:
        for size in args.pairs:
            write_memory(memory := Path(folder, f"{size}.tsv"), data, size)
            rows.append({"pairs": size} | measure(args.model, memory, sentences))
    print(tabulate(rows, "keys", "github", floatfmt=".0f"))


if __name__ == "__main__":
    main()
