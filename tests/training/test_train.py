"""`s2sdm train`, through the real fairseq-train."""

import re
import shutil
from functools import partial

import pytest
import sacrebleu

from fairseq_s2sdm import Translator
from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.training.account import use_of
from fairseq_s2sdm.training.datasets import open_dataset
from fairseq_s2sdm.training.plan import FINETUNE
from fairseq_s2sdm.training.train import _against_start
from fairseq_s2sdm.translating.card import Card, Score
from tests import toy
from tests.training.real_comparison import SMALL_MODEL, TRAINING


@pytest.mark.slow
def test_the_model_is_the_one_that_was_scored_and_can_be_moved(prepared, tmp_path, capsys):
    data, model = shutil.copytree(prepared, tmp_path / "data"), tmp_path / "model"
    flags = f"{SMALL_MODEL} {TRAINING} --lr 0.01 --max-update 100 --criterion rdrop"
    main(["train", str(data), "--out", str(model), "--", *flags.split()])
    account, messages = capsys.readouterr()
    assert "warning: the two passes agree already" in messages  # the model has no dropout

    shutil.rmtree(data)
    moved, log = model.rename(tmp_path / "moved"), tmp_path / "model.train.log"
    assert sorted(tmp_path.iterdir()) == [log, moved]
    assert '"valid_chrf++"' in log.read_text(encoding="utf-8")
    sources, references = (
        (prepared / "raw" / name).read_text(encoding="utf-8").splitlines()
        for name in ("test.de", "test.en")
    )
    translations = Translator(moved).translate(sources)
    assert sacrebleu.corpus_bleu(translations, [references]).score > 50
    score = sacrebleu.corpus_chrf(translations, [references], word_order=2).score
    assert f"Test chrF++ {score:.2f}" in account
    untranslated = sacrebleu.corpus_chrf(sources, [references], word_order=2).score
    assert f"chrF++ of the untranslated source: {untranslated:.2f}" in account
    shown = re.findall(r"Source: +(.*)\n +Model: +(.*)\n +Reference: +(.*)", account)
    assert len(shown) == 3
    assert set(shown) <= set(zip(sources, translations, references, strict=True))
    assert use_of(score, untranslated) in account

    main(["export", str(moved), "--to", "ctranslate2", "--out", str(tmp_path / "exported")])
    carried = Score("test", len(sources), round(score, 2), use_of(score, untranslated))
    for folder in (moved, tmp_path / "exported"):
        assert Card.find(folder, Translator(folder).data).scores == {"de-en": carried}
        recipe = Card.find(folder, Translator(folder).data).recipe
        assert (recipe["lr"], recipe["max_update"], recipe["criterion"]) == ([0.01], 100, "rdrop")
        assert str(tmp_path) not in str(recipe)

    compared = partial(_against_start, open_dataset(prepared), {FINETUNE: moved}, "test")
    assert "WORSE than the one that it started from" in compared(sources)
    assert f"chrF++ {untranslated:.2f} against {score:.2f} on the same test" in compared(sources)
    assert "no worse" in compared(translations)


def test_a_model_is_judged_against_its_untranslated_source():
    assert "Do not use it" in use_of(20.4, 20.3)
    assert "seldom the meaning" in use_of(20.4, 5)
    assert "the gist" in use_of(54, 15)


@pytest.mark.slow
def test_the_model_folder_searches_as_the_test_set_was_searched(tmp_path):
    pairs = [("a", " ".join("b" * 17))] * 8  # 18 tokens from 2, with the end marks
    dataset = open_dataset(toy.write_folder(tmp_path / "data", pairs))
    assert dataset.decoding_flags()["--max-len-a"] == "4"
    # It has learnt that b follows b, and not yet when to stop.
    toy.train(dataset.folder.path, f"{toy.MLE} --max-update 8 --save-interval 99", tmp_path)
    dataset.export(tmp_path / "checkpoint_last.pt", 1.4, tmp_path / "model")
    translator = Translator(tmp_path / "model", beam=1)
    assert translator.lenpen == 1.4
    ((found,),) = translator.model.search([["a"]], 1, 100)
    assert len(found[0]) == 101
    job = translator.job([translator.read("a")])
    job.texts(translator.search)
    assert job.pool.beams[0][0].subwords == 19


def test_it_never_writes_over_a_folder(prepared, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(SystemExit, match="already exists"):
        main(["train", str(prepared), "--out", str(tmp_path)])
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_bad_setting_is_refused_before_anything_is_written(prepared, tmp_path):
    with pytest.raises(SystemExit, match="--dm-source-samples 0"):
        main(["train", str(prepared), f"--out={tmp_path}/model", "--", "--dm-source-samples=0"])
    assert list(tmp_path.iterdir()) == []
