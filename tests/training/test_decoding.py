"""The choice of a search, against fairseq's own."""

import shutil
import sys
from unittest import mock

import pytest
import sacrebleu
from fairseq_cli import generate

from fairseq_s2sdm import Translator
from fairseq_s2sdm.training.datasets import open_dataset
from fairseq_s2sdm.training.datasets.base import Searcher
from fairseq_s2sdm.training.decoding import BEST, LAST, choose
from fairseq_s2sdm.training.flags import as_words, flags_in
from fairseq_s2sdm.translating.confidence import USUAL_GAUGE
from tests import toy

pytestmark = pytest.mark.slow

PAIRS = toy.word_for_word(40)
# Our search allows at least twice the source, so only a limit above that is the same for both.
SEARCH = flags_in("--beam 4 --max-len-a 0 --max-len-b 20 --num-workers 0 --cpu")
PENALTIES = (1.0, 0.0, 3.0)
NO_LOOPS = {"without_loops": lambda text, _: text, "echoes": lambda *_: 0}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    flags = f"{toy.DM} --dm-augmenter-warmup 12 --max-update 25 --save-interval 99"
    toy.train(toy.write_folder(folder / "data", PAIRS), flags, folder / "checkpoints")
    shutil.copy(folder / "checkpoints" / LAST, folder / "checkpoints" / BEST)
    return folder


@pytest.fixture(scope="module")
def choice(run):
    dataset = open_dataset(run / "data")
    dataset.length_penalties = PENALTIES
    with mock.patch.multiple("fairseq_s2sdm.translating.mending", **NO_LOOPS):
        return choose(run, dataset, SEARCH)  # fairseq would not pass over a loop


def test_one_search_gives_what_fairseq_gives_at_each_penalty(run, choice, tmp_path, monkeypatch):
    scores = {}
    for penalty in PENALTIES:
        words = f"--path {run / 'checkpoints' / BEST} --gen-subset valid --lenpen {penalty}"
        flags = SEARCH | flags_in(f"{words} --results-path {tmp_path}")
        monkeypatch.setattr(sys, "argv", ["generate", str(run / "data"), *as_words(flags)])
        generate.cli_main()
        lines = [line.split("\t") for line in (tmp_path / "generate-valid.txt").open()]
        found, references = ([row[-1].strip() for row in lines if row[0][0] == c] for c in "HT")
        scores[str(penalty)] = sacrebleu.corpus_chrf(found, [references], word_order=2).score
    assert len(set(scores.values())) > 1
    assert {key: choice.tried[BEST][key] for key in scores} == pytest.approx(scores)


class Padding(Searcher):
    """Gives each reference, cut to a share of its length or with words of another added."""

    def __init__(self, shares):
        self.shares = shares

    def outputs(self, search):
        share = self.shares[search.recall if search.kind == "mbr" else "beam"]
        return [(f"{target} en99 " * 2)[: round(share * len(target))] for _, target in PAIRS]


@pytest.mark.parametrize(
    ("shares", "chosen"),
    [
        ({"beam": 0.6, 2: 0.9, 1.5: 0.8, 1: 0.7}, ("mbr", 2)),
        ({"beam": 0.6, 2: 1.2, 1.5: 0.8, 1: 0.7}, ("mbr", 1.5)),
        ({"beam": 0.8, 2: 1.2, 1.5: 1.2, 1: 0.7}, ("beam", 2)),
        ({"beam": 1.9, 2: 1.7, 1.5: 1.5, 1: 1.3}, ("mbr", 1)),
    ],
)
def test_the_best_is_chosen_unless_it_is_a_tenth_too_long(run, tmp_path, shares, chosen):
    shutil.copytree(run / "checkpoints", tmp_path / "checkpoints")
    dataset = open_dataset(run / "data")
    dataset.searcher = lambda *_: Padding(shares)
    choice = choose(tmp_path, dataset, SEARCH)
    assert (choice.search, choice.recall) == chosen
    scores = choice.tried[BEST]
    assert choice.valid["chrf++"] == scores[f"mbr {choice.recall}" if "mbr" in chosen else "1.0"]
    assert (choice.valid["chrf++"] < scores["mbr 2.0"]) == (shares[2] == 1.2)


def test_a_checkpoint_and_its_model_folder_translate_as_validation_chose(run, choice, tmp_path):
    dataset, checkpoint = open_dataset(run / "data"), run / "checkpoints" / choice.checkpoint
    dataset.export(checkpoint, choice.length_penalty, tmp_path / "model")
    for translator in (Translator(checkpoint), Translator(tmp_path / "model")):
        assert (translator.search.kind, translator.search.recall) == (choice.search, choice.recall)
        assert translator.practice.gauge.keys() == USUAL_GAUGE.keys()
        assert translator.practice.gauge != USUAL_GAUGE
