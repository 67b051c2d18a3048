"""`s2sdm train`, through the real fairseq-train."""

import re
import shutil

import pytest
import sacrebleu

from fairseq_s2sdm import Translator
from fairseq_s2sdm.cli.main import main
from tests.experiments.real_comparison import SMALL_MODEL


def test_it_stops_by_itself_and_the_model_can_be_moved(prepared, tmp_path, capsys):
    data, model = shutil.copytree(prepared, tmp_path / "data"), tmp_path / "model"
    flags = f"{SMALL_MODEL} --lr 0.01 --warmup-updates 10 --max-tokens 300 --max-update 160"
    flags += " --validate-interval-updates 40 --dm-augmenter-warmup 20"
    main(["train", str(data), "--out", str(model), "--", *flags.split()])
    account = capsys.readouterr().out
    kept, made = map(int, re.search(r"(\d+) of (\d+)", account).groups())
    assert made - kept in (0, 40)  # fairseq keeps the later of two that tie

    shutil.rmtree(data)
    moved = model.rename(tmp_path / "moved")
    assert sorted(tmp_path.iterdir()) == [tmp_path / "model.train.log", moved]
    sources, references = (
        (prepared / "raw" / name).read_text(encoding="utf-8").splitlines()
        for name in ("test.de", "test.en")
    )
    bleu = sacrebleu.corpus_bleu(Translator(moved).translate(sources), [references]).score
    assert bleu > 50
    assert f"Test BLEU {bleu:.2f}" in account


def test_it_never_writes_over_a_folder(prepared, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(SystemExit, match="already exists"):
        main(["train", str(prepared), "--out", str(tmp_path)])
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_bad_setting_is_refused_before_anything_is_written(prepared, tmp_path):
    with pytest.raises(SystemExit, match="--dm-source-samples 0"):
        main(["train", str(prepared), f"--out={tmp_path}/model", "--", "--dm-source-samples=0"])
    assert list(tmp_path.iterdir()) == []
