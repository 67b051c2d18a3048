from types import SimpleNamespace

import numpy as np
import pytest

from fairseq_s2sdm.comparing.verdict import Gap, gap_between, headline, holm, judge, welch_p
from tests.metrics.test_translation import METRICS, ONE_EACH, output

MEASURE = SimpleNamespace(name="BLEU", items="sentences")


def gap(ours, theirs):
    sides = ([METRICS["bleu"].statistics(lines, ONE_EACH) for lines in s] for s in (ours, theirs))
    return gap_between(METRICS["bleu"].score, *sides)


def test_a_real_gap_is_found_in_either_direction_and_equal_outputs_tie():
    good, bad = [output(0.1, 1), output(0.1, 2)], [output(0.4, 3), output(0.4, 4)]
    gaps = {"a": gap(good, bad), "b": gap(bad[:1], good[:1]), "c": gap(good[:1], good[:1])}
    outcomes = [verdict.outcome for verdict in judge(gaps, MEASURE).values()]
    assert outcomes == ["ahead", "behind on one seed", "tied"]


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
        MEASURE,
    )
    assert reason in verdicts["dm"].sentence
    assert headline(verdicts) == "The evidence does not separate dm or raml from mle."
