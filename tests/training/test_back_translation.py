"""From text in the target language to the batches and the runs that use it."""

from functools import cache

import pytest
import torch
from fairseq import tasks

from fairseq_s2sdm import Translator, UserError
from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.comparing import compare
from fairseq_s2sdm.comparing.method_file import read_method_file
from fairseq_s2sdm.comparing.plan import plan_comparison
from fairseq_s2sdm.files import write_json, write_lines
from fairseq_s2sdm.text.extras import Extras
from fairseq_s2sdm.text.folder import MONOLINGUAL, DataFolder
from fairseq_s2sdm.text.preparation import PrepareOptions, prepare
from fairseq_s2sdm.training import back_translation
from fairseq_s2sdm.training.datasets import open_dataset
from fairseq_s2sdm.training.fine_tuning import inheritance_of
from fairseq_s2sdm.training.flags import flags_in
from fairseq_s2sdm.training.methods import select_methods
from fairseq_s2sdm.training.plan import plan_training
from fairseq_s2sdm.training.run import Execution
from fairseq_s2sdm.translating.checkpoints import Checkpoint
from fairseq_s2sdm.translating.proposals import propose_sources
from tests import toy
from tests.parents import write_parent
from tests.training.in_process import run_commands_here

PAIRS = toy.word_for_word(160, words=6)
REAL, ALONE = PAIRS[:30], PAIRS[30:150]  # four times as much, so real pairs come twice


def folder_with(out, *sides):
    texts = {side: [pair[side] for pair in ALONE] for side in sides}
    options = PrepareOptions("de", "en", tokenize=False, vocab_size=100)
    corpus = {"train": REAL, "valid": PAIRS[150:], "test": PAIRS[150:]}
    prepare(corpus, options, out, Extras((), texts))
    return DataFolder.open(out)


@cache
def settings_of(*flags):
    return toy.configure(*flags).task


def epoch_of(data, sources, epoch, seed=1, more=""):
    flags = f"--task s2sdm_translation --synthetic-sources-path {sources} --seed {seed} {more}"
    task = tasks.setup_task(settings_of(data.path, flags))
    task.load_dataset("train")
    batches = task.get_batch_iterator(task.dataset("train"), max_tokens=90, seed=1, epoch=epoch)
    return list(batches.next_epoch_itr(shuffle=False))


@pytest.mark.slow
def test_a_batch_holds_every_candidate_and_the_first_changes_with_epoch_and_seed(tmp_path):
    data, sources = folder_with(tmp_path / "data", 1), tmp_path / "sources.tsv"
    own = {t: [f"{s}{' de1' * n}" for n in range(4)] for s, t in ALONE}
    write_lines(sources, ("\t".join(own[target]) for _, target in ALONE))

    def words(ids):
        return " ".join(data.source_dictionary[i] for i in ids if i != data.source_dictionary.pad())

    real, synthetic = [], []
    for batch in epoch_of(data, sources, 1):
        assert batch["candidates"][:, :, 0].ne(data.source_dictionary.pad()).all()
        assert batch["candidates"][:, 0].numel() <= 90
        rows = zip(
            batch["net_input"]["src_tokens"], batch["candidates"], batch["target"], strict=True
        )
        for source, candidates, target in rows:
            texts, target = list(map(words, candidates)), words(target).removesuffix(" </s>")
            assert words(source) == texts[0]
            if "<s>" in texts[0]:
                assert sorted(texts) == sorted(f"{text} <s> </s>" for text in own[target])
                synthetic.append(target)
            else:
                assert texts == 4 * texts[:1]
                real.append((texts[0].removesuffix(" </s>"), target))
    assert sorted(real) == sorted(2 * REAL)
    assert sorted(synthetic) == sorted(target for _, target in ALONE)

    def order(*key):
        return [batch["candidates"].tolist() for batch in epoch_of(data, sources, *key)]

    assert order(2) == order(2) != order(1) != order(1, 2)
    write_lines(sources, ["de1"])
    with pytest.raises(UserError, match="1 lines, but the data has 120"):
        epoch_of(data, sources, 1)


