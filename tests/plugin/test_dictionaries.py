"""Two folders with the same words in another order: sizes alone cannot tell them apart."""

import hashlib
import shutil

import pytest
import torch
from fairseq import checkpoint_utils, tasks

from fairseq_s2sdm import Translator, UserError
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.translating.checkpoints import export_model, require_trained_on
from tests import toy
from tests.commands import run

pytestmark = pytest.mark.slow

PAIRS = toy.word_for_word(16)
WORDS = sorted({word for pair in PAIRS for line in pair for word in line.split()})
COMMON = "-s de -t en --max-update 1 --disable-validation"
RIVAL, OUR_TASK = "--criterion rdrop", f"--task s2sdm_translation {toy.MLE}"
REFUSAL = "trained with another source dictionary"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    return toy.write_folder(tmp_path_factory.mktemp("own"), PAIRS, words=WORDS)


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return toy.write_folder(tmp_path_factory.mktemp("other"), PAIRS, words=WORDS[::-1])


@pytest.fixture(scope="module")
def trained(own, tmp_path_factory):
    """The last checkpoint of a run with these flags."""
    files = {}

    def checkpoint(flags):
        if flags not in files:
            files[flags] = tmp_path_factory.mktemp("run") / "checkpoint_last.pt"
            toy.train(own, f"{COMMON} {flags}", files[flags].parent)
        return files[flags]

    return checkpoint


def rewritten(file, out, **entries):
    torch.save(torch.load(file) | entries, out)
    return out


@pytest.mark.parametrize("flags", [toy.DM, RIVAL, OUR_TASK])
def test_training_and_decoding_refuse_another_dictionary(trained, other, tmp_path, flags):
    with pytest.raises(UserError, match=REFUSAL):
        toy.train(other, f"{COMMON} {flags} --finetune-from-model {trained(flags)}", tmp_path)
    assert not list(tmp_path.iterdir())
    with pytest.raises(UserError, match=REFUSAL):
        Translator(trained(flags), other)


def test_so_do_resuming_and_restoring(trained, other, tmp_path):
    with pytest.raises(UserError, match=REFUSAL):
        toy.train(other, f"{COMMON} {RIVAL} --restore-file {trained(RIVAL)}", tmp_path)
    shutil.copy(trained(RIVAL), tmp_path)
    with pytest.raises(UserError, match=REFUSAL):
        toy.train(other, f"{COMMON} {RIVAL}", tmp_path)


def test_other_counts_make_no_other_dictionary(trained, own, tmp_path):
    file = shutil.copytree(own, tmp_path / "data") / "dict.de.txt"
    file.write_text(file.read_text().replace(" 1\n", " 7\n"))
    flags = f"{COMMON} {OUR_TASK} --finetune-from-model {trained(RIVAL)}"
    assert toy.train(file.parent, flags, tmp_path)["optimizer_history"][-1]["num_updates"] == 1


@pytest.mark.parametrize("flags", [RIVAL, OUR_TASK])
def test_shards_must_share_their_dictionaries(own, other, tmp_path, flags):
    with pytest.raises(UserError, match="the shards' dictionaries differ"):
        toy.start_training(f"{own}:{other}", f"{COMMON} {flags}")
    assert toy.start_training(f"{own}:{shutil.copytree(own, tmp_path / 'b')}", f"{COMMON} {flags}")


def test_fairseqs_own_decoding_checks_under_our_task(trained, other):
    task = tasks.setup_task(toy.configure(other, f"{COMMON} {OUR_TASK}").task)
    with pytest.raises(UserError, match=REFUSAL):
        checkpoint_utils.load_model_ensemble([str(trained(RIVAL))], task=task)


def test_fairseq_without_the_plugin_decodes_such_a_checkpoint(trained, own):
    flags = f"--path {trained(OUR_TASK)} --gen-subset valid --max-len-b 3 --cpu"
    assert "Generate valid" in run("fairseq-generate", own, *flags.split()).stdout


def test_the_record_of_format_1_and_a_newer_one(trained, own, tmp_path):
    digest = hashlib.sha256("\n".join(["<s>", "<pad>", "</s>", "<unk>", *WORDS]).encode())
    record = {"format_version": 1, "source": digest.hexdigest(), "target": digest.hexdigest()}
    assert torch.load(trained(RIVAL))["task_state"] == {"s2sdm_dictionaries": record}
    newer = {"s2sdm_dictionaries": record | {"format_version": 2}}
    with pytest.raises(UserError, match="Upgrade fairseq-s2sdm"):
        Translator(rewritten(trained(RIVAL), tmp_path / "newer.pt", task_state=newer), own)


def test_a_released_checkpoint_is_known_by_its_augmenters(trained, own, other, tmp_path):
    side = {"dictionary": torch.load(trained(RIVAL))["task_state"]["s2sdm_dictionaries"]["source"]}
    criterion = {"s2sdm_format_version": 2, "source": side, "target": side}
    file = rewritten(trained(RIVAL), tmp_path / "old.pt", task_state={}, criterion=criterion)
    assert Translator(file, own)
    with pytest.raises(UserError, match=REFUSAL):
        Translator(file, other)


def test_a_released_model_folder_is_known_by_its_files(trained, own, other, tmp_path):
    export_model(trained(RIVAL), DataFolder.open(own), tmp_path / "model")
    file = rewritten(tmp_path / "model/model.pt", tmp_path / "model/model.pt", task_state={})
    flags = f"{COMMON} {RIVAL} --finetune-from-model {file}"
    with pytest.raises(UserError, match=REFUSAL):
        toy.train(other, flags, tmp_path / "refused")
    assert toy.train(own, flags, tmp_path / "taken")


def test_a_stock_checkpoint_is_known_by_its_data_while_that_is_there(trained, own, other):
    require_trained_on(trained(toy.MLE), DataFolder.open(own))
    with pytest.raises(UserError, match=REFUSAL):
        require_trained_on(trained(toy.MLE), DataFolder.open(other))
