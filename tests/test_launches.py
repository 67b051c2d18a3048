"""The counter of benchmarks/launches.py on cases with known answers, and the engine by it."""

import importlib
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F

from fairseq_s2sdm.plugin.data import batch_of
from s2sdm import grid, host
from s2sdm.batch import Batch
from tests import toy


@pytest.fixture
def launches(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module("launches")


@pytest.fixture
def gpu(launches):
    with launches.pretended_gpu() as counts:

        def cost(work):
            counts.clear()
            work()
            return counts.launches.total(), counts.waits.total()

        yield SimpleNamespace(device=launches.DEVICE, cost=cost)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("(x + 1).exp()", (2, 0)),
        ("x.view(2, 2).t()[0].detach(), torch.empty_like(x), x[:0] + 1, x.to(x.device)", (0, 0)),
        ("torch.zeros(4, device=x.device) + x", (2, 0)),
        ("(torch.zeros(4) + 1).nonzero().sum().item()", (0, 0)),
        ("(x.cpu() + 1).nonzero().numpy()", (1, 1)),
        ("x.cpu().to(x.device, non_blocking=True) + x", (3, 1)),
        ("torch.ones(4).type_as(x) + x", (2, 1)),
        ("x.new_tensor([1.0]), torch.tensor([1.0], device=x.device)", (2, 2)),
        ("x.copy_(torch.ones(4))", (1, 1)),
        ("x.tolist(), float(x[0]), bool(mask[0])", (3, 3)),
        ("x[mask]", (2, 1)),
        ("x[[0, 1]]", (2, 1)),
        ("x[mask.long()]", (2, 0)),
        ("x[mask] = x[:2].clone()", (3, 1)),
        ("x[mask] = 0", (1, 0)),
        ("x.unique(), mask.nonzero()", (2, 2)),
        ("F.dropout(x, 0.5)", (1, 0)),
        # The sum, the ones that the backward pass starts from, and the gradient of exp.
        ("torch.autograd.grad(x.requires_grad_().exp().sum(), x)", (4, 0)),
    ],
)
def test_the_counter(gpu, code, expected):
    x = torch.arange(4.0).to(gpu.device)
    names = {"torch": torch, "F": F, "x": x, "mask": x > 1}
    assert gpu.cost(lambda: exec(code, names)) == expected


@pytest.mark.parametrize("code", ["x + torch.ones(4)", "x.numpy()", "torch.ones(4)[x.long()]"])
def test_what_would_fail_on_a_gpu_fails(gpu, code):
    with pytest.raises((RuntimeError, TypeError), match="device"):
        exec(code, {"torch": torch, "x": torch.arange(4.0).to(gpu.device)})


def test_the_log_is_fetched_with_one_wait_for_each_type(gpu):
    values = torch.tensor([0.5, 2, 3]).to(gpu.device)
    logs = [{"a": values[0], "b": values[1].long(), "c": 7}, {"a": values[2], "c": torch.tensor(1)}]
    assert gpu.cost(lambda: host.as_numbers(logs))[1] == 2
    assert repr(host.as_numbers(logs)) == repr([{"a": 0.5, "b": 2, "c": 7}, {"a": 3.0, "c": 1}])


@pytest.mark.parametrize("logits", [1, 10_000])
def test_the_grid_waits_at_most_once_however_many_chunks_it_has(gpu, monkeypatch, logits):
    def loss_of(chunk):
        return chunk.by_sentence(chunk.read(compare=True).scores).sum(), {}

    layer, features = torch.nn.Linear(3, 7).to(gpu.device), torch.ones(6, 5, 2, 3).to(gpu.device)
    targets = torch.arange(30).view(6, 5).remainder(7).to(gpu.device)
    whole = grid.Grid(features, targets, targets.ne(1), 7, layer, list(layer.parameters()))
    with monkeypatch.context() as patch:
        patch.setitem(grid.CHUNK_LOGITS, "cpu", logits)
        assert gpu.cost(lambda: grid.score_chunks(whole, loss_of)[0].backward())[1] <= 1


def test_swaps_cost_at_most_one_transfer_each_way(tmp_path, request):
    data = toy.write_folder(tmp_path, toy.word_for_word(50))
    trainer, batches = toy.start_training(data, f"{toy.DM} --dm-swap-rate 1")
    swaps = trainer.get_criterion().matcher.pair_augmenters[-1]
    swaps.swapper.remembered.clear()  # so that it aligns them too
    real, gpu = batch_of(batches[0], trainer.task), request.getfixturevalue("gpu")
    batch = Batch(real.source.to(gpu.device), real.target.to(gpu.device), real.start, real.pad)
    launched, waits = gpu.cost(lambda: swaps(batch))
    assert launched <= 3
    assert waits <= 1
    assert swaps(batch).target.ne(batch.target).any()


@pytest.mark.slow
def test_matching_mixes_no_devices_and_keeps_within_its_cost(launches, monkeypatch, capsys):
    """The limits are absolute, so that no saving, here or in a rival, fails the test."""
    monkeypatch.setattr("sys.argv", ["launches.py", "dm", "--words=30", "--sentences=4"])
    monkeypatch.setattr("logging.disable", lambda level: None)
    launches.main()
    row = capsys.readouterr().out.splitlines()[-1]
    launched, waits = map(int, row.replace(",", "").split("|")[2:4])
    assert 0 < launched <= 2090
    assert waits <= 24
