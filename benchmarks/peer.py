"""Test chrF++ against CPU time: eole, in an environment of its own, beside our comparisons.

    python -m venv eole && eole/bin/pip install eole==0.6.4 aiohttp
    python benchmarks/peer.py DATA COMPARISON... --eole eole/bin/eole --out peer

eole tries each setting briefly on the folder's raw text, and trains the best on validation for
longer. Validation then chooses its length penalty. Its time is that of training and of translating
the test set, on one thread; the search is free. Each COMPARISON is a folder of `s2sdm compare` on
the same DATA, perhaps with another --max-update. The command resumes after the last step it ended.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import sentencepiece
from matplotlib.figure import Figure
from tabulate import tabulate

from fairseq_s2sdm.files import file_lines, read_json, write_text
from fairseq_s2sdm.metrics.translation import metrics_for
from fairseq_s2sdm.text.folder import SPLITS, DataFolder


class Setting(NamedTuple):
    layers: int
    feed_forward: int
    dropout: float
    smoothing: float
    rate: float
    decay: float
    positions: str


# The first is the published Transformer-Tiny, but for a vocabulary and batches that suit so few
# pairs. The others are shallower and more smoothed, as our own recipe is.
SETTINGS = {
    "tiny": Setting(4, 256, 0.3, 0.1, 0.005, 0.0, "SinusoidalInterleaved"),
    "shallow": Setting(2, 512, 0.2, 0.2, 0.004, 0.1, "SinusoidalInterleaved"),
    "rotary": Setting(2, 512, 0.2, 0.2, 0.004, 0.1, "Rotary"),
}
WIDTH, SUBWORDS, BATCH_TOKENS = 128, 1500, 1500
CHECKPOINTS = 3  # of the long run
LENGTH_PENALTIES = (1.0, 1.5)
Point = tuple[float, float]  # CPU minutes and test chrF++


@dataclass
class Peer:
    command: Path
    data: DataFolder
    out: Path

    def __post_init__(self) -> None:
        """Writes each split in subwords, and their counts."""
        languages = {"src": self.data.source_lang, "tgt": self.data.target_lang}
        case = str.lower if self.data.lowercased else str
        texts = {
            f"{split}.{side}": list(map(case, file_lines(self.data.path / f"raw/{split}.{name}")))
            for split in SPLITS
            for side, name in languages.items()
        }
        training = texts["train.src"] + texts["train.tgt"]
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(training),
            model_prefix=self.out / "subwords",
            model_type="bpe",
            vocab_size=SUBWORDS,
            character_coverage=1,
            minloglevel=2,
        )
        self.subwords = sentencepiece.SentencePieceProcessor(str(self.out / "subwords.model"))
        for name, lines in texts.items():
            rows = self.subwords.encode(lines, out_type=str)
            write_text(self.out / name, "".join(" ".join(row) + "\n" for row in rows))
        counts = Counter(chain.from_iterable(self.subwords.encode(training, out_type=str)))
        write_text(self.out / "counts", "".join(f"{k}\t{n}\n" for k, n in counts.most_common()))

    def call(self, mode: str, name: str, config: dict[str, Any], last: Path) -> float:
        """Returns the CPU minutes that it took to write the `last` file, now or before."""
        if not (record := self.out / f"{name}.minutes").exists():
            write_text(path := self.out / f"{name}.yaml", json.dumps(config))  # YAML includes JSON
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
            with subprocess.Popen([self.command, mode, "-config", path], env=one_thread) as process:
                while mode == "train" and process.poll() is None:
                    if last.exists():
                        process.terminate()
                    time.sleep(1)
            if not last.exists() or (mode != "train" and process.returncode):
                sys.exit(f"eole failed on {path}")
            seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            write_text(record, str(seconds / 60))
        return read_json(record)

    def train(self, name: str, updates: int, interval: int, until: int) -> float:
        setting, run = SETTINGS[name], f"{name}-{updates}"
        training = {
            "model_path": str(self.out / run),
            "train_steps": updates,
            "save_checkpoint_steps": interval,
            "optim": "adamw",
            "adam_beta2": 0.98,
            "weight_decay": setting.decay,
            "learning_rate": setting.rate,
            "decay_method": "cosine",
            "warmup_steps": updates // 4,
            "max_grad_norm": 1,
            "param_init_method": "xavier_uniform",
            "dropout": [setting.dropout],
            "attention_dropout": [0.0],
            "label_smoothing": setting.smoothing,
            "batch_type": "tokens",
            "batch_size": BATCH_TOKENS,
            "normalization": "tokens",
            "bucket_size": self.data.size("train"),
            "num_workers": 0,
            "self_attn_backend": "pytorch",
            "log_attention_entropy": False,
        }
        model = {
            "architecture": "transformer",
            "layers": setting.layers,
            "hidden_size": WIDTH,
            "heads": 4,
            "transformer_ff": setting.feed_forward,
            "share_embeddings": True,
            "share_decoder_embeddings": True,
            "embeddings": {"word_vec_size": WIDTH, "position_encoding_type": setting.positions},
        }
        if setting.positions == "Rotary":
            model["rope_config"] = {"rotary_interleave": True}
        pairs = {f"path_{side}": str(self.out / f"train.{side}") for side in ("src", "tgt")}
        text = {"data": {"pairs": pairs}, "src_vocab": str(self.out / "counts")}
        config = text | {"share_vocab": True, "seed": 1, "training": training, "model": model}
        return self.call("train", run, config, self.out / run / f"step_{until}/config.json")

    def translate(self, run: str, update: int, split: str, penalty: float = 1.0) -> Point:
        name = f"{run}-{update}-{split}-{penalty}"
        config = {
            "model_path": str(self.out / run / f"step_{update}"),
            "src": str(self.out / f"{split}.src"),
            "output": str(output := self.out / f"{name}.txt"),
            "beam_size": 5,
            "alpha": penalty,
            "ban_unk_token": True,
            "batch_size": 64,
            "self_attn_backend": "pytorch",
        }
        minutes = self.call("predict", name, config, output)
        lines = [self.subwords.decode_pieces(line.split()) for line in file_lines(output)]
        references = self.data.all_references(split)
        return minutes, metrics_for(self.data)["chrf++"].corpus_score(lines, references)


def best_setting(peer: Peer, updates: int) -> str:
    rows = []
    for name in SETTINGS:
        minutes = peer.train(name, updates, updates, updates)
        rows.append((name, minutes, peer.translate(f"{name}-{updates}", updates, "valid")[1]))
    show(rows, "Valid")
    return max(rows, key=lambda row: row[2])[0]


def peer_curve(peer: Peer, name: str, updates: int, until: int) -> list[Point]:
    """The checkpoints of one run, at their shares of its time."""
    run, interval, points = f"{name}-{updates}", updates // CHECKPOINTS, []
    training = peer.train(name, updates, interval, until := until - until % interval)
    penalty = max(LENGTH_PENALTIES, key=lambda p: peer.translate(run, until, "valid", p)[1])
    for update in range(interval, until + 1, interval):
        decoding, score = peer.translate(run, update, "test", penalty)
        points.append((training * update / until + decoding, score))
    return points


def our_curves(comparisons: list[Path]) -> dict[str, list[Point]]:
    """A point is the mean over a comparison's seeds. Its time includes all of its decoding."""
    curves = defaultdict(list)
    for comparison in comparisons:
        runs = read_json(comparison / "results.json")["runs"]
        for method in {run["method"] for run in runs}:
            own = [run for run in runs if run["method"] == method]
            minutes = fmean(run["cpu_seconds"] / 60 for run in own)
            curves[method].append((minutes, fmean(run["test"]["chrf++"] for run in own)))
    return {f"s2sdm, {method}": sorted(curves[method]) for method in sorted(curves)}


