"""`s2sdm train --effort`: what it plans, and the ensemble that it writes."""

import logging
import shutil
from types import SimpleNamespace

import pytest
import sacrebleu
import torch

from fairseq_s2sdm import Translator, UserError
from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.recipe.effort import COST_OF_WIDTH, spending_of
from fairseq_s2sdm.text.extras import Extras
from fairseq_s2sdm.training import forecast
from fairseq_s2sdm.training.datasets import open_dataset
from fairseq_s2sdm.training.flags import flags_in
from fairseq_s2sdm.training.plan import FINETUNE, plan_training
from fairseq_s2sdm.training.revisions import REVISIONS_FILE
from fairseq_s2sdm.translating.card import CARD_FILE, Card
from tests import toy
from tests.training.in_process import run_commands_here
from tests.training.test_several import SMALL, SPARE, TEST, folder_for, into, train


def planned(data, effort, flags="", start=None):
    return plan_training(open_dataset(data), data.parent / "new", flags_in(flags), start, effort)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return folder_for(tmp_path_factory.mktemp("effort"), "en")


@pytest.mark.parametrize("effort", [0.1, 1, 2, 3, 4, 10, 100])
@pytest.mark.parametrize("is_free", [True, False])
def test_all_of_an_effort_is_spent(effort, is_free):
    spent = spending_of(effort, can_widen=is_free, can_multiply=is_free)
    assert spent.members * spent.width**COST_OF_WIDTH * spent.updates == pytest.approx(effort)
    assert spent.updates >= min(effort, 1)


def test_it_buys_width_updates_and_members(data):
    (usual,), runs = planned(data, 1), planned(data, 16)
    assert [run.flags["--seed"] for run in runs] == ["1", "2", "3", "4"]
    assert len({run.folder for run in runs}) == 4
    for flag in ("--encoder-embed-dim", "--encoder-ffn-embed-dim", "--max-update", "--dropout"):
        assert float(runs[0].flags[flag]) > float(usual.flags[flag])
    assert runs[0].flags["--total-num-update"] == runs[0].flags["--max-update"]


def test_what_the_user_fixes_stays_and_its_share_goes_to_updates(data):
    (usual,) = planned(data, 1, "--encoder-embed-dim 64")
    first, second = planned(data, 4, "--encoder-embed-dim 64 --seed 7")
    assert (first.seed, second.seed) == (7, 8)
    assert first.planned_updates == 2 * usual.planned_updates
    for flag in ("--encoder-embed-dim", "--encoder-ffn-embed-dim", "--dropout", "--lr"):
        assert first.flags[flag] == usual.flags[flag]
    assert len({planned(data, e, "--max-update 9")[0].flags["--dropout"] for e in (4, 16)}) == 1
    with pytest.raises(UserError, match="only the updates"):
        planned(data, 0.5, "--max-update 9")


def test_after_an_upgrade_all_members_go_on_with_the_sources_of_the_first(tmp_path):
    data = folder_for(tmp_path, "en", extras=Extras((), {1: into("en", SPARE[:5])}))
    first, _ = planned(data, 4)
    for run in (first.reverse, first):
        run.checkpoints.mkdir(parents=True)
        (run.folder / REVISIONS_FILE).write_text("earlier\n")
    first.reverse.translations_file.touch()
    assert [run.reverse.folder for run in planned(data, 4)] == [first.reverse.folder] * 2


@pytest.mark.parametrize("effort", ["0", "101", "nan", "much"])
def test_an_effort_out_of_range_is_refused(data, effort, capsys):
    with pytest.raises(SystemExit):
        main(["train", str(data), f"--out={data.parent}/new", "--effort", effort])
    assert "is not a number from 0.1 to 100" in capsys.readouterr().err


