"""`s2sdm_translation` on a folder from `prepare`."""

import pytest
import sacrebleu

from fairseq_s2sdm import Translator
from fairseq_s2sdm.text import demo_corpus
from tests import toy
from tests.commands import logged, run

pytestmark = pytest.mark.slow


def test_validation_scores_raw_text_and_shows_paraphrases(tmp_path):
    demo_corpus.write_corpus(tmp_path)
    splits = "-s de -t en --train train --valid valid --test test --out bin"
    run("s2sdm", "prepare", *splits.split(), cwd=tmp_path)
    flags = (
        f"--user-dir fairseq_s2sdm --task s2sdm_translation {toy.DM} --dm-augmenter-warmup 40 "
        f"--arch transformer {toy.LAYERS} --optimizer adam --lr 0.01 --batch-size 32 --cpu "
        "--max-update 80 --validate-interval 99 --save-interval 99 --log-format json"
    )
    result = run("fairseq-train", "bin", *flags.split(), cwd=tmp_path)

    sources, references = (
        (tmp_path / f"valid.{language}").read_text("utf-8").splitlines()
        for language in ("de", "en")
    )
    translator = Translator(
        tmp_path / "checkpoints/checkpoint_last.pt", data=tmp_path / "bin", beam=1
    )
    expected = sacrebleu.corpus_bleu(translator.translate(sources), [references]).score
    assert expected > 5
    assert float(logged(result, "valid")[-1]["valid_bleu"]) == pytest.approx(expected, abs=0.02)
    shown = [
        line.split("| target:")[1] for line in result.stdout.splitlines() if "| target:" in line
    ]
    assert len(shown) == 3
    assert {line.strip() for line in shown} <= set(references)
    assert result.stdout.count("| paraphrase: ") == 6