@pytest.mark.slow
def test_joined_rows_have_joined_candidates(tmp_path):
    data, sources = folder_with(tmp_path / "data", 1), tmp_path / "sources.tsv"
    write_lines(sources, (source for source, _ in ALONE))
    batches = epoch_of(data, sources, 1, more="--joined-share 1")
    assert sum(len(batch["id"]) for batch in batches) < 0.6 * 180
    for batch in batches:
        for candidates, target in zip(batch["candidates"], batch["target"], strict=True):
            expected = data.target_dictionary.string(target[target.ne(1)]).replace("en6", "")
            for source in candidates:
                found = data.source_dictionary.string(source[source.ne(1)])
                assert found.replace("de", "en").split() == expected.split()


@pytest.mark.slow
def test_the_first_proposal_is_fairseqs_greedy_output_and_the_others_differ(tmp_path):
    data = folder_with(tmp_path / "data", 1)
    flags = f"{toy.MLE} -s en -t de --max-update 60 --disable-validation --save-interval 99"
    toy.train(data.path, flags, tmp_path)
    reverse = Checkpoint.open(tmp_path / "checkpoint_last.pt")
    proposed = [line.split("\t") for line in propose_sources(reverse, torch.device("cpu"))]
    texts = [data.target_dictionary.string(ids).split() for ids in data.target_ids(MONOLINGUAL)]
    beams = Translator(reverse.path).ensemble.search(texts, beam=1, longest=20)
    greedy = [data.source_dictionary.string(torch.tensor(ids)) for ((ids, _),) in beams]
    # Where greedy search loops, a sample takes its place.
    ending = [row for row, text in enumerate(greedy) if 0 < len(text.split()) < 8]
    assert len(ending) > 30
    assert [proposed[row][0] for row in ending] == [greedy[row] for row in ending]
    assert sum(len(set(own)) > 1 for own in proposed) > len(ALONE) / 2


@pytest.mark.slow
def test_a_comparison_trains_one_reverse_model_by_matching_and_one_for_its_rivals(
    tmp_path, monkeypatch
):
    data = open_dataset(folder_with(tmp_path / "data", 0, 1).path)
    plan = plan_comparison(data, tmp_path, select_methods(["rdrop", "dm"]), seeds=2, given={})
    trained = []

    def finish(runs, _environments):
        for run in runs:
            trained.append((run.flags["--source-lang"], run.flags["--criterion"]))
            run.folder.mkdir(parents=True)
            write_json(run.history_file, {"valid": [{"chrf++": 50}]})
            write_lines(run.translations_file, [])

    monkeypatch.setattr(back_translation, "finish_runs", finish)
    monkeypatch.setattr(compare, "finish_runs", lambda *_: None)
    compare.do_runs(plan, plan.runs, jobs=1)
    mle, dm = "label_smoothed_cross_entropy", "distribution_matching"
    assert trained == [("en", mle), ("en", dm)]
    assert [run.reverse.flags["--criterion"] for run in plan.runs] == 2 * [mle, mle, dm]


@pytest.mark.slow
def test_a_preset_gets_the_rivals_reverse_model_and_matching_keeps_its_bounds_on_memory(tmp_path):
    data = open_dataset(folder_with(tmp_path / "data", 1).path)

    def reverse_of(flags):
        return plan_training(data, tmp_path / "model", flags_in(flags))[0].reverse

    plain = reverse_of("--criterion label_smoothed_cross_entropy")
    assert reverse_of("--dm-preset switchout").folder == plain.folder
    flags = reverse_of("--dm-grid-slices 2 --dm-swap-rate 0.1").flags
    assert (flags["--criterion"], flags["--dm-grid-slices"]) == ("distribution_matching", "2")
    assert "--dm-swap-rate" not in flags

    (config := tmp_path / "methods.yaml").write_text(
        "methods: {rival: {base: dm, dm-preset: switchout}, sliced: {base: dm, dm-grid-slices: 2}}"
    )
    methods = select_methods([], read_method_file(config))
    mle, rival, sliced = plan_comparison(data, tmp_path, methods, seeds=1, given={}).runs
    assert rival.reverse.folder == mle.reverse.folder
    assert sliced.reverse.flags == flags


