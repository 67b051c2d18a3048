"""Augmenters trained by the criterion, and judged on sentences that they have not seen."""

import itertools

import pytest
import torch

from fairseq_s2sdm.objective.estimator import log_marginal
from fairseq_s2sdm.training.batch import Batch
from tests import toy

RATES = {"source": 0.15, "target": 0.25}
WARMUP, MATCHING = 80, 120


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
    trainer, batches = toy.start_training(data, flags)
    matching = trainer.get_criterion().matching
    held_out = [Batch.from_sample(batch, trainer.task) for batch in batches[:3]]
    stream, weights = itertools.cycle(batches[3:]), {}
    for stage, updates in (("start", 0), ("warm", WARMUP), ("matched", MATCHING)):
        for batch in itertools.islice(stream, updates):
            trainer.train_step([batch])
        weights[stage] = {
            name: {key: value.clone() for key, value in side.augmenter.state_dict().items()}
            for name, side in matching.learning_sides.items()
        }
    return trainer.get_model().eval(), matching, held_out, weights


def put_back(matching, weights):
    for name, side in matching.learning_sides.items():
        side.augmenter.load_state_dict(weights[name])


def test_the_edit_rate_is_held_within_a_fifth(run):
    _, matching, held_out, weights = run
    put_back(matching, weights["matched"])
    torch.manual_seed(1)
    for name, rate in RATES.items():
        augmenter, sentences = (
            getattr(matching, name).augmenter,
            [getattr(b, name) for b in held_out],
        )
        edits = sum(augmenter.sample(batch, 200).edits.mean(dim=1).sum() for batch in sentences)
        words = sum(batch.gt(3).sum() for batch in sentences)
        assert edits / words == pytest.approx(rate, rel=0.2)


@pytest.mark.parametrize("run", ["parallel", "rnn"], indirect=True)
@pytest.mark.parametrize("name", RATES)
@torch.no_grad()
def test_each_stage_improves_its_own_objective(run, name):
    model, matching, held_out, weights = run
    side = getattr(matching, name)

    def pretraining_loss(stage):
        put_back(matching, weights[stage])
        return sum(side.augmenter.pretraining_loss(getattr(batch, name)) for batch in held_out)

    def matching_loss(stage):
        put_back(matching, {**weights["matched"], name: weights[stage][name]})
        torch.manual_seed(1)
        total = 0
        for batch in held_out * 30:
            outcome = matching.step(model, batch, matching.draw(batch), teach=False)
            draw = getattr(outcome, name)
            own_terms = draw.paraphrases.log_prob - side.multiplier * draw.lengths * draw.fidelity
            total += own_terms.mean() - log_marginal(outcome.pair_scores).mean()
        return total

    assert pretraining_loss("warm") < 0.8 * pretraining_loss("start")
    assert matching_loss("matched") < matching_loss("warm")
