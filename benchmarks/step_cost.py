"""Time and peak tensor memory of an update, as ratios to label-smoothed cross-entropy.

Every setting trains on the same random batches, and the settings take turns, so that a change in
the machine's load falls on all alike. Prints a Markdown table.
"""

import argparse
import logging
import statistics
import tempfile
import time
from pathlib import Path

import torch
from fairseq import options, tasks
from fairseq.data import LanguagePairDataset
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer

from fairseq_s2sdm.experiments.flags import as_words
from fairseq_s2sdm.experiments.planning.methods import METHODS

SMALL = " ".join(
    f"--{side}-{size}"
    for side in ("encoder", "decoder")
    for size in ("layers 2", "embed-dim 128", "ffn-embed-dim 512", "attention-heads 4")
)
MODELS = {"small": f"--arch transformer {SMALL}", "iwslt": "--arch transformer_iwslt_de_en"}
NAMED = {name: " ".join(as_words(method.flags)) for name, method in METHODS.items()}
DM = f"{NAMED['dm']} --dm-augmenter-warmup 0"
SETTINGS = {
    "mle": NAMED["mle"],
    "warm-up": f"{NAMED['dm']} --dm-augmenter-warmup 1000",
    "default": DM,
    "1x1": f"{DM} --dm-source-samples 1",
    "2x2": f"{DM} --dm-target-samples 2",
    "4x4": f"{DM} --dm-source-samples 4 --dm-target-samples 4",
    "source-only": f"{DM} --dm-target-augmenter none",
    "dm-paper": f"{NAMED['dm-paper']} --dm-augmenter-warmup 0",
    "rdrop": NAMED["rdrop"],
    "simcut": NAMED["simcut"],
}


def build_trainer(folder: Path, flags: str) -> Trainer:
    common = (
        "-s de -t en --share-all-embeddings --dropout 0.3 --label-smoothing 0.1 --optimizer adam "
        "--lr 0.0001 --max-tokens 1000000 --distributed-world-size 1"
    )
    words = [str(folder), *f"{common} {flags}".split()]
    cfg = convert_namespace_to_omegaconf(
        options.parse_args_and_arch(options.get_training_parser(), words)
    )
    task = tasks.setup_task(cfg.task)
    return Trainer(cfg, task, task.build_model(cfg.model), task.build_criterion(cfg.criterion))


def random_batch(task: tasks.FairseqTask, args: argparse.Namespace) -> dict:
    def sentences(longest: int) -> tuple[list[torch.Tensor], list[int]]:
        lengths = torch.randint(longest * 4 // 5, longest + 1, (args.sentences,)).tolist()
        rows = [torch.randint(4, args.words, (length,)) for length in lengths]
        return [row.index_fill(0, torch.tensor(-1), 2) for row in rows], lengths

    words = task.target_dictionary
    pairs = LanguagePairDataset(
        *sentences(args.source_length), words, *sentences(args.target_length), words
    )
    return pairs.collater([pairs[index] for index in range(len(pairs))])


def seconds(trainer: Trainer, batch: dict) -> float:
    # A CPU run has one thread, whose own clock other programs hardly disturb.
    clock = time.perf_counter if trainer.cuda else time.process_time
    start = clock()
    trainer.train_step([batch])
    if trainer.cuda:
        torch.cuda.synchronize()
    return clock() - start


def peak_bytes(trainer: Trainer, batch: dict) -> int:
    """Weights, optimiser states and the most that an update holds on top of them."""
    trainer.zero_grad()
    with torch.profiler.profile(profile_memory=True) as profile:
        trainer.train_step([batch])
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    device = torch.autograd.DeviceType.CUDA if trainer.cuda else torch.autograd.DeviceType.CPU
    changes = [e.nbytes() for e in events if e.name() == "[memory]" and e.device_type() == device]
    return int(torch.tensor(changes).cumsum(0).max()) + bytes_in(trainer)


def bytes_in(trainer: Trainer) -> int:
    def tensors(value: object) -> list[torch.Tensor]:
        if isinstance(value, dict):
            return [tensor for each in value.values() for tensor in tensors(each)]
        return [value] if isinstance(value, torch.Tensor) else []

    parts = (trainer.get_model(), trainer.get_criterion(), trainer.optimizer)
    held = {t.data_ptr(): t.nbytes for part in parts for t in tensors(part.state_dict())}
    return sum(held.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, default="small")
    parser.add_argument("--words", type=int, default=10_000)
    parser.add_argument("--sentences", type=int, default=64)
    parser.add_argument("--source-length", type=int, default=25)
    parser.add_argument("--target-length", type=int, default=25)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--fp16", action="store_true")
    args = parser.parse_args()
    logging.disable(logging.INFO)
    torch.set_num_threads(1)
    torch.manual_seed(1)

    flags = MODELS[args.model] + " --fp16 --fp16-init-scale 1" * args.fp16
    with tempfile.TemporaryDirectory() as folder:
        for language in ("de", "en"):
            entries = "".join(f"w{number} 1\n" for number in range(4, args.words))
            Path(folder, f"dict.{language}.txt").write_text(entries)
        names = dict.fromkeys(["mle", *args.settings])
        trainers = {n: build_trainer(Path(folder), f"{flags} {SETTINGS[n]}") for n in names}
    batches = [random_batch(trainers["mle"].task, args) for _ in range(args.rounds + 1)]
    rounds = [{n: seconds(t, batch) for n, t in trainers.items()} for batch in batches][1:]
    memory = {name: peak_bytes(trainer, batches[0]) for name, trainer in trainers.items()}

    print("| Setting | Time | Memory |\n|---|---|---|")
    for name in names:
        time_ratio = statistics.median(each[name] / each["mle"] for each in rounds)
        print(f"| {name} | {time_ratio:.2f} | {memory[name] / memory['mle']:.2f} |")
    base = statistics.median(each["mle"] for each in rounds)
    print(f"\nmle: {base:.3f} s and {memory['mle'] / 2**20:,.0f} MiB an update")


if __name__ == "__main__":
    main()
