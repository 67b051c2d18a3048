from itertools import product

import pytest
import torch

from fairseq_s2sdm import UserError
from fairseq_s2sdm.captioning.scores import cider_of_each
from tests import toy

OTHER_MODELS = ["show_and_tell_small", "soft_attention_small"]
ATT2INS = ["att2in", "att2in_small", "att2in2", "att2in2_small"]


@pytest.mark.parametrize("arch", [*ATT2INS, *OTHER_MODELS])
def test_beam_search_scores_its_output_as_training_does(data, arch):
    trainer, (batch, *_) = toy.start_training(data, toy.MLE, arch)
    model, task = trainer.get_model().eval(), trainer.task
    if arch in ATT2INS:
        assert len(model.encoder.projection) == (3 if "2in2" in arch else 0)
    generator = task.build_generator([model], type("Flags", (), {"beam": 3, "max_len_b": 6}))
    for row, (best, *_) in enumerate(task.inference_step(generator, [model], batch)):
        features, tokens = batch["net_input"]["src_tokens"][row, None], best["tokens"]
        log_probs = model(features, None, tokens.roll(1)[None])[0][0].log_softmax(dim=1)
        torch.testing.assert_close(best["score"], log_probs.gather(1, tokens[:, None]).mean())
        assert task.dictionary.unk() not in tokens


def test_validation_logs_the_cider_of_greedy_captions_against_all_references(data):
    trainer, batches = toy.start_training(data, toy.MLE, "att2in2")
    for batch in batches * 3:
        trainer.train_step([batch])
    task, model = trainer.task, trainer.get_model().eval()
    task.load_dataset("valid")
    sample = task.dataset("valid").collater(list(map(task.dataset("valid").__getitem__, range(9))))
    captions = [task.dictionary.string(ids) for ids in task.captions_of([model], sample, 1)]
    expected = cider_of_each(captions, task.folder.all_references("valid")).mean()
    assert expected > 10
    assert trainer.valid_step(sample)["cider"] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("arch", ["att2in2", *OTHER_MODELS])
def test_with_both_augmenters_off_matching_is_cross_entropy(data, arch):
    outcomes = []
    for flags in (toy.MLE, toy.augmenters("none")):
        trainer, batches = toy.start_training(data, f"{flags} --label-smoothing 0.1", arch)
        outcomes.append(toy.loss_and_gradients(trainer, batches[0]))
    torch.testing.assert_close(*outcomes, atol=1e-4, rtol=1e-4)


CRITERIA = [
    *(f"--criterion {name}" for name in ("raml", "reinforce", "self_critical", "rdrop")),
    f"{toy.NARROW} --dm-augmenter-warmup 1 --dm-grid-slices 2",
    f"{toy.NARROW} --dm-augmenter-warmup 1 --dm-source-samples 1",
    f"{toy.augmenters('gaussian', 'rnn')} --dm-augmenter-warmup 1 --dm-schedule alternate",
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "arch"),
    [*product(CRITERIA, ["att2in2"]), *product(CRITERIA[2::2], OTHER_MODELS)],
)
def test_each_criterion_moves_every_weight(data, flags, arch):
    trainer, batches = toy.start_training(data, flags, arch)
    before = [weight.detach().clone() for weight in trainer.get_model().parameters()]
    for batch in batches[:3]:
        trainer.train_step([batch])
    for old, new in zip(before, trainer.get_model().parameters(), strict=True):
        assert new.isfinite().all()
        assert not torch.equal(old, new)


@pytest.mark.parametrize(
    ("flags", "arch", "message"),
    [
        ("--task s2sdm_captioning", "transformer", "does not read images"),
        ("--criterion rdrop --attention-penalty 1", "soft_attention", "rdrop cannot apply"),
        ("--attention-penalty -1", "soft_attention", "must be 0 or more"),
        ("--criterion simcut", "att2in", "images have none"),
        (toy.augmenters("parallel"), "att2in", "choose from gaussian, none"),
        (f"{toy.DM} --dm-swap-rate 0.1", "att2in", "no phrases to swap"),
    ],
)
def test_what_cannot_work_is_refused(data, flags, arch, message):
    with pytest.raises(UserError, match=message):
        toy.start_training(data, flags, arch)
