import random
from functools import partial

import numpy as np
import pytest
from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest

from fairseq_s2sdm.experiments.scoring.measures import TranslationMeasure
from fairseq_s2sdm.experiments.scoring.statistics import (
    Gap,
    gap_between,
    holm,
    resampled_scores,
    welch_p,
)
from fairseq_s2sdm.experiments.scoring.verdict import headline, judge
from fairseq_s2sdm.text.scoring import bleu_of, sentence_statistics

REFERENCES = [" ".join(f"w{row + word}" for word in range(9)) for row in range(60)]
SCORE = partial(bleu_of, BLEU())
ONE_EACH = [[reference] for reference in REFERENCES]


def output(error_rate, seed):
    rng = random.Random(seed)
    spoilt = (["x" if rng.random() < error_rate else w for w in r.split()] for r in REFERENCES)
    return [" ".join(words) for words in spoilt]


def gap(ours, theirs):
    statistics = ([sentence_statistics(BLEU(), o, ONE_EACH) for o in s] for s in (ours, theirs))
    return gap_between(SCORE, *statistics)


def test_the_resamples_are_those_of_sacrebleus_paired_bootstrap():
    baseline, system = output(0.3, 1), output(0.2, 2)
    systems = [("baseline", baseline), ("system", system)]
    _, scores = PairedTest(systems, {"BLEU": BLEU()}, [REFERENCES], test_type="bs")()
    theirs = scores["BLEU"]
    ours = resampled_scores(SCORE, sentence_statistics(BLEU(), system, ONE_EACH))
    assert ours.mean() == pytest.approx(theirs[1].mean, abs=1e-3)
    assert gap([system], [baseline]).points == pytest.approx(theirs[1].score - theirs[0].score)


def test_a_real_gap_is_found_in_either_direction_and_equal_outputs_tie():
    good, bad = [output(0.1, 1), output(0.1, 2)], [output(0.4, 3), output(0.4, 4)]
    gaps = {"a": gap(good, bad), "b": gap(bad[:1], good[:1]), "c": gap(good[:1], good[:1])}
    outcomes = [verdict.outcome for verdict in judge(gaps, TranslationMeasure).values()]
    assert outcomes == ["ahead", "behind on one seed", "tied"]


def test_systems_of_equal_quality_are_seldom_separated():
    p_values = [gap([output(0.2, n)], [output(0.2, 100 + n)]).p_sentences for n in range(20)]
    assert sum(p < 0.05 for p in p_values) <= 3
    assert 0.3 < np.mean(p_values) < 0.7  # they are uniform


def test_welch_p_has_the_closed_form_of_two_degrees_of_freedom():
    t = 4 / np.sqrt(2)  # the means differ by 4, and each has a variance of 1
    assert welch_p([0, 2], [4, 6]) == pytest.approx(1 - t / np.sqrt(t**2 + 2))


def test_holm_multiplies_by_the_number_of_tests_left_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


@pytest.mark.parametrize(
    ("p_sentences", "p_seeds", "reason"),
    [(0.3, 0.001, "test sentences"), (0.001, 0.3, "choice of seeds"), (0.03, 0.03, "many methods")],
)
def test_a_gap_that_luck_explains_is_called_so(p_sentences, p_seeds, reason):
    verdicts = judge(
        dict.fromkeys(["dm", "raml"], Gap(1.0, (0.0, 2.0), p_sentences, p_seeds)),
        TranslationMeasure,
    )
    assert reason in verdicts["dm"].sentence
    assert headline(verdicts) == "The evidence does not separate dm or raml from mle."
