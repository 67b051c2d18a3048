"""`MatchingTrainer`, against the library's own trainer and against the fairseq criterion."""

from dataclasses import replace
from pathlib import Path

import peft
import pytest
import torch
from fairseq import tasks
from fairseq.trainer import Trainer

from fairseq_s2sdm.models.pretrained import PretrainedModel
from s2sdm import Matcher, Settings, UserError, hf
from tests import commands, toy
from tests.hf import scripts
from tests.hf.scripts import STRONG, SYMBOLS, model_of, pairs, rows_of, trained, trainer_of

ROOT = Path(__file__).parents[2]


def with_lora(model, **more):
    return peft.get_peft_model(
        model, peft.LoraConfig(task_type="SEQ_2_SEQ_LM", r=2, init_lora_weights=False, **more)
    )


def with_capped_logits(model):
    """Its logits are no longer its output layer's."""

    def cap(_, __, output):
        output.logits = output.logits.tanh()

    model.register_forward_hook(cap)
    return model


def steps_of(trainer):
    return [record for record in trainer.state.log_history if "loss" in record]


def assert_same_weights(first, second, **tolerance):
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict(), **tolerance)


@pytest.mark.parametrize(
    ("build", "options"),
    [
        (model_of, {}),
        (model_of, {"gradient_accumulation_steps": 4}),
        (model_of, {"gradient_accumulation_steps": 4, "label_smoothing_factor": 0.2}),
        (model_of, {"gradient_checkpointing": True}),
        (lambda: model_of("Marian"), {"label_smoothing_factor": 0.1}),
        (lambda: model_of("MBart"), {"gradient_accumulation_steps": 2}),
        (lambda: model_of("M2M100"), {}),
        (lambda: with_lora(model_of()), {"gradient_accumulation_steps": 2}),
        (lambda: with_lora(model_of(), modules_to_save=["lm_head"]), {}),
        (lambda: with_capped_logits(model_of()), {"label_smoothing_factor": 0.1}),
    ],
)
def test_with_the_preset_off_it_is_the_librarys_trainer(tmp_path, build, options):
    """Even its dropout is the same."""
    theirs, ours = (trained(tmp_path, build(), matching=m, **options) for m in (None, "off"))
    assert_same_weights(ours, theirs, rtol=1e-4, atol=1e-5)
    for key in ("loss", "grad_norm"):
        found, expected = ([step[key] for step in steps_of(each)] for each in (ours, theirs))
        assert found == pytest.approx(expected, rel=1e-4)


def test_both_adapters_give_the_same_loss_and_gradients(tmp_path):
    texts, smoothing = pairs(), 0.1
    ours = trainer_of(tmp_path, model_of(dropout=0.0), label_smoothing_factor=smoothing, seed=1)
    ours.begin_matching(ours.get_train_dataloader())

    data = toy.write_folder(tmp_path / "data", texts, words=SYMBOLS[4:])
    smoothing *= 1 - 1 / len(SYMBOLS)  # fairseq gives the label itself no share
    cfg = toy.configure(data, f"{toy.DM} --dm-strength 1 --label-smoothing {smoothing}")
    task, network = tasks.setup_task(cfg.task), model_of(dropout=0.0)
    model = PretrainedModel(network, task.target_dictionary, [[], [], [2]])
    theirs = Trainer(cfg, task, model, task.build_criterion(cfg.criterion))
    theirs.get_train_iterator(1)
    theirs.begin_epoch(1)
    sample = task.dataset("train").collater([task.dataset("train")[row] for row in range(16)])
    for matcher in (ours.matcher, theirs.criterion.matcher):
        matcher.stages.updates = 100  # so that agreement counts
    expected, tokens, log = theirs.criterion(model.train(), sample)
    (expected / tokens).backward()

    inputs = ours.data_collator(rows_of(texts[row] for row in sample["id"]))
    ours.matcher.progress.batch = -1
    loss = ours.compute_loss(ours.model.train(), inputs)
    loss.backward()
    assert all(log[key] > 0 for key in ("swapped", "made_up", "source_edit_rate", "disagreement"))
    torch.testing.assert_close(loss, expected / tokens)
    first, second = (
        [each.grad for each in (*own.parameters(), matcher.source.augmenter.preferences)]
        for own, matcher in ((ours.model, ours.matcher), (network, theirs.criterion.matcher))
    )
    assert first[-1].any()
    torch.testing.assert_close(first, second)


def test_with_no_further_argument_it_matches_and_logs_the_criterions_keys(tmp_path):
    stock = trainer_of(tmp_path, model_of(dropout=0.3), matching=None, max_steps=24)
    given = {"data_collator": stock.data_collator, "train_dataset": stock.train_dataset}
    trainer = hf.MatchingTrainer(stock.model, stock.args, **given)
    before = trainer.evaluate(stock.train_dataset)["eval_loss"]
    trainer.compute_loss(trainer.model.train(), next(trainer.collated()))  # it lowers the dropout
    trainer.train()
    steps = steps_of(trainer)
    expected = [update / 6 / 10 * (1 - update / 24) for update in range(24)]
    assert [step["strength"] for step in steps] == pytest.approx(expected, abs=1e-6)
    assert all(sum(step[key] for step in steps) > 0 for key in ("swapped", "made_up"))
    assert all(step["ess"] > 1 for step in steps)
    after = trainer.evaluate(stock.train_dataset)["eval_loss"]
    assert after == stock.evaluate(stock.train_dataset)["eval_loss"] < before - 0.2
    assert trainer.model.encoder.dropout.p == 0.3


