import random

import numpy as np
import pytest
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from fairseq_s2sdm.metrics.translation import (
    paired_bootstrap,
    resampled_scores,
    translation_metrics,
)

LINES = [" ".join(f"w{row + word}" for word in range(9)) for row in range(60)]
ONE_EACH = [[line] for line in LINES]
METRICS = translation_metrics("en")


def output(error_rate, seed):
    rng = random.Random(seed)
    return [" ".join("x" if rng.random() < error_rate else w for w in r.split()) for r in LINES]


def bootstrap(system, baseline, metric=METRICS["bleu"]):
    sides = ([metric.statistics(lines, ONE_EACH)] for lines in (system, baseline))
    return paired_bootstrap(metric.score, *sides)


@pytest.mark.parametrize(
    ("key", "theirs"), [("bleu", BLEU()), ("chrf", CHRF()), ("chrf++", CHRF(word_order=2))]
)
def test_scores_and_signatures_are_sacrebleus_with_any_number_of_references(key, theirs):
    hypotheses, second = ["", *output(0.3, 1)[1:]], output(0.1, 2)[:30] + [None] * 30
    references = [list(filter(None, pair)) for pair in zip(LINES, second, strict=True)]
    expected = theirs.corpus_score(hypotheses, [LINES, second]).score
    assert METRICS[key].corpus_score(hypotheses, references) == expected
    assert METRICS[key].signature(references) == str(theirs.get_signature())


def test_exact_match_counts_lines_that_equal_any_reference():
    hypotheses, references = ["a  b", "C", "d", ""], [["a b"], ["c"], ["e", "d"], ["f"]]
    assert METRICS["exact"].corpus_score(hypotheses, references) == 50
    caseless = translation_metrics("en", lowercase=True)["exact"]
    assert caseless.corpus_score(hypotheses, references) == 75


@pytest.mark.parametrize(("code", "tokenizer"), [("zh-CN", "zh"), ("jpn", "char"), ("lg", "13a")])
def test_bleu_finds_the_words_of_the_target_language(code, tokenizer):
    assert f"|tok:{tokenizer}|" in translation_metrics(code)["bleu"].signature(ONE_EACH)


@pytest.mark.parametrize("code", ["ko", "kor_Hang", "ko-KR"])
def test_korean_bleu_is_what_sacrebleu_gives_for_that_language(code):
    output, reference = (
        ["고양이는 정원에서 조용히 잠을 잔다."],
        ["고양이가 정원에서 조용히 잠을 잤다."],
    )
    expected = BLEU(trg_lang="ko").corpus_score(output, [reference]).score
    assert translation_metrics(code)["bleu"].corpus_score(output, [reference]) == expected
    assert expected != BLEU().corpus_score(output, [reference]).score


def test_the_resamples_are_those_of_sacrebleus_paired_bootstrap():
    baseline, system, metric = output(0.3, 1), output(0.2, 2), METRICS["chrf++"]
    systems = [("baseline", baseline), ("system", system)]
    _, scores = PairedTest(systems, {"chrF2++": CHRF(word_order=2)}, [LINES], test_type="bs")()
    theirs = scores["chrF2++"]
    ours = resampled_scores(metric.score, metric.statistics(system, ONE_EACH))
    assert ours.mean() == pytest.approx(theirs[1].mean, abs=1e-3)
    gap = bootstrap(system, baseline, metric)
    assert gap.points == pytest.approx(theirs[1].score - theirs[0].score)


def test_systems_of_equal_quality_are_seldom_separated():
    p_values = [bootstrap(output(0.2, n), output(0.2, 100 + n)).p for n in range(20)]
    assert sum(p < 0.05 for p in p_values) <= 3
    assert 0.3 < np.mean(p_values) < 0.7  # they are uniform


def test_khmer_scores_the_same_with_or_without_its_zero_width_spaces():
    marked = "ខ្ញុំ\u200bអាន\u200bសៀវភៅ"
    plain = marked.replace("\u200b", "")
    for metric in translation_metrics("km").values():
        assert metric.corpus_score([plain, marked], [[marked], [plain]]) == pytest.approx(100)
