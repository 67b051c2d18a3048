"""Measures the CPU time and peak memory of preparing and training on synthetic corpora.

    python benchmarks/corpus_scale.py 100000 1000000 [--subwords sentencepiece]

Each corpus is one TSV file, so the run includes dropping duplicates and splitting. Its words
follow Zipf's law, and a sentence has 20 on average, as in news text.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy

from fairseq_s2sdm.recipe.values import Model
from fairseq_s2sdm.training.flags import as_words, flags_of

WORD_TYPES = 300_000  # in each language
SYLLABLES = [first + second for first in ["", *"bdfghklmnprstwz"] for second in "aeiouäü"]
PAIRS_AT_ONCE = 10_000
TRAINING = (
    "--user-dir fairseq_s2sdm --criterion distribution_matching --dm-strength 0.8 "
    f"{' '.join(as_words(flags_of(Model())))} --share-all-embeddings --optimizer adam --lr 0.001 "
    "--max-tokens 500 --disable-validation --no-save --num-workers 0 --cpu"
)


def invent_words(rng: numpy.random.Generator) -> numpy.ndarray:
    """The commoner a word, the shorter."""
    lengths = 1 + numpy.log10(numpy.arange(1, WORD_TYPES + 1)).astype(int)
    syllables = rng.integers(len(SYLLABLES), size=(WORD_TYPES, lengths.max())).tolist()
    words = (
        "".join(SYLLABLES[s] for s in row[:n]) for row, n in zip(syllables, lengths, strict=True)
    )
    return numpy.array(list(words), dtype=object)


def write_corpus(path: Path, pairs: int) -> None:
    rng = numpy.random.default_rng(1)
    vocabularies = invent_words(rng), invent_words(rng)
    frequencies = 1 / numpy.arange(1, WORD_TYPES + 1)
    with path.open("w", encoding="utf-8") as file:
        file.write("de\ten\n")
        for start in range(0, pairs, PAIRS_AT_ONCE):
            lengths = rng.integers(5, 36, size=min(PAIRS_AT_ONCE, pairs - start))
            ranks = rng.choice(WORD_TYPES, size=lengths.sum(), p=frequencies / frequencies.sum())
            for sentence in numpy.split(ranks, lengths.cumsum()[:-1]):
                source, target = (" ".join(words[sentence]).capitalize() for words in vocabularies)
                file.write(f"{source}.\t{target}.\n")


def cost_of(command: str, *arguments: str) -> str:
    program = Path(sys.executable).with_name(command)
    one_thread = {**os.environ, "OMP_NUM_THREADS": "1"}
    process = subprocess.Popen([program, *arguments], stdout=sys.stderr, env=one_thread)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{usage.ru_utime + usage.ru_stime:.0f} s, {peak_bytes / 1e9:.2f} GB"


def measure(pairs: int, subwords: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        write_corpus(corpus := Path(folder, "pairs.tsv"), pairs)
        data = f"{folder}/data"
        preparing = f"prepare -s de -t en --subwords {subwords}".split()
        return [
            f"{pairs:,} ({corpus.stat().st_size / 1e6:.0f} MB)",
            cost_of("s2sdm", *preparing, "--train", str(corpus), "--out", data),
            cost_of("fairseq-train", data, *TRAINING.split(), "--max-update", "1"),
            cost_of("fairseq-train", data, *TRAINING.split(), "--max-update", "200"),
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sizes", nargs="+", type=int, metavar="PAIRS")
    parser.add_argument("--subwords", choices=["bpe", "sentencepiece"], default="bpe")
    args = parser.parse_args()
    print("| Pairs | `prepare` | Start and one update | Start and 200 updates |\n|---|---|---|---|")
    for size in args.sizes:
        print(f"| {' | '.join(measure(size, args.subwords))} |", flush=True)
