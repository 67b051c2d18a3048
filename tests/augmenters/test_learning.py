"""Augmenters trained by the criterion, and judged on sentences that they have not seen too."""

import itertools
import random

import pytest
import torch

from fairseq_s2sdm.plugin.data import batch_of
from fairseq_s2sdm.plugin.model import FairseqModel
from s2sdm.estimator import log_marginal, score_pairs
from tests import toy

pytestmark = pytest.mark.slow

RATES = {"source": 0.15, "target": 0.25}
WARMUP, MATCHING = 80, 120
UNSTEERED = 75  # `rnn` then gains over five standard errors, so the test's two are no close call
SNAPSHOTS = [f"matching {number}" for number in range(10)]  # out of step with the epochs
PUSH = -8  # towards far too many edits


def counting_pairs():
    """Runs of numbers, up or down, so that a word's neighbours tell what it is."""
    shapes = itertools.product(range(24), range(3, 9), (1, -1))
    runs = [range(first, first + step * length, step) for first, length, step in shapes]
    return [tuple(" ".join(f"{side}{n % 24}" for n in run) for side in "st") for run in runs]


@pytest.fixture(scope="module", params=["parallel", "rnn", "uniform"])
def run(request, tmp_path_factory):
    data = toy.write_folder(tmp_path_factory.mktemp("counting"), counting_pairs())
    rates = " ".join(f"--dm-{side}-edit-rate {rate}" for side, rate in RATES.items())
    flags = f"{toy.augmenters(request.param)} {rates} --dm-augmenter-warmup {WARMUP}"
    flags += " --dm-augmenter-width 16 --dm-source-regulariser entropy --dropout 0"
    # On batches this small, the gradient from two sources is mostly noise.
    flags += " --dm-source-samples 8 --dm-augmenter-lr 0.015"
    trainer, _ = toy.start_training(data, toy.live(flags))
    # fairseq's own batches are each of one length, so the held-out ones would be no fair sample.
    dataset = trainer.task.dataset("train")
    rows = torch.randperm(len(dataset), generator=torch.Generator().manual_seed(1)).view(-1, 8)
    batches = [dataset.collater([dataset[row] for row in own]) for own in rows.tolist()]
    matching = trainer.get_criterion().matcher
    if request.param == "parallel":
        # Pre-training leaves these layers alone. At zero they leave matching little to gain.
        for layer in (matching.source.augmenter.own_token, matching.source.augmenter.gate):
            torch.nn.init.normal_(layer.weight, std=0.5)
    everything = [batch_of(batch, trainer.task) for batch in batches]
    parts = {"held out": everything[:6], "trained on": everything[6:]}
    stream, weights = itertools.cycle(batches[6:]), {}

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
    steered = side.augmenter.settings.kind == "rnn"  # the others meet the rate exactly
    assert edits / words == pytest.approx(RATES[name], rel=0.2 if steered else 0.07)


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
        for seed, batch in enumerate(held_out * 15):
            draws = (
                draw(matching.source, batch, seed),
                draw(matching.target, batch, ~seed),
            )
            outcome = score_pairs(FairseqModel(model), batch, *draws, matching.settings)
            own = getattr(outcome, name)
            own_terms = own.paraphrases.log_prob - side.multiplier * own.lengths * own.fidelity
            losses.append(own_terms.mean() - log_marginal(outcome.pair_scores).mean())
        return torch.stack(losses)

    assert pretraining_loss("warm") < 0.8 * pretraining_loss("start")
    gains = matching_losses("before") - matching_losses("unsteered")
    assert gains.mean() > 2 * gains.std() / len(gains) ** 0.5  # two standard errors


@pytest.mark.parametrize("target_kind", ["parallel", "rnn"])
def test_edits_move_to_the_words_that_the_translation_does_not_depend_on(tmp_path, target_kind):
    """Only the model's scores can teach this: to pre-training, both words look alike."""
    rng = random.Random(1)
    numbers = [[rng.randrange(6) for _ in range(3)] for _ in range(640)]
    data = toy.write_folder(tmp_path, [(f"s{n} f{a}", f"t{n} g{b}") for n, a, b in numbers])
    flags = f"{toy.augmenters('parallel', target_kind)} --dm-augmenter-warmup 40 --dropout 0"
    flags += " --dm-source-edit-rate 0.2 --dm-target-edit-rate 0.2 --dm-source-samples 4"
    trainer, batches = toy.start_training(data, f"{flags} --dm-augmenter-lr 0.03 --batch-size 32")
    for batch in itertools.islice(itertools.cycle(batches[1:]), 160):
        trainer.train_step([batch])
    held_out = batch_of(batches[0], trainer.task)
    for side in trainer.get_criterion().matcher.sides:
        words = getattr(held_out, side.name)
        drawn = side.augmenter.sample(words, 100).tokens  # (batch, samples, time)
        lost = drawn.unsqueeze(3).ne(words[:, None, None, :2]).all(dim=2)
        translated, free = lost.float().mean(dim=(0, 1))
        assert free > 2 * translated, side.name
