"""Matching's loss for the default model as one graph of `torch.compile`, and whether that pays.

    python benchmarks/compiled.py DATA

Training packs its tokens and takes the softmax in chunks, so its shapes hang on the data. Here a
batch is padded to one of a few shapes, and the same estimator scores the grid whole. The script
counts an epoch's shapes, compiles the commonest, and times its loss and gradients on one thread.
"""

import argparse
import itertools
import os
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from fairseq.utils import make_positions
from tabulate import tabulate
from throughput import MATCHING, default_flags, start_training
from torch import Tensor

from fairseq_s2sdm.plugin.data import batch_of
from fairseq_s2sdm.plugin.model import FairseqModel
from s2sdm.batch import Batch
from s2sdm.estimator import score_pairs
from s2sdm.grid import Chunk, Scored, decode_grid
from s2sdm.matcher import Augmented
from s2sdm.padding import rounded_up
from s2sdm.settings import Settings
from s2sdm.softmax import Reading

BITS = 2  # significant ones, in each size: 16, 24, 32, 48 and so on


class TraceableModel(FairseqModel):
    """fairseq's layers. Its encoder and decoder themselves branch on whether there is padding."""

    def encode(self, batch: Batch, sources: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        x, padding = self.embed(self.encoder, sources), sources.eq(batch.pad)
        for layer in self.encoder.layers:
            x = layer(x, padding)
        return self.encoder.layer_norm(x)[:, rows], padding[rows]

    def decode(self, batch: Batch, previous: Tensor, encoded: tuple[Tensor, Tensor]) -> Tensor:
        x = self.embed(self.decoder, previous)
        future = torch.ones(len(x), len(x), dtype=torch.bool, device=x.device).triu(1)
        for layer in self.decoder.layers:
            x = layer(x, *encoded, self_attn_mask=future)[0]
        return self.decoder.layer_norm(x).transpose(0, 1)

    @staticmethod
    def embed(half: Any, tokens: Tensor) -> Tensor:
        """As (time, rows, width)."""
        positions = half.embed_positions.weights[make_positions(tokens, half.padding_idx)]
        x = half.embed_scale * half.embed_tokens(tokens) + positions
        return half.dropout_module(x).transpose(0, 1)


@dataclass(frozen=True)
class WholeGrid(Chunk):
    """It has every position. Where nothing is scored, the logits are zero and so agree."""

    agreement: Tensor  # as a number, each new value would need a new graph

    def read(self, whole: Tensor | None = None, *, compare: bool = False) -> Reading:
        """By autograd, whose steps the compiler fuses."""
        log_probs = self.logits.float().log_softmax(dim=2)  # (positions, views, vocabulary)
        views = log_probs.size(1)
        scores = log_probs.gather(2, self.labels.view(-1, 1, 1).expand(-1, views, 1)).squeeze(2)
        leads = log_probs - log_probs.mean(dim=1, keepdim=True)
        divergence = self.agreement * (log_probs.exp() * leads).sum() / max(1, views - 1)
        return Reading(scores, log_probs.sum(dim=2), log_probs[:0], divergence)

    def by_sentence(self, values: Tensor) -> Tensor:
        return values.unflatten(0, self.scored.shape) * self.scored.unsqueeze(2)


def score_whole(
    model: Any, batch: Batch, sources: Tensor, targets: Tensor, loss_of: Any, _: int
) -> Scored:
    """In place of `score_grid`."""
    grid = decode_grid(model, batch, sources, targets)
    logits = (grid.project(grid.features) * grid.scored[..., None, None]).flatten(0, 1)
    labels = grid.targets.flatten()
    return loss_of(WholeGrid(slice(None), 0, grid.scored, (), labels, logits, model.agreement))


def bucketed(augmented: Augmented) -> Augmented:
    """With only what the loss reads. An added row has the first one's source, and no target."""
    batch, sources, targets = augmented
    size = len(batch.start)
    rows = F.pad(torch.arange(size), (0, rounded_up(size, BITS) - size))
    length = rounded_up(max(sources.tokens.size(2), targets.tokens.size(2)), BITS)
    source, target = (
        F.pad(draw.tokens[rows], (0, length - draw.tokens.size(2)), value=batch.pad)
        for draw in (sources, targets)
    )
    target[size:] = batch.pad
    batch = replace(batch, start=batch.start[rows])
    return Augmented(batch, replace(sources, tokens=source), replace(targets, tokens=target))


def compiled_loss(network: Any, settings: Settings, **options: Any) -> Callable[..., Tensor]:
    """Gives a function of a bucketed batch and the agreement. `options` go to `torch.compile`."""
    model = TraceableModel(network)
    graph = torch.compile(score_pairs, fullgraph=True, dynamic=False, **options)

    def loss(augmented: Augmented, agreement: float) -> Tensor:
        model.agreement = torch.tensor(agreement)
        with mock.patch("s2sdm.estimator.score_grid", score_whole):
            return graph(model, *augmented, settings, 1.0).loss

    return loss


def seconds_of(loss: Callable[[], Tensor]) -> float:
    """With those of the compiler's own processes."""
    start = sum(os.times()[:4])
    loss().backward()
    return sum(os.times()[:4]) - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    flags = default_flags(data)
    ours, samples = start_training([str(data), *f"{flags} {MATCHING}".split()])
    stock, _ = start_training([str(data), *flags.split()])  # its dropout can be traced
    ours.train_step([next(samples)])
    matcher, shapes = ours.criterion.matcher, defaultdict(list)
    for sample in itertools.islice(samples, matcher.stages.updates_per_epoch):
        augmented = matcher.augment(batch_of(sample, ours.task))
        shapes[bucketed(augmented).sources.tokens.shape].append(augmented)
    shape, batches = max(shapes.items(), key=lambda item: len(item[1]))
    print(f"An epoch has {len(shapes)} shapes. {len(batches)} batches have {tuple(shape)}.")

    torch._inductor.config.compile_threads = 1
    graph, model = compiled_loss(stock.model.train(), matcher.settings), FairseqModel(ours.model)
    losses = {
        "as shipped": lambda batch: score_pairs(model, *batch, matcher.settings, 1.0).loss,
        "one graph": lambda batch: graph(bucketed(batch), 1.0),
    }
    turns = [[seconds_of(partial(loss, batch)) for loss in losses.values()] for batch in batches]
    columns = zip(losses, zip(*turns, strict=True), strict=True)
    rows = [(name, own[0], statistics.median(own[1:])) for name, own in columns]
    print(tabulate(rows, ("Loss", "CPU seconds, first batch", "Later ones"), "github", ".2f"))


if __name__ == "__main__":
    main()
