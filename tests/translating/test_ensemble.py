import math

import pytest
from fairseq.data import LanguagePairDataset
from fairseq.sequence_scorer import SequenceScorer

from fairseq_s2sdm import Translator
from fairseq_s2sdm.translating.ensemble import Ensemble, log_probabilities
from tests import toy

pytestmark = pytest.mark.slow

SOURCE, TARGETS = "de1 de2 de3", ["en1 en2 en3 en12", "", "en5", "en4 never-seen", "en1 en1"]


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("architectures")
    data = toy.write_folder(folder / "data", toy.word_for_word(24))
    for arch in toy.ARCHITECTURES:
        toy.train(data, f"{toy.MLE} --max-update 3 --disable-validation", folder / arch, arch)
    return {arch: folder / arch / "checkpoint_last.pt" for arch in toy.ARCHITECTURES}


def by_fairseq(ensemble, target):
    source, target = ensemble.ids("source", SOURCE), ensemble.ids("target", target)
    dictionaries = ensemble.data.source_dictionary, ensemble.data.target_dictionary
    pair = LanguagePairDataset(
        [source], [len(source)], dictionaries[0], [target], [len(target)], dictionaries[1]
    )
    ((scored,),) = SequenceScorer(dictionaries[1]).generate(
        ensemble.models, pair.collater([pair[0]])
    )
    return scored["positional_scores"].sum()


@pytest.mark.parametrize("members", [*([arch] for arch in toy.ARCHITECTURES), toy.ARCHITECTURES])
@pytest.mark.parametrize("tokens_at_once", [10, 1000])
def test_scores_are_fairseqs_with_one_pass_of_each_encoder(
    checkpoints, monkeypatch, members, tokens_at_once
):
    monkeypatch.setattr("fairseq_s2sdm.translating.ensemble.TOKENS_AT_ONCE", tokens_at_once)
    ensemble, passes = Ensemble([checkpoints[arch] for arch in members]), []
    expected = [by_fairseq(ensemble, target).item() for target in TARGETS]
    for model in ensemble.models:
        model.encoder.register_forward_hook(lambda _, inputs, __: passes.append(len(inputs[0])))
    scores = log_probabilities(ensemble, SOURCE, TARGETS)
    assert all(map(math.isfinite, scores))
    assert scores == pytest.approx(expected, abs=1e-4)
    assert passes == [1] * len(members)


def test_fconv_translates_a_batch_as_it_does_each_line_whatever_the_beam(checkpoints):
    translator, lines = Translator(checkpoints["fconv"], beam=3), [SOURCE, "de7 de8 de9"]
    assert translator.translate(lines) == [translator.translate([line])[0] for line in lines]
