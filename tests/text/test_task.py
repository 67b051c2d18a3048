"""What `s2sdm_translation` logs at validation."""

import pytest
import sacrebleu
import torch
from fairseq.logging import metrics

from tests import toy
from tests.text.preparing import prepare_pairs

pytestmark = pytest.mark.slow

PAIRS = toy.word_for_word(12)
TASK = f"--task s2sdm_translation {toy.MLE} --batch-size 3"


def validate(data, flags, monkeypatch, spoil):
    """The model's output is its target as `spoil` leaves it. Each step has two ranks' batches."""
    trainer, _ = toy.start_training(data, f"{TASK} {flags}")
    task, outputs = trainer.task, {}

    def search(generator, models, sample, prefix_tokens):
        found = [spoil(row[row != task.tgt_dict.pad()]) for row in sample["target"]]
        outputs.update(zip(sample["id"].tolist(), found, strict=True))
        return [[{"tokens": tokens}] for tokens in found]

    monkeypatch.setattr(task, "inference_step", search)
    task.load_dataset("valid")
    batches = list(trainer.get_valid_iterator("valid").next_epoch_itr(shuffle=False))
    with metrics.aggregate(new_root=True) as meters:
        for step in (batches[:2], batches[2:]):
            logs = [task.valid_step(batch, trainer.model, trainer.criterion)[2] for batch in step]
            summed = {
                key: sum(torch.as_tensor(log[key]).double() for log in logs) for key in logs[0]
            }
            task.reduce_metrics([summed], trainer.criterion)
    lines = [task.text("target", outputs[row]) for row in sorted(outputs)]
    return meters.get_smoothed_values(), lines


@pytest.mark.parametrize("prepared", [True, False])
def test_scores_are_sacrebleus_for_the_whole_split(tmp_path, monkeypatch, prepared):
    if prepared:
        folder = prepare_pairs(tmp_path, PAIRS)
        data, flags, references = folder.path, "", folder.references("valid")
    else:
        data, flags = toy.write_folder(tmp_path, PAIRS), "--eval-bleu"
        references = [target for _, target in PAIRS]
    logged, lines = validate(data, flags, monkeypatch, lambda row: row[len(row) % 2 :])
    expected = {
        "bleu": sacrebleu.corpus_bleu(lines, [references]).score,
        "chrf": sacrebleu.corpus_chrf(lines, [references]).score,
        "chrf++": sacrebleu.corpus_chrf(lines, [references], word_order=2).score,
        "exact": 100 * sum(map(str.__eq__, lines, references)) / len(lines),
    }
    assert all(0 < score < 100 for score in expected.values())
    assert {key: logged[key] for key in expected} == pytest.approx(expected, abs=0.005)


def test_translations_that_are_all_empty_score_zero(tmp_path, monkeypatch):
    data = toy.write_folder(tmp_path, PAIRS)
    logged, _ = validate(data, "--eval-bleu", monkeypatch, lambda row: row[-1:])
    assert [logged[key] for key in ("bleu", "chrf", "chrf++", "exact")] == [0, 0, 0, 0]


def test_they_do_under_the_stock_task_too(tmp_path):
    flags = (
        f'{toy.MLE} --eval-bleu --eval-bleu-args {{"beam":1,"max_len_b":0,"min_len":0}}'
        " --max-epoch 2 --best-checkpoint-metric bleu --maximize-best-checkpoint-metric"
    )
    state = toy.train(toy.write_folder(tmp_path / "data", PAIRS), flags, tmp_path)
    assert state["extra_state"]["best"] == 0


def test_only_the_best_checkpoints_by_chrf_are_kept(tmp_path):
    flags = (
        f'{TASK} --eval-bleu --eval-bleu-args {{"beam":1,"max_len_b":8}} --max-epoch 4'
        " --best-checkpoint-metric chrf++ --maximize-best-checkpoint-metric"
        " --keep-best-checkpoints 1"
    )
    toy.train(toy.write_folder(tmp_path / "data", PAIRS), flags, tmp_path)
    assert len(list(tmp_path.glob("checkpoint.best_chrf++_*.pt"))) == 1