@pytest.mark.parametrize(
    "frames",
    [
        [("deu_Latn {} </s>", f"{tag} {{}} </s>") for tag in ("eng_Latn", "fra_Latn")],
        [("{} </s> deu_Latn", f"{{}} </s> {tag}") for tag in ("eng_Latn", "fra_Latn")],
        [(f"▁into {name} : {{}} </s>", "{} </s>") for name in ("▁English", "▁French")],
        [("▁into ▁English {} </s>", "{} </s>")],
    ],
)
@pytest.mark.parametrize("kind", ["lexical", "uniform"])
def test_tags_are_never_edited_and_languages_never_mixed(tmp_path, monkeypatch, frames, kind):
    drawn, loss = [], Matcher.loss
    monkeypatch.setattr(Matcher, "loss", lambda *given: drawn.append(given[2]) or loss(*given))
    languages = dict(zip(("en", "fr"), frames, strict=False))
    rows = [row for name, own in languages.items() for row in rows_of(pairs(40, name), *own)]
    edits = {"source_edit_rate": 0.9, "target_edit_rate": 0.9, "swap_rate": 1}
    matching = replace(STRONG, source_augmenter=kind, target_augmenter=kind, **edits)
    steps = steps_of(trained(tmp_path, rows=rows, matching=matching))
    assert all(step["swapped"] and step["source_edit_rate"] for step in steps)

    def is_framed(tokens, frame):
        text, (before, after) = " ".join(SYMBOLS[t] for t in tokens if t != 1), frame.split("{}")
        inside = text.removeprefix(before).removesuffix(after)
        marks = {*SYMBOLS[:4], *scripts.TAGS}
        return text == frame.format(inside) and not marks & set(inside.split())

    for _, sources, targets in drawn:
        for own, (target,) in zip(sources.tokens, targets.tokens, strict=True):
            written = {SYMBOLS[token][1:3] for token in target} & {"en", "fr"}
            assert len(written) <= 1
            assert any(
                all(is_framed(source, frame[0]) for source in own) and is_framed(target, frame[1])
                for frame in map(languages.get, written or languages)
            )


@pytest.mark.parametrize(
    ("build", "matching"),
    [
        (model_of, Settings()),
        (lambda: with_lora(model_of()), STRONG),
        (model_of, replace(STRONG, target_augmenter="parallel", augmenter_warmup=2)),
        (model_of, replace(STRONG, schedule="alternate", target_samples=2)),
    ],
)
def test_a_resumed_run_ends_as_a_straight_one(tmp_path, build, matching):
    options = {"max_steps": 7, "gradient_accumulation_steps": 2, "matching": matching}
    straight = trained(tmp_path, build(), save_strategy="steps", save_steps=4, **options)
    resumed = trainer_of(tmp_path, build(), **options)
    resumed.train(resume_from_checkpoint=str(tmp_path / "checkpoint-4"))
    assert_same_weights(resumed, straight, rtol=0, atol=0)
    tables = [each.matcher.source.augmenter.preferences for each in (resumed, straight)]
    assert tables[0].any()
    assert tables[0].equal(tables[1])


def test_bfloat16_is_near_full_precision(tmp_path):
    full, low = (trained(tmp_path, model_of(dropout=0.0), bf16=on) for on in (False, True))
    for key in ("loss", "grad_norm"):
        found, expected = ([step[key] for step in steps_of(each)] for each in (low, full))
        assert found != expected
        assert found == pytest.approx(expected, rel=0.05)
    assert low.matcher.source.augmenter.preferences.dtype == torch.float32


@pytest.mark.parametrize(("scale", "updates"), [(2.0**10, 2), (2.0**40, 0)])
def test_fp16_is_scaled_and_an_overflow_is_no_update(tmp_path, monkeypatch, scale, updates):
    full = trained(tmp_path, model_of("Marian", 0.0), max_steps=2)
    low = trainer_of(tmp_path, model_of("Marian", 0.0), max_steps=2)
    # accelerate offers fp16 only on a GPU.
    low.accelerator.native_amp, low.accelerator.scaler = True, torch.amp.GradScaler("cpu", scale)
    context = "accelerate.accelerator.get_mixed_precision_context_manager"
    monkeypatch.setattr(context, lambda *_: torch.autocast("cpu", torch.float16))
    low.train()
    assert low.matcher.stages.updates == updates
    assert low.matcher.source.augmenter.preferences.any() == bool(updates)
    assert_same_weights(
        low, full if updates else trainer_of(tmp_path, model_of("Marian")), atol=0.01, rtol=0
    )


def test_a_stream_is_read_to_its_end_to_learn_its_size(tmp_path):
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(rows_of(pairs()))

    trainer = trained(tmp_path, rows=Stream(), matching=Settings(), lr_scheduler_type="constant")
    assert steps_of(trainer)[3]["strength"] == pytest.approx(3 / 6 / 10)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda row: row | {"labels": [-100, *row["labels"]]}, "only after their end"),
        (lambda row: row | {"weights": 1.0}, "but these have .*weights"),
    ],
)
def test_batches_that_an_edit_would_spoil_are_refused(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        trained(tmp_path, rows=list(map(change, rows_of(pairs()))), remove_unused_columns=False)


@pytest.mark.slow
def test_two_ranks_agree_with_each_other_and_with_the_library(tmp_path):
    two = "--nproc-per-node 2 --standalone --local-addr 127.0.0.1"
    commands.run(
        "torchrun", *two.split(), scripts.__file__, tmp_path, env={"PYTHONPATH": str(ROOT)}
    )
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first["off"], first["library"], rtol=1e-4, atol=1e-5)
    for key in ("matching", "table"):
        toy.assert_identical(first[key], second[key])
    assert first["table"].any()
    assert first["log"]["swapped"] == second["log"]["swapped"] > 0
    assert first["fairseq"] == []
