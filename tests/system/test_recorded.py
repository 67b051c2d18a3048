"""Each criterion and augmenter repeats the losses and gradients of a seeded toy run.

recorded.json holds them. After a change that is meant to alter a method, write its runs again with
`python -m tests.system.test_recorded NAME...`, and say why in the commit.
"""

import itertools
import json
import random
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest
import torch

from tests import toy
from tests.captioning import scenes

RECORD = Path(__file__).with_name("recorded.json")
UPDATES = 5
DEFAULT_UPDATES = 12  # of one batch an epoch, so that the strength rises to its ceiling
# Adam would blow the rounding of a gradient that should be zero up into a whole step.
RECIPE = "--optimizer sgd --lr 0.1 --dropout 0.1 --label-smoothing 0.1 --report-accuracy"
LOGGED = [
    *("loss", "nll_loss", "total", "ess", "matching", "disagreement", "swapped", "divergence"),
    *("reward", "source_regulariser", "source_edit_rate", "target_edit_rate"),
    *("source_fidelity", "target_fidelity"),
]
LOGGED_BY_DEFAULT = [*LOGGED, "strength", "made_up"]


def matching(source, target, flags="", *, samples=(2, 1), swaps=0, synonyms=0, agreement=0):
    """Every setting is spelt out, so that a change of defaults moves the run "default" alone."""
    return (
        f"{toy.NARROW} --dm-augmenter-warmup 2 --dm-source-edit-rate 0.2 --dm-target-edit-rate 0.2 "
        f"--dm-source-augmenter {source} --dm-target-augmenter {target} --dm-consensus 0 "
        f"--dm-source-samples {samples[0]} --dm-target-samples {samples[1]} --dm-swap-rate {swaps} "
        f"--dm-synonyms {synonyms} --dm-agreement {agreement} --dm-dropout-cut 0 "
        f"--dm-strength 1 --dm-tempering 0 --dm-copy-rate 0 {flags}"
    )


PAPER = "--dm-schedule alternate --dm-source-regulariser entropy --dm-source-credit weights"
TEXT = {
    "default": f"{toy.DM} --batch-size 128 --required-batch-size-multiple 1",
    "parallel": matching("parallel", "parallel", swaps=0.3, synonyms=6, agreement=50),
    "parallel, alternate": matching(
        "parallel", "parallel", "--dm-schedule alternate --dm-grid-slices 2", samples=(1, 2)
    ),
    "rnn": matching("rnn", "rnn", "--dm-fidelity edit", samples=(3, 1)),
    "rnn, alternate": matching("rnn", "rnn", PAPER, samples=(2, 2)),
    "lexical": matching("lexical", "none", "--dm-tempering 0.5", synonyms=6, agreement=50),
    "uniform": matching("uniform", "uniform", samples=(1, 1)),
    "swaps alone": matching("none", "none", samples=(1, 1), swaps=0.3),
    "raml": "--criterion raml",
    "rdrop": "--criterion rdrop --rdrop-ramp-updates 3",
    "simcut": "--criterion simcut --simcut-rate 0.2",
    "reinforce": "--criterion reinforce --reinforce-mixer-updates 1",
    "self_critical": "--criterion self_critical",
    "softmax_q": "--criterion softmax_q",
    "actor_critic": "--criterion actor_critic --actor-critic-warmup 2 --actor-critic-width 8",
    "beam_search_optimisation": "--criterion beam_search_optimisation --bso-beam 3",
}
IMAGES = {
    "gaussian": matching("gaussian", "parallel", "--dm-consensus 6", agreement=50),
    "gaussian, alternate": matching("gaussian", "rnn", PAPER, samples=(2, 2)),
    "self_critical on images": "--criterion self_critical",
}


def portable_dropout(tensor, p=0.5, training=True, inplace=False):
    """torch's own draws through MKL where it has that, and so differently on another processor."""
    return tensor * (torch.rand(tensor.shape) >= p) / (1 - p) if training and p else tensor


def summary(tensors):
    """The norm, and 2 plus the unit vector's product with a fixed one, which may be near zero."""
    flat = torch.cat([tensor.flatten() for tensor in tensors]).double()
    direction = torch.arange(len(flat)).double().square().sin()
    return [float(flat.norm()), 2 + float(flat @ direction / flat.norm().clamp_min(1e-30))]


def with_names_and_numbers(pairs):
    """Half of the pairs get one of each, spelt alike on both sides."""
    rng = random.Random(4)
    for pair in pairs:
        sides = [line.split("▁")[1:] for line in pair]
        name = f"{rng.choice(['Ba', 'Ko', 'Mi'])} {' '.join(rng.choices(['ru', 'ta', 'ze'], k=2))} "
        for copied in [name, f"{rng.choice('123')} {rng.choice('123')} "] * (rng.random() < 0.5):
            place = rng.randrange(len(sides[0]))
            for side in sides:
                side.insert(place, copied)
        yield tuple("".join(f"▁{word}" for word in side) for side in sides)


def figures_of(name, folder):
    updates, keys = (DEFAULT_UPDATES, LOGGED_BY_DEFAULT) if name == "default" else (UPDATES, LOGGED)
    if name == "default":
        pairs = list(with_names_and_numbers(toy.in_subwords(toy.with_two_spellings(120))))
        words = sorted({word for pair in pairs for line in pair for word in line.split()})
        data, arch = toy.write_folder(folder, pairs, words=words), "transformer"
    elif name in TEXT:
        pairs = toy.with_two_spellings(200)
        pairs = toy.in_subwords(pairs) if name == "lexical" else pairs
        data, arch = toy.write_folder(folder, pairs), "transformer"
    else:
        data, arch = scenes.prepared(folder, images=20), "att2in2"
    flags = toy.live(f"{RECIPE} {(TEXT | IMAGES)[name]}", images=name in IMAGES)
    trainer, batches = toy.start_training(data, flags, arch)
    figures = {}
    for batch in itertools.islice(itertools.cycle(batches), updates):
        with mock.patch("torch.nn.functional.dropout", portable_dropout):
            log = trainer.train_step([batch])
        gradients = [p.grad for p in trainer.get_model().parameters() if p.grad is not None]
        found = {"model's gradient": summary(gradients)}
        found |= {key: [float(log[key])] for key in keys if key in log}
        state = trainer.get_criterion().state_dict()
        for side in ("source", "target"):
            if moments := state.get(side, {}).get("optimiser"):
                found[f"{side}'s gradient"] = summary(m["exp_avg"] for m in moments.values())
        for key, values in found.items():
            figures.setdefault(key, []).extend(float(f"{value:.6g}") for value in values)
    return figures


@pytest.mark.parametrize("name", TEXT | IMAGES)
def test_a_run_repeats_its_record(name, tmp_path):
    expected, found = json.loads(RECORD.read_text())[name], figures_of(name, tmp_path)
    assert found.keys() == expected.keys()
    for key, values in expected.items():
        # The log rounds fairseq's own losses to three places, and ours to four.
        margin = 1e-6 if "gradient" in key else 1.1e-3 if "loss" in key else 2e-4
        assert found[key] == pytest.approx(values, rel=2e-3 if "gradient" in key else 0, abs=margin)


if __name__ == "__main__":
    record = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    for each in sys.argv[1:] or TEXT | IMAGES:
        with tempfile.TemporaryDirectory() as temporary:
            record[each] = figures_of(each, Path(temporary))
    runs = (f"{json.dumps(each)}: {json.dumps(figures)}" for each, figures in record.items())
    RECORD.write_text("{\n" + ",\n".join(runs) + "\n}\n")