def test_the_forecast_follows_the_work_and_the_cores(data, monkeypatch):
    monkeypatch.setattr(forecast, "_seconds_a_token", lambda bfloat16: 1e-4)
    monkeypatch.setattr(forecast, "in_words", str)

    def seconds(effort, cores):
        monkeypatch.setenv("OMP_NUM_THREADS", str(cores))
        said = forecast.forecast(planned(data, effort, "--cpu --encoder-embed-dim 64"))
        return float(said.split()[-2])

    usual = seconds(1, cores=1)
    assert seconds(4, cores=1) == pytest.approx(4 * usual, rel=0.05)
    assert seconds(4, cores=2) == pytest.approx(2 * usual, rel=0.05)
    few, many = (
        float(forecast.forecast(planned(data, 1, f"--cpu --max-update 900 {flags}")).split()[-2])
        for flags in ("--batch-size 2 --max-tokens 4000", "--max-tokens 4000")
    )
    assert few < many / 2
    assert "progress" in forecast.forecast(planned(data, 1, "--arch lstm"))


def test_a_time_is_as_round_as_it_is_rough():
    said = list(map(forecast.in_words, (5, 400, 1900, 9500)))
    assert said == ["a minute", "7 minutes", "30 minutes", "2.5 hours"]


@pytest.fixture(scope="module")
def ensemble(data):
    flags = f"{SMALL} {toy.MLE} --lr 0.02 --max-tokens 400 --max-update 30"
    level = logging.root.level
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("OMP_NUM_THREADS", "1")  # one at a time, since they share this process
        run_commands_here(monkeypatch, SimpleNamespace(set_level=logging.root.setLevel))
        printed = train(data, "--effort", 4, "--out", data.parent / "model", flags=flags)
    logging.root.setLevel(level)
    return SimpleNamespace(model=data.parent / "model", printed=printed)


@pytest.mark.slow
def test_the_folder_is_the_ensemble_that_was_scored(ensemble, tmp_path):
    assert not ensemble.model.with_suffix(".training").exists()
    translator = Translator(ensemble.model)
    first, second = (model.decoder.embed_tokens.weight for model in translator.ensemble.models)
    assert not torch.equal(first, second)
    chrf = sacrebleu.corpus_chrf(translator.translate(TEST), [into("en", TEST)], word_order=2)
    assert f"Test chrF++ {chrf.score:.2f} " in ensemble.printed
    assert Card.find(ensemble.model).members == 2
    assert len(Translator(ensemble.model / "model-2.pt").ensemble.models) == 1

    (shutil.copytree(ensemble.model, tmp_path / "bare") / CARD_FILE).unlink()
    assert len(Translator(tmp_path / "bare").ensemble.models) == 2
    (shutil.copytree(ensemble.model, tmp_path / "copy") / "model-2.pt").unlink()
    with pytest.raises(UserError, match=r"there is no checkpoint .*model-2\.pt"):
        Translator(tmp_path / "copy")


@pytest.mark.slow
def test_an_export_gives_its_candidates_the_probabilities_of_the_ensemble(ensemble, tmp_path):
    pytest.importorskip("ctranslate2")
    main(["export", str(ensemble.model), "--to=ctranslate2", f"--out={tmp_path}/exported"])
    ours, exported = Translator(ensemble.model), Translator(tmp_path / "exported")
    source, symbols = ours.read(TEST[0])[0].subwords, ours.data.target_dictionary.symbols
    (beam,), (samples,) = (
        exported.model.search([source], 3, 20),
        exported.model.sample([source], 4, 20, 1),
    )
    assert (len({tuple(ids) for ids, _ in beam}), len(samples)) == (3, 4)
    for ids, score in beam + samples:
        (expected,) = ours.model.token_scores(source, [[symbols[each] for each in ids[:-1]]])
        assert score == pytest.approx(sum(expected), abs=1e-3)


@pytest.mark.slow
def test_each_member_goes_on_from_its_own_weights(ensemble, data):
    runs = planned(data, 1, start=ensemble.model)
    assert [run.flags[FINETUNE] for run in runs] == [
        str(ensemble.model / name) for name in ("model.pt", "model-2.pt")
    ]
    longer = planned(data, 9, start=ensemble.model)
    assert [run.planned_updates for run in longer] == [9 * runs[0].planned_updates] * 2
