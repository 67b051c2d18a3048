"""A run that is killed and started again ends where an uninterrupted one does."""

import signal
import subprocess

import pytest
import torch

from tests import toy
from tests.commands import BIN

pytestmark = pytest.mark.slow

BUDGET = (
    "--max-update 40 --dm-augmenter-warmup 20 --save-interval-updates 3 --keep-interval-updates 1"
)
QUIET = "--log-interval 1 --no-epoch-checkpoints --disable-validation --store-ema"


def kill_after(arguments, update):
    with subprocess.Popen([BIN / "fairseq-train", *arguments], stdout=subprocess.PIPE) as process:
        for line in process.stdout:
            if f'"num_updates": "{update}"'.encode() in line:
                process.kill()
                break
    assert process.returncode == -signal.SIGKILL


@pytest.mark.parametrize(
    "method",
    [
        f"{toy.PARALLEL} --update-freq 2 --dropout 0.4",
        f"{toy.augmenters('rnn')} --dm-schedule alternate --dm-target-samples 1"
        " --dm-augmenter-interval 3",
    ],
)
def test_killed_in_each_stage(tmp_path, monkeypatch, method):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    data, folder = toy.write_folder(tmp_path / "data", toy.word_for_word(40)), tmp_path / "killed"
    flags = f"--user-dir fairseq_s2sdm {method} {BUDGET} {QUIET}"
    for update, matching in ((7, False), (26, True)):
        kill_after(toy.command_line(data, f"{flags} --save-dir {folder}"), update)
        assert torch.load(folder / "checkpoint_last.pt")["criterion"]["matching"] == matching

    ends = [toy.train(data, flags, each) for each in (folder, tmp_path / "straight")]
    toy.assert_identical(*map(toy.learnt, ends))
    averages = ({**end, "model": end["extra_state"]["ema"]} for end in ends)
    toy.assert_identical(*map(toy.learnt, averages))


@pytest.mark.parametrize(
    "flags",
    [
        "--lr-scheduler polynomial_decay --total-num-update 20 --optimizer muon --num-workers 1 "
        "--task s2sdm_translation --aligned-start --spare-positions --joined-share 0.5",
        "--lr-scheduler inverse_sqrt --update-freq 2 --dm-schedule alternate",
    ],
)
def test_the_default_resumes_within_an_epoch_at_the_same_strength(tmp_path, flags):
    data = toy.write_folder(tmp_path / "data", toy.in_subwords(toy.with_two_spellings(40)))
    flags = f"{toy.DM} {flags} --warmup-updates 3 --dm-source-edit-rate 0.9 --dropout 0.4"
    flags += " --disable-validation --save-interval 99"
    toy.train(data, f"{flags} --max-update 8", tmp_path / "resumed")
    ends = [toy.train(data, f"{flags} --max-update 12", tmp_path / n) for n in ("resumed", "whole")]
    assert ends[0]["criterion"]["source"]["weights"]["preferences"].any()
    toy.assert_identical(*map(toy.learnt, ends))


@pytest.mark.parametrize(
    "method",
    [
        f"{toy.augmenters('uniform', 'parallel')} --dm-augmenter-warmup 2",
        "--criterion raml",
        f"{toy.PARALLEL} --dm-augmenter-warmup 2 --dm-strength 1 {toy.MULTILINGUAL}",
        f"{toy.DM} --dm-strength 1 {toy.MULTILINGUAL}",
    ],
)
def test_resumed_on_another_shard(tmp_path, method):
    words = toy.words_of("de", "en")
    shards = [
        toy.write_folder(tmp_path / f"shard{size}", toy.word_for_word(16, words=size), words=words)
        for size in (6, 12)
    ]
    data = ":".join(map(str, shards))
    toy.train(data, f"{method} --max-epoch 1", tmp_path / "resumed")
    ends = [toy.train(data, f"{method} --max-epoch 3", tmp_path / n) for n in ("resumed", "whole")]
    toy.assert_identical(*map(toy.learnt, ends))


def test_resumed_on_another_sample_of_the_languages(tmp_path):
    words = toy.words_of("de", "en", "fr")
    for size, language in ((150, "de"), (20, "fr")):
        pairs = toy.word_for_word(size, language, "en")
        data = toy.write_folder(tmp_path / "data", pairs, language, "en", words=words)
    # Batches by tokens, so that the first two epochs differ in their number of updates.
    flags = f"{toy.DM} --task translation_multi_simple_epoch --lang-pairs de-en,fr-en"
    flags += " --langs de,en,fr --sampling-method temperature --sampling-temperature 5"
    flags += " --max-tokens 80 --batch-size 80 --required-batch-size-multiple 1"
    flags += " --disable-validation"
    toy.train(data, f"{flags} --max-epoch 1", tmp_path / "resumed")
    ends = [toy.train(data, f"{flags} --max-epoch 2", tmp_path / n) for n in ("resumed", "whole")]
    toy.assert_identical(*map(toy.learnt, ends))
