"""The CPU seconds of the commands that translate or score text, on one and on many of a test set.

    python benchmarks/commands.py MODEL DATA

Each has one thread, and its time includes its start. The last row is one call of the Python API,
with the model loaded.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from tabulate import tabulate

from fairseq_s2sdm import Translator
from fairseq_s2sdm.files import write_lines
from fairseq_s2sdm.text.folder import DataFolder

S2SDM = Path(sys.executable).with_name("s2sdm")
ON_LINES = {
    "translate --search beam": "{model} --input source",
    "translate --search mbr": "{model} --input source",
    "rescore": "{model} --source source --nbest nbest",
    "score": "reference --references reference --target-lang {language}",
}


def cost_of(command: str, arguments: str, folder: str, **names: object) -> float:
    words = [word.format(**names) for word in f"{command} {arguments}".split()]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run(
        [S2SDM, *words], cwd=folder, env=one_thread, stdout=subprocess.DEVNULL, check=True
    )
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a model folder")
    parser.add_argument("data", type=Path)
    parser.add_argument("--lines", type=int, default=1000)
    args = parser.parse_args()
    torch.set_num_threads(1)
    data, translator = DataFolder.open(args.data), Translator(args.model, search="beam")
    names = {"model": args.model.resolve(), "language": data.target_lang}
    sources = data.sources("test")[: args.lines]
    references = [own[0] for own in data.all_references("test")]
    translator.translate(["a"])  # loads the tokenisers
    columns = []
    with tempfile.TemporaryDirectory() as folder:
        for size in (1, len(sources)):
            write_lines(Path(folder, "source"), sources[:size])
            write_lines(Path(folder, "reference"), references[:size])
            nbest = (f"{row} ||| {line} ||| 0 ||| 0" for row, line in enumerate(references[:size]))
            write_lines(Path(folder, "nbest"), nbest)
            costs = [cost_of(*each, folder, **names) for each in ON_LINES.items()]
            start = time.process_time()
            translator.translate(sources[:size])
            columns.append([*costs, time.process_time() - start])
    rows = list(zip([*ON_LINES, "Translator.translate"], *columns, strict=True))
    headers = "Command", "One line", f"{len(sources):,} lines"
    print(tabulate(rows, headers, "github", ".2f"))


if __name__ == "__main__":
    main()
