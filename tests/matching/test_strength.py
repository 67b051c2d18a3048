"""Matching sets its own strength, and weighs the candidates that back-translation gives it."""

import pytest
import torch

from s2sdm import Matcher
from tests import toy

EPOCH = 5  # updates
DECAY = "--lr-scheduler polynomial_decay --total-num-update 200"
WORDS = toy.words_of("de", "en")


def strength_after(data, updates, flags=""):
    trainer, batches = toy.start_training(data, f"{toy.DM} {flags}")
    trainer.set_num_updates(updates)
    return trainer.train_step(batches[:1])["strength"]


@pytest.mark.parametrize(
    ("updates", "flags", "expected"),
    [
        (0, "", 0),
        (3 * EPOCH, "", 0.3),
        (3 * EPOCH, "--max-update 16 --patience 1", 0.3),
        (500 * EPOCH, "", 0.8),
        (180, DECAY, 3.6 * 0.1),
        (20, "--lr-scheduler inverse_sqrt --warmup-updates 5", 0.4 * 0.5),
        (0, "--dm-strength 0.9", 0.9),
    ],
)
def test_it_rises_with_the_epochs_and_falls_with_the_learning_rate(data, updates, flags, expected):
    assert strength_after(data, updates, flags) == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_fine_tuning_keeps_the_augmenter_and_starts_from_no_strength(data, tmp_path):
    toy.train(data, f"{toy.DM} --max-update {EPOCH}", tmp_path)
    trainer, batches = toy.start_training(data, toy.DM)
    trainer.load_checkpoint(str(tmp_path / "checkpoint_last.pt"), reset_optimizer=True)
    assert trainer.get_criterion().matcher.stages.updates == EPOCH
    assert [trainer.train_step([batch])["strength"] for batch in batches[:2]] == [0, 0.1 / EPOCH]


@pytest.mark.parametrize(
    ("shards", "flags"),
    [(1, ""), (4, ""), (4, toy.MULTILINGUAL), (1, f"{toy.MULTILINGUAL} --virtual-epoch-size 16")],
)
def test_one_pass_counts_once_however_many_epochs_fairseq_makes_of_it(tmp_path, shards, flags):
    pairs = toy.word_for_word(64)
    folders = [
        toy.write_folder(tmp_path / f"shard{n}", pairs[n::shards], words=WORDS)
        for n in range(shards)
    ]
    assert strength_after(":".join(map(str, folders)), 64 // 8, flags) == pytest.approx(0.1)


@pytest.mark.slow
def test_a_run_that_goes_on_with_other_pairs_counts_passes_over_those(tmp_path, monkeypatch):
    first, second = (
        toy.write_folder(tmp_path / f"data{size}", toy.word_for_word(size), words=WORDS)
        for size in (64, 8)
    )
    strengths, draw = [], Matcher.draw

    def watched(matcher, batch, learning):
        strengths.append(batch.strength)
        return draw(matcher, batch, learning)

    flags, folder = f"{toy.DM} --disable-validation", tmp_path / "run"
    toy.train(first, f"{flags} --max-update 8", folder)
    monkeypatch.setattr(Matcher, "draw", watched)
    toy.train(second, f"{flags} --max-update 10 --reset-dataloader", folder)
    toy.train(second, f"{flags} --max-update 12", folder)
    assert strengths == pytest.approx([0, 0.1, 0.2, 0.3])


def test_the_edits_and_the_swaps_follow_it(tmp_path):
    def marked(line):
        return " ".join(f"▁{word}" for word in line.split())

    pairs = [(marked(source), target) for source, target in toy.word_for_word(1000, words=9)]
    pairs += [(f"▁de {number}", f"en{number}") for number in range(9)]  # so every word has a cut
    data = toy.write_folder(tmp_path, pairs)
    logs = []
    for strength in (1, 0.5):
        flags = f"{toy.DM} --dm-strength {strength} --batch-size 1024 --dropout 0"
        trainer, (batch, *_) = toy.start_training(data, f"{flags} --required-batch-size-multiple 1")
        logs.append(trainer.train_step([batch]))
    assert [log["source_edit_rate"] for log in logs] == pytest.approx([0.1, 0.05], rel=0.12)
    assert logs[1]["swapped"] / logs[0]["swapped"] == pytest.approx(0.5, rel=0.15)
    assert all(1 < log["ess"] < 2 for log in logs)


@pytest.mark.parametrize("tempering", [0, 0.5])
def test_the_loss_weighs_each_candidate_by_the_stock_models_likelihood(data, tempering):
    flags = f"{toy.DM} --dropout 0 --dm-strength 0 --dm-agreement 0 --dm-tempering {tempering}"
    trainer, (batch, *_) = toy.start_training(data, f"{flags} --left-pad-source")
    model, own = trainer.get_model(), batch["net_input"]["src_tokens"]
    others = torch.cat([own[:2], own[2:].roll(1, dims=0)])  # the first two are real pairs
    batch["candidates"] = torch.stack([own, others], dim=1)

    def scores(sources):
        logits = model(sources, sources.ne(1).sum(1), batch["net_input"]["prev_output_tokens"])[0]
        losses = torch.nn.functional.cross_entropy
        return -losses(logits.mT, batch["target"], ignore_index=1, reduction="none").sum(dim=1)

    both = torch.stack([scores(own), scores(others)], dim=1)
    weights = (both / batch["target"].ne(1).sum(dim=1, keepdim=True) ** tempering).softmax(dim=1)
    assert (weights[2:] - 0.5).abs().max() > 0.05
    found = toy.loss_and_gradients(trainer, batch)["loss"]
    torch.testing.assert_close(found, -(weights * both).sum())