def show(rows: list[tuple[str, float, float]], split: str) -> None:
    print(tabulate(rows, ("Run", "CPU minutes", f"{split} chrF++"), "github", ".1f"), "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("comparisons", type=Path, nargs="*")
    parser.add_argument("--eole", type=Path, required=True, help="its command")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--trial", type=int, default=600, help="updates of each setting")
    parser.add_argument("--setting", choices=SETTINGS, help="take this one, with no trials")
    parser.add_argument("--updates", type=int, default=3000, help="of the best setting")
    parser.add_argument("--until", type=int, help="stop it at this update's checkpoint")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    peer = Peer(args.eole, DataFolder.open(args.data), args.out.resolve())
    best = args.setting or best_setting(peer, args.trial)
    curves = {"eole": peer_curve(peer, best, args.updates, args.until or args.updates)}
    curves |= our_curves(args.comparisons)
    show([(name, *point) for name, own in curves.items() for point in own], "Test")
    axes = (figure := Figure(figsize=(4.5, 3.2), layout="constrained")).subplots()
    for name, own in curves.items():
        axes.plot(*zip(*own, strict=True), marker="o", label=name)
    axes.set(xlim=0, xlabel="CPU minutes", ylabel="Test chrF++")
    axes.legend()
    figure.savefig(args.out / "peer.png")


if __name__ == "__main__":
    main()
