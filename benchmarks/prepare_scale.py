"""Measures the CPU time and peak memory of `s2sdm prepare` on synthetic corpora.

    python benchmarks/prepare_scale.py 100000 1000000 [--subwords sentencepiece]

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

WORD_TYPES = 300_000  # in each language
SYLLABLES = [first + second for first in ["", *"bdfghklmnprstwz"] for second in "aeiouäü"]
PAIRS_AT_ONCE = 10_000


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


def measure(pairs: int, subwords: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        write_corpus(corpus := Path(folder, "pairs.tsv"), pairs)
        command = [str(Path(sys.executable).with_name("s2sdm")), "prepare", "-s", "de", "-t", "en"]
        command += ["--train", str(corpus), "--out", f"{folder}/data", "--subwords", subwords]
        _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
        if status:
            sys.exit("s2sdm prepare failed")
        megabytes = corpus.stat().st_size / 1e6
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (
        f"{pairs:,} pairs ({megabytes:.0f} MB), {subwords}: "
        f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU, {peak_bytes / 1e9:.2f} GB at the peak"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sizes", nargs="+", type=int, metavar="PAIRS")
    parser.add_argument("--subwords", choices=["bpe", "sentencepiece"], default="bpe")
    args = parser.parse_args()
    for size in args.sizes:
        print(measure(size, args.subwords), flush=True)
