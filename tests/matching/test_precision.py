"""What a CPU can check of half precision. `tests/gpu` has the rest."""

import functools

import pytest
import torch

from tests import toy

pytestmark = pytest.mark.slow

COMMON = "--dm-augmenter-warmup 0 --dm-strength 1 --dropout 0 --label-smoothing 0.1"
DEFAULT, PARALLEL = f"{toy.DM} {COMMON}", f"{toy.PARALLEL} {COMMON}"
either_method = pytest.mark.parametrize("method", [DEFAULT, PARALLEL], ids=["default", "parallel"])


def flat_gradients(result):
    return torch.cat([gradient.float().flatten() for gradient in result["gradients"].values()])


@either_method
@pytest.mark.parametrize("mode", ["half", "autocast"])
def test_gradients_are_near_those_of_full_precision(subwords, mode, method):
    trainer, batches = toy.start_training(subwords, method)
    full = toy.loss_and_gradients(trainer, batches[0])
    full_gradients = flat_gradients(full)
    if mode == "half":
        trainer.get_model().half()
        trainer.get_criterion().half()
    with torch.autocast("cpu", torch.float16, enabled=mode == "autocast"):
        low = toy.loss_and_gradients(trainer, batches[0])

    assert low["loss"].dtype == torch.float32
    assert low["loss"] != full["loss"]
    torch.testing.assert_close(low["loss"], full["loss"], rtol=0.01, atol=0)
    assert (flat_gradients(low) - full_gradients).norm() < 0.1 * full_gradients.norm()
    for side in trainer.get_criterion().matcher.learning_sides:
        assert {weight.grad.dtype for weight in side.augmenter.parameters()} == {torch.float32}
        assert any(weight.grad.any() for weight in side.augmenter.parameters())


@pytest.mark.parametrize(
    "criterion", [DEFAULT, PARALLEL, "--criterion rdrop", "--criterion simcut"]
)
def test_amp_does_not_overflow_at_its_default_scale(tmp_path, monkeypatch, criterion):
    # fairseq asks for a GPU's autocast, which is fp16. A CPU's default, bf16, cannot overflow.
    autocast = functools.partial(torch.autocast, "cpu", torch.float16)
    monkeypatch.setattr(torch.cuda.amp, "autocast", autocast)
    scaler = functools.partial(torch.amp.GradScaler, "cpu")
    monkeypatch.setattr(torch.cuda.amp, "GradScaler", scaler)
    data = toy.write_folder(tmp_path, toy.word_for_word(200, words=1000))
    trainer, batches = toy.start_training(data, f"{criterion} --amp")
    for batch in batches[:8]:
        assert flat_gradients(toy.loss_and_gradients(trainer, batch)).isfinite().all()
    assert trainer.get_criterion().progress.loss_scale == 128


@either_method
def test_bfloat16_trains_where_it_does_not_mean_a_tpu(subwords, monkeypatch, method):
    configure = toy.configure

    def as_under_hydra(*arguments):
        cfg = configure(*arguments)
        cfg.common.bf16 = True
        return cfg

    monkeypatch.setattr(toy, "configure", as_under_hydra)
    trainer, batches = toy.start_training(subwords, method)
    losses = [trainer.train_step(batches[:1])["loss"] for _ in range(4)]
    assert next(trainer.get_model().parameters()).dtype == torch.bfloat16
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(
    "flags",
    [
        "--fp16 --fp16-no-flatten-grads",
        "--fp16 --fp16-no-flatten-grads --dm-schedule alternate",
        "--memory-efficient-fp16",
        "--amp",
    ],
)
@either_method
def test_an_overflow_leaves_no_trace_in_the_augmenters(subwords, monkeypatch, flags, method):
    # fairseq's handling of an overflow takes a GPU for granted.
    monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor: tensor)
    monkeypatch.setattr(
        torch.cuda.amp, "GradScaler", functools.partial(torch.amp.GradScaler, "cpu")
    )
    states = []
    for overflows in (False, True):
        trainer, batches = toy.start_training(
            subwords, f"{method} {flags} --fp16-init-scale 2 --lr 0"
        )
        if overflows:
            weight = trainer.get_model().decoder.output_projection.weight
            with weight.register_hook(lambda gradient: gradient * torch.inf):
                trainer.train_step([batches[1]])
            assert trainer.get_num_updates() == 0
        trainer.train_step([batches[0]])
        states.append(toy.learnt_by(trainer)["criterion"])
    assert states[0]["updates"] == 1
    assert any(moments["exp_avg"].any() for moments in states[0]["source"]["optimiser"].values())
    toy.assert_identical(*states)


@pytest.mark.parametrize("flags", ["--fp16 --fp16-no-flatten-grads", "--memory-efficient-fp16"])
def test_the_loss_scale_reaches_the_projection(data, flags):
    """Otherwise no lower scale could cure an overflow there."""

    def gradients_at(scale):
        trainer, batches = toy.start_training(data, f"{PARALLEL} {flags} --fp16-init-scale {scale}")
        of_logits = []
        projection = trainer.get_model().decoder.output_projection
        projection.register_full_backward_hook(lambda _, __, found: of_logits.append(found[0]))
        of_weights = flat_gradients(toy.loss_and_gradients(trainer, batches[0]))
        return of_logits[0].float(), of_weights

    for low, high in zip(gradients_at(1), gradients_at(8), strict=True):
        assert (high - 8 * low).norm() < 0.01 * high.norm()


def test_a_large_loss_scale_does_not_overflow_in_the_unused_parameter(data):
    trainer, batches = toy.start_training(data, f"{DEFAULT} --memory-efficient-fp16")
    criterion = trainer.get_criterion()
    (criterion(trainer.get_model().train(), batches[0])[0] * 2**17).backward()
    assert criterion.anchor.grad == 0
