"""One update in four draws every source, and carries the agreement of them all."""

import pytest
from fairseq.logging import metrics

from tests import toy

FLAGS = f"{toy.DM} --dm-sampling-interval 4 --dm-strength 1 --optimizer sgd --lr 1e-12"


def sources_in_each_update(trainer, batch, updates):
    """By the rows that the encoder is given."""
    rows = []
    encoder = trainer.get_model().encoder
    hook = encoder.embed_tokens.register_forward_pre_hook(lambda _, given: rows.append(len(*given)))
    for _ in range(updates):
        trainer.train_step([batch])
    hook.remove()
    return [count // batch["nsentences"] for count in rows]


def test_the_others_draw_one_source_also_after_resuming(data):
    flags = f"{FLAGS} --dm-source-samples 3"
    trainer, batches = toy.start_training(data, flags)
    assert sources_in_each_update(trainer, batches[0], 6) == [3, 1, 1, 1, 3, 1]
    resumed, _ = toy.start_training(data, flags)
    resumed.get_criterion().load_state_dict(trainer.get_criterion().state_dict())
    assert sources_in_each_update(resumed, batches[0], 4) == [1, 1, 3, 1]


def test_the_figures_that_compare_sources_are_of_those_updates_alone(data):
    trainer, batches = toy.start_training(data, FLAGS)
    with metrics.aggregate() as whole:
        first, *others = (trainer.train_step([batches[0]]) for _ in range(4))
    assert not any({"ess", "disagreement"} & log.keys() for log in others)
    for key in ("ess", "disagreement"):
        assert whole.get_smoothed_value(key) == pytest.approx(first[key])
    assert first["ess"] > 1


def test_their_agreement_is_four_times_as_strong(data):
    def fifth_loss(flags):
        trainer, batches = toy.start_training(data, f"{FLAGS} --dm-augmenter-lr 0 {flags}")
        return [trainer.train_step([batches[0]]) for _ in range(5)][-1]["loss"]

    rare = fifth_loss("--dm-agreement 100")
    assert rare == fifth_loss("--dm-agreement 400 --dm-sampling-interval 1")
    assert rare > fifth_loss("--dm-agreement 100 --dm-sampling-interval 1")
