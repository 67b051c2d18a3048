"""Each kind of processor is feigned. torch multiplies in bfloat16 on any, if slowly."""

import logging

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fairseq_s2sdm.speed import arithmetic
from tests import toy

OURS = "--task s2sdm_translation"
MATCHING = f"{toy.DM} --dm-strength 1"
PROCESSORS = {
    "avx2": (),
    "avx512": ("avx512",),
    "bfloat16": ("avx512", "avx512_bf16"),
    "amx": ("avx512", "avx512_bf16", "amx_tile"),
}
PLAIN, ONEDNN = (torch.float32, "highest"), (torch.float32, "medium")
BFLOAT16 = (torch.bfloat16, "highest")
NOT_FEIGNED = pytest.mark.skipif(
    not arithmetic.can_multiply_bfloat16(), reason="an LSTM in bfloat16 needs the real processor"
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return toy.write_folder(tmp_path_factory.mktemp("data"), toy.word_for_word(40))


@pytest.fixture
def move_to(monkeypatch):
    def move(processor):
        monkeypatch.setattr(arithmetic, "_has", PROCESSORS[processor].__contains__)
        monkeypatch.setattr(arithmetic, "can_multiply_bfloat16", lambda: processor != "avx2")

    return move


class Products(TorchDispatchMode):
    """Notes how each product of two matrices is taken."""

    def __init__(self):
        super().__init__()
        self.kinds = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func in (torch.ops.aten.mm.default, torch.ops.aten.addmm.default):
            self.kinds.add((args[0].dtype, torch.get_float32_matmul_precision()))
        return func(*args, **kwargs or {})


def test_torch_can_tell_each_kind_of_processor():
    for instructions in PROCESSORS["amx"]:
        assert getattr(torch.cpu, f"_is_{instructions}_supported")() in (True, False)


@pytest.mark.parametrize(
    ("processor", "flags", "arch", "expected", "logged"),
    [
        ("avx2", OURS, "transformer", PLAIN, "plain fp32"),
        ("avx2", f"{OURS} --cpu-bfloat16", "transformer", PLAIN, "plain fp32"),
        ("avx512", OURS, "transformer", ONEDNN, "fp32, through oneDNN"),
        ("bfloat16", OURS, "transformer", BFLOAT16, "bfloat16"),
        ("bfloat16", f"{OURS} --cpu-fp32", "transformer", ONEDNN, "fp32, through oneDNN"),
        ("amx", f"{OURS} --cpu-fp32", "transformer", PLAIN, "plain fp32"),
        ("bfloat16", OURS, "attention_gru", PLAIN, "plain fp32"),
        ("bfloat16", "--task translation", "transformer", PLAIN, None),
    ],
)
def test_an_update_multiplies_as_suits_the_processor_and_the_user_and_says_so(
    data, move_to, caplog, processor, flags, arch, expected, logged
):
    move_to(processor)
    trainer, batches = toy.start_training(data, f"{toy.MLE} --optimizer muon {flags}", arch)
    with caplog.at_level(logging.INFO), Products() as products:
        trainer.train_step(batches[:1])
    assert products.kinds == {expected}
    said = [line for line in caplog.messages if "multiplies" in line]
    assert said == ([f"the model multiplies in {logged}"] if logged else [])
    assert torch.get_float32_matmul_precision() == "highest"


@pytest.mark.parametrize(
    ("method", "arch"),
    [
        pytest.param(toy.MLE, "sutskever_lstm", marks=NOT_FEIGNED),
        (toy.MLE, "transformer"),
        (MATCHING, "transformer"),
        ("--criterion rdrop", "attention_gru"),
        ("--criterion actor_critic", "transformer"),
    ],
)
def test_bfloat16_is_near_full_precision_and_leaves_validation_alone(data, move_to, method, arch):
    move_to("bfloat16")
    flags, found = f"{method} --dropout 0 --label-smoothing 0.1 {OURS}", []
    for precision in ("--cpu-fp32", "--cpu-bfloat16"):
        trainer, batches = toy.start_training(data, f"{flags} {precision}", arch)
        gradients = toy.loss_and_gradients(trainer, batches[0])["gradients"].values()
        validated = trainer.task.valid_step(batches[0], trainer.model, trainer.criterion)[0]
        found.append((torch.cat([each.flatten() for each in gradients]), validated))
    (full, expected), (low, validated) = found
    assert low.dtype == torch.float32
    assert 0 < (low - full).norm() < 0.1 * full.norm()
    assert validated == expected


@pytest.mark.slow
def test_a_run_resumes_on_processors_of_other_kinds(data, move_to, tmp_path):
    flags = f"{MATCHING} {OURS} --optimizer muon --lr 0.003 --disable-validation"

    def weights_after(folder, *stages):
        for processor, updates in stages:
            move_to(processor)
            state = toy.train(data, f"{flags} --max-update {updates}", tmp_path / folder)
        weights = toy.learnt(state)["model"]
        assert {each.dtype for each in weights.values()} == {torch.float32}
        return torch.cat([each.flatten() for name, each in weights.items() if "weight" in name])

    early = weights_after("straight", ("avx2", 5))
    straight = weights_after("straight", ("avx2", 15))
    moved = weights_after("moved", ("avx512", 5), ("bfloat16", 10), ("avx2", 15))
    assert 0 < (moved - straight).norm() < 0.2 * (straight - early).norm()
