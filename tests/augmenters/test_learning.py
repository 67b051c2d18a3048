"""Augmenters trained by the criterion, and judged on sentences that they have not seen too."""

import itertools

import pytest
import torch

from fairseq_s2sdm.augmenters.rnn import RNNAugmenter
from fairseq_s2sdm.engine.batch import Batch
from fairseq_s2sdm.matching.estimator import log_marginal, score_pairs
from tests import toy

RATES = {"source": 0.15, "target": 0.25}
WARMUP, MATCHING = 80, 120
UNSTEERED = 75  # `rnn` then gains over five standard errors, so the test's two are no close call
SNAPSHOTS = [f"matching {number}" for number in range(10)]  # out of step with the epochs
PUSH = -8  # towards far too many edits


def counting_pairs():
    """Runs of consecutive numbers, so that a word's neighbours tell what it is."""
    runs = [range(first, first + length) for first in range(24) for length in range(3, 9)]
    return [tuple(" ".join(f"{side}{n % 24}" for n in run) for side in "st") for run in runs]


@pytest.fixture(scope="module", params=["parallel", "rnn", "uniform"])
def run(request, tmp_path_factory):
    data = toy.write_folder(tmp_path_factory.mktemp("counting"), counting_pairs())
    rates = " ".join(f"--dm-{side}-edit-rate {rate}" for side, rate in RATES.items())
    flags = f"{toy.augmenters(request.param)} {rates} --dm-augmenter-warmup {WARMUP}"
    flags += " --dm-augmenter-width 16 --dm-source-regulariser entropy --dropout 0"
    # On batches this small, the gradient from two sources is mostly noise.
    flags += " --dm-source-samples 8 --dm-augmenter-lr 0.015"
    trainer, batches = toy.start_training(data, flags)
    matching = trainer.get_criterion()
    if request.param == "parallel":
        # Pre-training leaves these layers alone. At zero they leave matching little to gain.
        for layer in (matching.source.augmenter.own_token, matching.source.augmenter.gate):
            torch.nn.init.normal_(layer.weight, std=0.5)
    everything = [Batch.from_sample(batch, trainer.task) for batch in batches]
    parts = {"held out": everything[:3], "trained on": everything[3:]}
    stream, weights = itertools.cycle(batches[3:]), {}

    def train(stage, updates):
        for batch in itertools.islice(stream, updates):
            trainer.train_step([batch])
        weights[stage] = {
            side.name: {key: value.clone() for key, value in side.augmenter.state_dict().items()}
            for side in matching.learning_sides
        }

    train("start", 0)
    train("warm", WARMUP)
    for snapshot in SNAPSHOTS:
        train(snapshot, MATCHING // len(SNAPSHOTS))
    if request.param == "rnn":
        # Steering moves the objective, and hides progress. So it gives one push and then stops.
        for side in matching.learning_sides:
            side.augmenter.steer(PUSH)
            side.augmenter.meets_rate_exactly = True
        train("before", 0)
    else:
        weights["before"] = weights["warm"]
    train("unsteered", UNSTEERED)
    return trainer.get_model().eval(), matching, parts, weights


def put_back(matching, weights):
    for side in matching.learning_sides:
        side.augmenter.load_state_dict(weights[side.name])


@pytest.mark.parametrize("part", ["trained on", "held out"])
@pytest.mark.parametrize("name", RATES)
def test_the_mean_edit_rate_is_held(run, name, part):
    _, matching, parts, weights = run
    side, sentences = getattr(matching, name), [getattr(batch, name) for batch in parts[part]]
    torch.manual_seed(1)
    edits = 0
    for snapshot in SNAPSHOTS:  # batches of eight make the rate at any one update stray
        put_back(matching, weights[snapshot])
        edits += sum(side.augmenter.sample(batch, 10).edits.sum() / 10 for batch in sentences)
    words = len(SNAPSHOTS) * sum(batch.gt(3).sum() for batch in sentences)
    # Steering sees only the training sentences, and `rnn` copies new ones less surely.
    unsteered = isinstance(side.augmenter, RNNAugmenter) and part == "held out"
    assert edits / words == pytest.approx(RATES[name], rel=0.4 if unsteered else 0.2)


@pytest.mark.parametrize("run", ["parallel", "rnn"], indirect=True)
@pytest.mark.parametrize("name", RATES)
@torch.no_grad()
def test_each_stage_improves_its_own_objective(run, name):
    model, matching, parts, weights = run
    side, held_out = getattr(matching, name), parts["held out"]

    def pretraining_loss(stage):
        put_back(matching, weights[stage])
        return sum(side.augmenter.pretraining_loss(getattr(batch, name)) for batch in held_out)

    def draw(side, batch, seed):
        torch.manual_seed(seed)  # both stages then meet the same luck
        return side.draw(batch)

    def matching_losses(stage):
        put_back(matching, {**weights["unsteered"], name: weights[stage][name]})
        losses = []
        for seed, batch in enumerate(held_out * 30):
            draws = (
                draw(matching.source, batch, seed),
                draw(matching.target, batch, ~seed),
            )
            outcome = score_pairs(model, batch, *draws, matching.cfg)
            own = getattr(outcome, name)
            own_terms = own.paraphrases.log_prob - side.multiplier * own.lengths * own.fidelity
            losses.append(own_terms.mean() - log_marginal(outcome.pair_scores).mean())
        return torch.stack(losses)

    assert pretraining_loss("warm") < 0.8 * pretraining_loss("start")
    gains = matching_losses("before") - matching_losses("unsteered")
    assert gains.mean() > 2 * gains.std() / len(gains) ** 0.5  # two standard errors