@pytest.mark.slow
def test_a_failed_reverse_run_is_tried_once_and_fails_only_the_runs_that_need_it(
    tmp_path, monkeypatch
):
    data = open_dataset(folder_with(tmp_path / "data", 1).path)
    plan = plan_comparison(data, tmp_path, select_methods(["dm"]), seeds=2, given={})
    tried, trained = [], []

    def finish(runs, _environments):
        (run,) = runs
        tried.append(run.flags["--criterion"])
        run.folder.mkdir(parents=True, exist_ok=True)
        write_json(run.history_file, {"valid": [{"chrf++": 50}]})
        matches = tried[-1] == "distribution_matching"
        write_lines(run.failure_file if matches else run.translations_file, ["out of memory"])

    monkeypatch.setattr(back_translation, "finish_runs", finish)
    monkeypatch.setattr(compare, "finish_runs", lambda runs, _: trained.extend(runs))
    compare.do_runs(plan, plan.runs, jobs=1)
    assert len(tried) == 2
    assert [run.method for run in trained] == ["mle", "mle"]
    cause = "back-translation failed: out of memory"
    assert [run.failure for run in plan.runs] == 2 * [None, cause]


@pytest.mark.slow
def test_all_seeds_share_one_reverse_run_and_are_sized_for_all_the_text(tmp_path):
    def runs_on(*sides, flags=""):
        data = open_dataset(folder_with(tmp_path / f"data{sides}", *sides).path)
        methods, given = select_methods([]), flags_in(f"--max-tokens 30 --lr 0.1 {flags}")
        return plan_comparison(data, tmp_path, methods, seeds=2, given=given).runs

    (plain, _), (first, second) = runs_on(), runs_on(1)
    assert plain.reverse is None
    assert first.reverse.folder == second.reverse.folder
    assert str(first.reverse.translations_file) in first.train_command()
    assert first.planned_updates > 2 * plain.planned_updates
    assert (first.reverse.flags["--source-lang"], first.reverse.reverse) == ("en", None)
    assert first.reverse.flags["--lr"] != "0.1"

    assert runs_on(0, 1)[0].reverse.reverse is None
    assert runs_on(0)[0].reverse is None
    assert runs_on(1, flags="--task translation")[0].reverse is None


@pytest.mark.slow
def test_one_command_does_it_all_and_resumes_after_the_sources(
    tmp_path, monkeypatch, caplog, capsys
):
    run_commands_here(monkeypatch, caplog)
    data, model = folder_with(tmp_path / "data", 1), tmp_path / "model"
    flags = f"--arch transformer {toy.LAYERS} --max-update 4 --validate-interval-updates 4"
    command = ["train", str(data.path), "--out", str(model), "--", *flags.split()]
    started, train = [], Execution._train

    def killed_once(execution, lock):
        started.append(execution.run.method)
        if len(started) == 2:
            raise OSError("the disk is full")
        train(execution, lock)

    monkeypatch.setattr(Execution, "_train", killed_once)
    with pytest.raises(SystemExit, match="the disk is full"):
        main(command)
    reverse = plan_training(open_dataset(data.path), model, flags_in(flags))[0].reverse
    assert len(reverse.translations_file.read_text("utf-8").splitlines()) == len(ALONE)
    main(command)
    assert started == ["back-translation", "training", "training"]
    assert {path.name for path in tmp_path.iterdir()} == {"data", "model", "model.train.log"}
    assert "2 copies of 30 real pairs, and 120" in capsys.readouterr().err
    assert str(tmp_path).encode() not in (model / "model.pt").read_bytes()
    assert len(Translator(model, beam=1).translate(["de1 de2"])) == 1


@pytest.mark.slow
def test_a_pretrained_parent_starts_the_reverse_run_too(tmp_path):
    parent = write_parent("m2m100", tmp_path / "parent")
    options = PrepareOptions("de", "en", like=inheritance_of(parent))
    prepare({"train": REAL, "valid": REAL}, options, tmp_path / "data", Extras((), {1: ["en1"]}))
    (run,) = plan_training(open_dataset(tmp_path / "data"), tmp_path / "model", {}, parent)
    assert run.reverse.flags["--parent-model"] == str(parent)
    assert run.reverse.flags["--source-lang"] == "en"
