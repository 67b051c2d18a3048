"""Every criterion under the real `fairseq-train`, in half precision."""

import pytest
import torch

from tests import toy
from tests.commands import logged, run

pytestmark = pytest.mark.slow

METHODS = {
    "default": toy.DM,
    "parallel": f"{toy.PARALLEL} --dm-augmenter-warmup 10",
    "rnn": f"{toy.augmenters('rnn')} --dm-augmenter-warmup 10 --dm-schedule alternate",
    **{name: f"--criterion {name}" for name in ("raml", "reinforce", "rdrop", "simcut")},
    **{name: f"--criterion {name}" for name in ("softmax_q", "beam_search_optimisation")},
    "actor_critic": "--criterion actor_critic --actor-critic-warmup 10",
}


def validation_losses(folder, flags):
    data = toy.write_folder(folder / "data", toy.in_subwords(toy.word_for_word(80)))
    words = toy.command_line(data, f"--user-dir fairseq_s2sdm {flags} --save-dir {folder}")
    words.remove("--cpu")
    return [float(record["valid_loss"]) for record in logged(run("fairseq-train", *words), "valid")]


@pytest.mark.parametrize("precision", ["--fp16", "--memory-efficient-fp16", "--amp"])
@pytest.mark.parametrize("method", METHODS)
def test_training_recovers_from_overflows_learns_and_resumes(tmp_path, method, precision):
    flags = f"{METHODS[method]} {precision} --fp16-init-scale 65536 --amp-init-scale 65536"
    flags += " --distributed-world-size 1"
    first = validation_losses(tmp_path, f"{flags} --max-update 20")
    second = validation_losses(tmp_path, f"{flags} --max-update 80")
    assert second[-1] < first[0]


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize("method", METHODS)
def test_two_gpus(tmp_path, method):
    # fairseq itself stops if the ranks' gradients differ.
    flags = "--fp16 --distributed-world-size 2 --find-unused-parameters --max-update 60"
    losses = validation_losses(tmp_path, f"{METHODS[method]} {flags}")
    assert losses[-1] < losses[0]
