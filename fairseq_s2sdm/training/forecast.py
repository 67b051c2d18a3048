"""About how long `s2sdm train` will take on this processor, before it starts.

One small layer is timed, and the run is counted in such layers. The counts are fitted to the
recipe's runs. Other architectures and GPUs are left to the line of progress.
"""

import functools
import math
import time
from argparse import Namespace
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from fairseq_s2sdm.recipe.effort import COST_OF_WIDTH
from fairseq_s2sdm.speed.arithmetic import Arithmetic, has_bfloat16, onednn_is_quicker
from fairseq_s2sdm.text.binarized import lengths_of
from fairseq_s2sdm.training.datasets.text import TextDataset
from fairseq_s2sdm.training.members import environments_for
from fairseq_s2sdm.training.plan import check_with_fairseq
from fairseq_s2sdm.training.run import Run
from fairseq_s2sdm.training.shared_flags import VALIDATIONS, updates_per_epoch

WIDTH, INNER = 128, 384  # of the feed-forward layer that is timed
TIMED_TOKENS, TIMINGS = 1024, 60  # the least of so many is steady on a busy machine
ENCODER_LAYER, DECODER_LAYER = 6, 9  # at that width
GREEDY, FINAL_SEARCH = 2, 20  # what a token's search costs, against training on it
AN_UPDATE = 300  # in tokens, what one costs however small its batch
MOST_USEFUL_THREADS = 8


def forecast(runs: Sequence[Run]) -> str:
    """`runs` are a model's members."""
    first, environments = runs[0], environments_for(runs)
    on_gpu = torch.cuda.is_available() and "--cpu" not in first.flags
    if (
        on_gpu
        or not isinstance(first.dataset, TextDataset)
        or first.flags["--arch"] != "transformer"
    ):
        return "Its line of progress will soon say how long it takes."
    alone = _speed_of(environments_for([first])[0])
    training, search = _seconds_of(first)
    turns = math.ceil(len(runs) / len(environments))
    seconds = turns * training / _speed_of(environments[0]) + len(runs) * search / alone
    if first.reverse:
        seconds += _seconds_of(first.reverse)[0] / alone
    return f"In all, that takes about {in_words(seconds)} here."


def in_words(seconds: float) -> str:
    if (minutes := seconds / 60) < 1.5:
        return "a minute"
    if minutes < 100:
        return f"{round(minutes) if minutes < 20 else 5 * round(minutes / 5)} minutes"
    return f"{round(minutes / 30) / 2:g} hours"


def _speed_of(environment: dict[str, str]) -> float:
    """Much of a small model's update is Python's, which threads do not share."""
    return math.sqrt(min(int(environment["OMP_NUM_THREADS"]), MOST_USEFUL_THREADS))


def _seconds_of(run: Run) -> tuple[float, float]:
    """For training and for the final search, on one thread."""
    dataset = run.dataset
    assert isinstance(dataset, TextDataset)
    model = check_with_fairseq(run.flags, dataset, "this run")
    width, inner = model.encoder_embed_dim, model.encoder_ffn_embed_dim
    weights = width * (2 * width + inner) / (WIDTH * (2 * WIDTH + INNER))
    layers = ENCODER_LAYER * model.encoder_layers + DECODER_LAYER * model.decoder_layers
    logits = width * len(dataset.folder.target_dictionary) / (WIDTH * INNER)
    bfloat16 = has_bfloat16() and "--cpu-fp32" not in run.flags
    a_token = (layers * weights ** (COST_OF_WIDTH / 2) + logits) * _seconds_a_token(bfloat16)
    valid, test = (
        sum(lengths_of(d.target_ids(split)).sum() for d in dataset.folders if split in d.splits)
        for split in ("valid", "test")
    )
    batch = np.maximum(*dataset.training_lengths()).sum() / updates_per_epoch(dataset, run.flags)
    trained = run.planned_updates * (batch * _passes(model) + AN_UPDATE)
    validated, searched = GREEDY * VALIDATIONS * valid, FINAL_SEARCH * (valid + test)
    return a_token * (trained + validated), a_token * searched


def _passes(model: Namespace) -> float:
    if model.criterion == "distribution_matching":
        return 1 + ((model.dm_source_samples or 2) - 1) / (model.dm_sampling_interval or 1)
    return 1 if "cross_entropy" in model.criterion else 2


@functools.cache
def _seconds_a_token(bfloat16: bool) -> float:
    """Forwards and backwards through the layer."""
    layer = nn.Sequential(
        nn.LayerNorm(WIDTH), nn.Linear(WIDTH, INNER), nn.ReLU(), nn.Linear(INNER, WIDTH)
    )
    in_fp32 = Arithmetic.ONEDNN if onednn_is_quicker() else Arithmetic.PLAIN
    arithmetic = Arithmetic.BFLOAT16 if bfloat16 else in_fp32
    tokens, threads, timings = torch.randn(TIMED_TOKENS, WIDTH), torch.get_num_threads(), []
    torch.set_num_threads(1)
    for _ in range(TIMINGS):
        began = time.perf_counter()
        with arithmetic():
            loss = (tokens + layer(tokens)).sum()
        with arithmetic.backward():
            loss.backward()
        timings.append(time.perf_counter() - began)
    torch.set_num_threads(threads)
    return min(timings) / TIMED_TOKENS
