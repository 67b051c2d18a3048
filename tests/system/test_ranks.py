"""Two gloo ranks under torchrun. An epoch is five batches, so its last update is uneven."""

import socket
from itertools import product
from pathlib import Path

import pytest
import torch

from tests import toy
from tests.captioning import scenes
from tests.commands import run

pytestmark = pytest.mark.slow

LEGACY, PYTORCH = "--ddp-backend legacy_ddp", "--ddp-backend pytorch_ddp --find-unused-parameters"
DEFAULT = f"{toy.DM} --dm-source-edit-rate 0.9"  # since it has little strength after three epochs
JOINT = f"{toy.PARALLEL} --dm-augmenter-warmup 3 --dm-strength 1"
GAUSSIAN = f"{toy.CAPTIONER} {toy.NARROW} --dm-augmenter-warmup 3"
ALTERNATE = f"{toy.augmenters('rnn')} --dm-augmenter-warmup 3 --dm-schedule alternate"
RUNS = {
    "default": f"{DEFAULT} {LEGACY}",
    "joint": f"{JOINT} {LEGACY}",
    "joint under pytorch_ddp": f"{JOINT} {PYTORCH} --update-freq 2",
    "alternate": f"{ALTERNATE} {LEGACY} --update-freq 2",
    "alternate under pytorch_ddp": f"{ALTERNATE} {PYTORCH}",
    "muon": f"{DEFAULT} {PYTORCH} --task s2sdm_translation --optimizer muon --aligned-start",
    "raml": f"--criterion raml {PYTORCH}",
    "reinforce": f"--criterion reinforce {PYTORCH}",
    "self_critical": f"--criterion self_critical {PYTORCH}",
    "actor_critic": f"--criterion actor_critic --actor-critic-width 4 {PYTORCH}",
    "beam_search_optimisation": f"--criterion beam_search_optimisation {PYTORCH}",
    "gaussian": f"{GAUSSIAN} {PYTORCH}",
    "gaussian, alternate": f"{GAUSSIAN} --dm-schedule alternate {LEGACY}",
    "rdrop": f"--criterion rdrop {PYTORCH}",
    "simcut": f"--criterion simcut {PYTORCH}",
}
RESUMED = ["default", "joint"]


@pytest.fixture(scope="module")
def ends(tmp_path_factory):
    out = tmp_path_factory.mktemp("ranks")
    toy.write_folder(out / "text", toy.in_subwords(toy.word_for_word(40)))
    scenes.prepared(out, images=20, name="captions")
    runs = {name: f"{flags} --max-update 7 --no-save" for name, flags in RUNS.items()}
    for name, (stage, updates) in product(RESUMED, (("stopped", 4), ("resumed", 7))):
        runs[name, stage] = f"{RUNS[name]} --max-update {updates} --save-dir {out / name}"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = (
        f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} -m tests.system.ranks"
    )
    root = {"PYTHONPATH": str(Path(__file__).parents[2])}
    run("torchrun", *launch.split(), out, out, *runs.values(), env=root, cwd=out)
    return {
        name: [torch.load(out / f"{number}.{rank}.pt") for rank in range(2)]
        for number, name in enumerate(runs)
    }


@pytest.mark.parametrize("name", RUNS)
def test_ranks_draw_differently_and_end_identical(ends, name):
    first, second = ends[name]
    assert not torch.equal(first["draw"], second["draw"])
    toy.assert_identical({**first, "draw": 0}, {**second, "draw": 0})


def test_the_default_augmenter_has_learnt(ends):
    assert ends["default"][0]["criterion"]["source"]["weights"]["preferences"].any()


@pytest.mark.parametrize("name", RESUMED)
def test_two_ranks_resume_exactly(ends, name):
    toy.assert_identical(ends[name, "resumed"], ends[name])
