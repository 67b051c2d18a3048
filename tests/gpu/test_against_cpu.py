"""A GPU has other kernels and other branches of our code, and must find the CPU's gradients."""

import copy

import pytest
import torch
from fairseq import utils

from tests import toy
from tests.captioning import scenes

pytestmark = pytest.mark.slow

CAPTIONERS = ["att2in", "att2in2", "show_and_tell", "soft_attention"]


@pytest.mark.parametrize("criterion", [toy.MLE, toy.augmenters("none")], ids=["mle", "grid"])
@pytest.mark.parametrize("arch", ["transformer", "attention_gru", "sutskever_lstm", *CAPTIONERS])
def test_loss_and_gradients(tmp_path, monkeypatch, arch, criterion):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    flags = f"{criterion} --dropout 0 --label-smoothing 0.1"
    if arch in CAPTIONERS:
        data = scenes.prepared(tmp_path)
    else:
        data = toy.write_folder(tmp_path / "data", toy.word_for_word(40))
        flags += " --task s2sdm_translation"
    trainer, (batch, *_) = toy.start_training(data, flags, arch)
    toy.heed_input(trainer.model, arch)

    def on(device):
        model = copy.deepcopy(trainer.model).to(device)
        sample = utils.apply_to_sample(lambda tensor: tensor.to(device), batch)
        loss = trainer.task.train_step(
            sample, model, trainer.criterion.to(device), trainer.optimizer, update_num=0
        )[0]
        return loss.detach(), {name: weight.grad for name, weight in model.named_parameters()}

    torch.testing.assert_close(on("cuda"), on("cpu"), check_device=False, rtol=1e-3, atol=1e-3)
