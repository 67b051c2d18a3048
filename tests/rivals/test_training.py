"""Each rival through the real fairseq-train."""

import math

import pytest
import torch

from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.data.demo_corpus import write_corpus
from tests.commands import logged, run
from tests.rivals.setups import BLOCKS

RECIPE = (
    f"--user-dir fairseq_s2sdm --arch transformer {BLOCKS} --dropout 0.1 --optimizer adam "
    "--lr 0.01 --label-smoothing 0.1 --batch-size 8 --update-freq 2 --max-update 6 --cpu "
    "--num-workers 0 --log-format json --max-valid-steps 1"
)


def train(data, folder, flags, *more):
    return run("fairseq-train", data, *f"{RECIPE} {flags}".split(), "--save-dir", folder, *more)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rivals")
    write_corpus(folder)
    files = [f"--{split}={folder / split}" for split in ("train", "valid", "test")]
    main(["prepare", "--source-lang=de", "--target-lang=en", *files, f"--out={folder / 'data'}"])
    return folder / "data"


@pytest.fixture(scope="module")
def start(data):
    """A checkpoint whose criterion has state of its own, and its validation loss."""
    result = train(data, data.parent / "start", "--criterion distribution_matching")
    loss = float(logged(result, "valid")[-1]["valid_loss"])
    return data.parent / "start" / "checkpoint_last.pt", loss


@pytest.mark.parametrize(
    ("flags", "figure"),
    [
        ("raml", "target_edit_rate"),
        ("reinforce --reinforce-mixer-updates 2", "reward"),
        ("rdrop --rdrop-ramp-updates 5", "divergence"),
        ("simcut --simcut-ramp-updates 5", "divergence"),
    ],
)
def test_it_fine_tunes_and_a_resumed_run_equals_a_straight_one(
    flags, figure, data, start, tmp_path
):
    flags = f"--criterion {flags} --save-interval-updates 3"
    straight, resumed = tmp_path / "straight", tmp_path / "resumed"
    result = train(data, straight, flags, "--finetune-from-model", start[0])
    assert 0 < float(logged(result, "train")[-1][f"train_{figure}"]) < math.inf
    assert float(logged(result, "valid")[-1]["valid_loss"]) < start[1]

    train(data, resumed, flags, "--restore-file", straight / "checkpoint_1_3.pt")
    first, second = (torch.load(out / "checkpoint_last.pt")["model"] for out in (straight, resumed))
    # This leaves out the copies for fairseq's fast path, such as fc1_weight, which never train.
    trained = [name for name in first if name.endswith((".weight", ".bias"))]
    assert trained
    assert all(first[name].equal(second[name]) for name in trained)
