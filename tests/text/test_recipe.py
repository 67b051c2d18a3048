"""The sizes that the recipe takes from a corpus, against the rules that the manual gives."""

import pytest

from fairseq_s2sdm.recipe.values import default_updates
from fairseq_s2sdm.text.subwords import default_subwords


@pytest.mark.parametrize(
    ("letters", "subwords"),
    [(0, 50), (40_000, 300), (1_000_000, 1500), (1_732_000, 3300), (4_000_000, 7000)],
)
def test_the_vocabulary_grows_with_the_text(letters, subwords):
    assert default_subwords([("ab " * 250, "c" * 500)] * (letters // 1000)) == subwords


def test_a_word_list_is_read_letter_by_letter():
    assert default_subwords([("fiets", "f i t s")] * 10_000) == 50


@pytest.mark.parametrize(
    ("batches", "updates"), [(1, 400), (100, 4200), (600, 12_000), (1500, 20_000), (5000, 50_000)]
)
def test_a_larger_corpus_gets_more_updates_and_fewer_epochs(batches, updates):
    assert default_updates(batches) == updates
