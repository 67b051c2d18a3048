"""Chinese words, and several references, as the NIST sets have."""

import pytest
import sacrebleu

from fairseq_s2sdm.files import write_lines
from fairseq_s2sdm.metrics.translation import metrics_for
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.settings import TextOptions
from fairseq_s2sdm.training.datasets.text import TextDataset
from tests.text.preparing import prepare, prepare_pairs, through_ids, write_sides

PAIRS = [
    ("We study Chinese in Beijing.", "我们在北京学习中文。"),
    ("Tom has 3.5 dollars, hasn't he?", "Tom有3.5美元，不是吗？"),
    ("She said that she likes New York.", "她说：“我喜欢New York。”"),
]
SECOND = ["我们在北京学汉语。", "", "她说她喜欢纽约。"]
LANGUAGES = ("en", "zh")


@pytest.mark.slow
def test_bpe_works_on_words_and_the_text_comes_back(tmp_path):
    data = prepare_pairs(tmp_path, PAIRS, "--subwords", "bpe", languages=LANGUAGES)
    assert data.target_pipeline.words(PAIRS[0][1]) == "我们 在 北京 学习 中文 。"
    assert through_ids(data) == PAIRS


@pytest.mark.parametrize("first_number", [0, 1])
def test_numbered_references_are_kept_and_all_scored(tmp_path, first_number):
    sources, first = zip(*PAIRS, strict=True)
    write_lines(tmp_path / "nist.en", sources)
    for number, lines in enumerate((first, SECOND), first_number):
        write_lines(tmp_path / f"nist.zh{number}", lines)
    train = write_sides(tmp_path / "train", [("It is snowing.", "下雪了。")], LANGUAGES)
    data = prepare(train, tmp_path / "data", "--valid", tmp_path / "nist", languages=LANGUAGES)

    outputs = ["我们在北京学汉语。", "Tom有", "她说她喜欢北京。"]
    expected = sacrebleu.corpus_bleu(outputs, [first, [s or None for s in SECOND]], tokenize="zh")
    score = metrics_for(data)["bleu"].corpus_score(outputs, data.all_references("valid"))
    assert score == expected.score > sacrebleu.corpus_bleu(outputs, [first], tokenize="zh").score
    assert data.references("valid") == list(first)


def test_several_references_given_by_flag_reach_validation(tmp_path):
    path = prepare_pairs(tmp_path, PAIRS, languages=LANGUAGES).path
    write_lines(tmp_path / "second", SECOND)
    data = DataFolder.open(
        path, TextOptions(references={"valid": [tmp_path / "text.zh", tmp_path / "second"]})
    )
    TextDataset(data, "bleu").prepare_training(tmp_path / "run")
    seen = DataFolder.open(tmp_path / "run/data").all_references("valid")
    assert seen == [[PAIRS[0][1], SECOND[0]], [PAIRS[1][1]], [PAIRS[2][1], SECOND[2]]]
    assert data.fingerprint() != DataFolder.open(path).fingerprint()
