"""Time and peak tensor memory of an update, as ratios to label-smoothed cross-entropy.

Every setting trains on the same random batches, and the settings take turns, so that a change in
the machine's load falls on all alike. Prints a Markdown table.
"""

import argparse
import logging
import math
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from fairseq import options, tasks, utils
from fairseq.data import Dictionary, LanguagePairDataset
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer

from fairseq_s2sdm.plugin.matching_flags import settings_in_force
from fairseq_s2sdm.recipe.values import SAMPLING_INTERVAL, Model
from fairseq_s2sdm.training.flags import as_words, flags_of
from fairseq_s2sdm.training.methods import METHODS
from s2sdm.stages import MOST_STRENGTH

MODELS = {"small": " ".join(as_words(flags_of(Model()))), "iwslt": "--arch transformer_iwslt_de_en"}
NAMED = {name: " ".join(as_words(method.flags)) for name, method in METHODS.items()}
DM = f"{NAMED['dm']} --dm-strength {MOST_STRENGTH}"  # its dearest
FOUR_BY_FOUR = f"{DM} --dm-source-samples 4 --dm-target-samples 4"
SETTINGS = {
    "mle": NAMED["mle"],
    "default": DM,
    "recipe": f"{DM} --dm-sampling-interval {SAMPLING_INTERVAL}",
    "1x1": f"{DM} --dm-source-samples 1",
    "2x2": f"{DM} --dm-target-samples 2",
    "4x4": FOUR_BY_FOUR,
    "4x4-sliced": f"{FOUR_BY_FOUR} --dm-grid-slices 16",
    "dm-paper": f"{NAMED['dm-paper']} --dm-augmenter-warmup 0",
    "dm-paper-1": f"{NAMED['dm-paper']} --dm-augmenter-warmup 0 --dm-augmenter-interval 1",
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


def random_corpus(words: Dictionary, size: int, args: argparse.Namespace) -> LanguagePairDataset:
    """The sides start alike, in words of two spellings, so there are phrases and synonyms."""
    longest = max(args.source_length, args.target_length)
    text = torch.multinomial(1 / torch.arange(1, args.words // 2 - 1), size * longest, True)

    def sentences(limit: int) -> tuple[list[torch.Tensor], list[int]]:
        lengths = torch.randint(limit * 4 // 5, limit + 1, (size,)).tolist()
        spelt = (4 + 2 * text + torch.randint_like(text, 2)).view(size, -1)
        rows = (row[:length] for row, length in zip(spelt, lengths, strict=True))
        return [row.index_fill(0, torch.tensor(-1), words.eos()) for row in rows], lengths

    return LanguagePairDataset(
        *sentences(args.source_length), words, *sentences(args.target_length), words
    )


def seconds(trainer: Trainer, work: Callable[[], object]) -> float:
    # A CPU run has one thread, whose own clock other programs hardly disturb.
    clock = time.perf_counter if trainer.cuda else time.process_time
    start = clock()
    work()
    if trainer.cuda:
        torch.cuda.synchronize()
    return clock() - start


def update_seconds(trainer: Trainer, batch: dict) -> float:
    """The mean of as many updates as it takes for their kinds to repeat."""
    flags = settings_in_force(trainer.cfg.criterion)
    count = math.lcm(flags["dm_augmenter_interval"], flags["dm_sampling_interval"])
    work = partial(trainer.train_step, [batch])
    return statistics.fmean(seconds(trainer, work) for _ in range(count))


def one_round(trainers: dict[str, Trainer], batch: dict) -> dict[str, float]:
    """Each setting's update, and MLE's passes, forward and back, with no optimiser."""
    times = {name: update_seconds(trainer, batch) for name, trainer in trainers.items()}
    stock = trainers["mle"]
    sample = utils.move_to_cuda(batch) if stock.cuda else batch
    source = sample["net_input"]["src_tokens"], sample["net_input"]["src_lengths"]
    passes = {
        "encoder": lambda: stock.model.encoder(*source)["encoder_out"][0].mean().backward(),
        "both": lambda: stock.criterion(stock.model, sample)[0].backward(),
    }
    return times | {name: seconds(stock, work) for name, work in passes.items()}


def bare_seconds(trainer: Trainer, times: dict[str, float]) -> float:
    """An update with N stock encoder passes and N × M decoder passes, and nothing added."""
    settings = trainer.get_criterion().matcher.settings
    sources = 1 + (settings.source_samples - 1) / settings.sampling_interval
    targets = settings.target_samples
    decoder = times["both"] - times["encoder"]
    return times["mle"] + (sources - 1) * times["encoder"] + (sources * targets - 1) * decoder


def peak_bytes(trainer: Trainer, batch: dict) -> int:
    """Weights, optimiser states and the most that an update holds on top of them."""
    trainer.zero_grad()
    with torch.profiler.profile(profile_memory=True) as profile:
        update_seconds(trainer, batch)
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
    used = args.sentences * (args.rounds + 1)
    corpus = random_corpus(trainers["mle"].task.target_dictionary, max(used, 2000), args)
    for trainer in trainers.values():
        trainer.task.datasets["train"] = corpus
    rows = torch.arange(used).view(-1, args.sentences).tolist()
    batches = [corpus.collater([corpus[row] for row in own]) for own in rows]
    rounds = [one_round(trainers, batch) for batch in batches][1:]
    memory = {name: peak_bytes(trainer, batches[0]) for name, trainer in trainers.items()}

    print("| Setting | Time | Memory | Time over its bare passes |\n|---|---|---|---|")
    for name, trainer in trainers.items():
        time_ratio = statistics.median(each[name] / each["mle"] for each in rounds)
        over = ""
        if "distribution_matching" in SETTINGS[name]:
            over = f"{statistics.median(t[name] / bare_seconds(trainer, t) for t in rounds):.2f}"
        print(f"| {name} | {time_ratio:.2f} | {memory[name] / memory['mle']:.2f} | {over} |")
    base = statistics.median(each["mle"] for each in rounds)
    print(f"\nmle: {base:.3f} s and {memory['mle'] / 2**20:,.0f} MiB an update")


if __name__ == "__main__":
    main()
