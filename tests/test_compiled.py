"""The one graph of benchmarks/compiled.py, against the loss that training takes."""

import importlib
import statistics
from pathlib import Path

import pytest
import torch

from fairseq_s2sdm.plugin.data import batch_of
from fairseq_s2sdm.plugin.model import FairseqModel
from s2sdm.estimator import score_pairs
from tests import toy


@pytest.mark.slow
def test_the_loss_is_one_graph_for_all_the_batches_of_a_shape(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    compiled = importlib.import_module("compiled")
    data = toy.write_folder(tmp_path, toy.in_subwords(toy.with_two_spellings(200)))
    flags = f"{toy.DM} --dm-strength 1 --dropout 0 --label-smoothing 0.2 --max-tokens 100"
    flags += " --batch-size 30 --required-batch-size-multiple 1"
    flags += " --encoder-normalize-before --decoder-normalize-before"
    trainer, samples = toy.start_training(data, flags)
    network, matcher, graphs = trainer.model.train(), trainer.criterion.matcher, []

    def counting(graph, _):
        graphs.append(graph)
        return graph

    def with_gradients(loss):
        return loss, torch.autograd.grad(loss, list(network.parameters()), allow_unused=True)

    def shape_of(batch):
        return compiled.bucketed(batch).sources.tokens.shape

    batches = [matcher.augment(batch_of(sample, trainer.task)) for sample in samples]
    commonest = statistics.mode(map(shape_of, batches))
    alike = [batch for batch in batches if shape_of(batch) == commonest]
    assert len({batch.sources.tokens.shape for batch in alike}) > 1
    graph = compiled.compiled_loss(network, matcher.settings, backend=counting)
    for agreement, batch in enumerate(alike, 1):
        expected = score_pairs(FairseqModel(network), *batch, matcher.settings, agreement).loss
        found = graph(compiled.bucketed(batch), float(agreement))
        torch.testing.assert_close(*map(with_gradients, (found, expected)), rtol=1e-3, atol=1e-3)
    assert len(graphs) == 1
