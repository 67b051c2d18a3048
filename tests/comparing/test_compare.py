"""`s2sdm compare` from end to end. real_comparison.py says what it was put through."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
import sacrebleu
import torch

from fairseq_s2sdm import Translator
from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.training.flags import parse_flags
from tests.training.real_comparison import UNSEEN, UPDATES, WARM_UP, arguments

pytestmark = pytest.mark.slow


def lines_of(path):
    return path.read_text(encoding="utf-8").splitlines()


@pytest.fixture
def seen(compared):
    return json.loads((compared / "seen.json").read_text())


@pytest.fixture
def runs(compared):
    results = json.loads((compared / "out" / "results.json").read_text(encoding="utf-8"))
    assert [run["method"] for run in results["runs"]] == ["mle", "dm"]
    return results["runs"]


def test_scores_are_sacrebleus_on_the_raw_references(compared, plain, runs, seen):
    references = [lines_of(plain / "test.en")]
    for run in runs:
        translations = lines_of(compared / "out" / run["translations"])
        bleu = sacrebleu.corpus_bleu(translations, references).score
        chrf = sacrebleu.corpus_chrf(translations, references).score
        with_words = sacrebleu.corpus_chrf(translations, references, word_order=2).score
        assert run["test"] == pytest.approx({"bleu": bleu, "chrf": chrf, "chrf++": with_words})
        assert f"{bleu:.2f}" in seen["stdout"]


def test_matching_goes_on_to_learn_the_task(runs):
    assert runs[1]["chosen_update"] > WARM_UP
    assert min(run["test"]["bleu"] for run in runs) > 75


def test_results_say_what_the_translations_keep(compared, plain, runs, seen):
    sources, references = (lines_of(plain / f"test.{side}") for side in ("de", "en"))
    untranslated = sacrebleu.corpus_chrf(sources, [references], word_order=2).score
    for run in runs:
        lines = lines_of(compared / "out" / run["translations"])
        written, expected = (len("".join("".join(own).split())) for own in (lines, references))
        assert run["wholeness"]["length_ratio"] == pytest.approx(written / expected)
        assert run["wholeness"]["untranslated_chrf++"] == pytest.approx(untranslated, abs=0.05)
    assert "Lines that loop" in seen["stdout"]
    assert "Lines that loop" in (compared / "out/report.html").read_text(encoding="utf-8")


def test_a_run_records_its_validation_at_the_choice_and_its_cost(compared, plain, runs):
    references = lines_of(plain / "valid.en")[1:]  # the first holds an unknown token
    for run in runs:
        lines = lines_of(compared / "out" / run["folder"] / "valid.translations.txt")[1:]
        expected = sacrebleu.corpus_chrf(lines, [references], word_order=2).score
        assert run["valid"]["chrf++"] == pytest.approx(expected)
        summary = json.loads((compared / "out" / run["folder"] / "trained.json").read_text())
        assert run["cpu_seconds"] > summary["cpu_seconds"] > 0


def test_a_runs_checkpoint_translates_raw_text_as_the_comparison_did(compared, plain, runs):
    checkpoint = compared / "out" / runs[1]["checkpoint"]
    by_beam = runs[1]["search"] == "beam"
    translator = Translator(checkpoint, lenpen=runs[1]["length_penalty"] if by_beam else None)
    expected = lines_of(compared / "out" / runs[1]["translations"])
    assert translator.translate(lines_of(plain / "test.de")) == expected


def test_validation_is_on_raw_text_without_unknown_tokens(compared, plain, runs, seen):
    pairs = zip(lines_of(plain / "valid.de"), lines_of(plain / "valid.en"), strict=True)
    sources, references = zip(*(pair for pair in pairs if UNSEEN not in pair[1]), strict=True)
    folder = compared / "out" / runs[0]["folder"]
    greedy = Translator(folder / "checkpoints/checkpoint_best.pt", beam=1).translate(sources)
    best = max(r["chrf++"] for r in json.loads((folder / "history.json").read_text())["valid"])
    expected = sacrebleu.corpus_chrf(greedy, [references], word_order=2).score
    assert best == pytest.approx(expected, abs=0.01)
    assert "1 of 100 validation references hold unknown tokens" in seen["stderr"]


def test_methods_differ_in_their_own_flags_alone(compared, runs):
    for run in runs:
        state = torch.load(compared / "out" / run["folder"] / "checkpoints" / "checkpoint_last.pt")
        assert run["updates"] == state["optimizer_history"][-1]["num_updates"] == UPDATES
        assert state["model"]["encoder.layers.0.fc1.weight"].shape == (64, 48)
    mle, dm = (parse_flags(shlex.split(run["commands"][0])[2:]) for run in runs)
    differing = {flag for flag, _ in mle.items() ^ dm.items()}
    assert differing == {
        "--criterion",
        "--dm-augmenter-warmup",
        "--dm-sampling-interval",
        "--save-dir",
    }


def test_training_dies_with_its_parent(seen):
    assert seen["killed_at"] < UPDATES


def test_it_resumes_past_a_truncated_checkpoint(compared, runs, seen):
    folder = compared / "out" / runs[1]["folder"]
    assert "dm (seed 1): resuming from update" in seen["stderr"]
    assert (folder / "train.log").read_text().count("loading pretrained model") == 1
    history = json.loads((folder / "history.json").read_text())
    assert [record["updates"] for record in history["valid"]] == [30, 60, 90]
    assert next(record["updates"] for record in history["train"] if "ess" in record) == WARM_UP + 1
    assert [record["updates"] for record in history["train"]] == list(range(1, UPDATES + 1))


def test_a_run_done_by_index_is_done_alone_and_never_again(seen):
    files = seen["after_index"]
    assert any(file.endswith("test.translations.txt") for file in files)
    assert all("/runs/mle-seed1-" in file for file in files)
    assert {file: Path(file).stat().st_mtime_ns for file in files} == files


def test_a_failed_run_is_reported_with_its_cause(seen):
    assert seen["status"] == 1
    assert "1 of 3 runs failed" in seen["stderr"]
    assert "dim 8 (seed 1): Exception: Cannot load model parameters" in seen["stderr"]
    assert "Traceback" not in seen["stderr"]


def test_a_moved_comparison_lists_its_runs_as_they_were(compared, plain, tmp_path, capsys):
    moved = shutil.copytree(compared / "out", tmp_path / "moved", symlinks=True)
    main(arguments(plain, compared, "--list", out=moved))
    assert [line.split()[:3] for line in capsys.readouterr().out.splitlines()] == [
        ["1", "finished", "mle"],
        ["2", "failed", "broken"],
        ["3", "finished", "dm"],
    ]


def test_from_refuses_dictionaries_of_the_same_size_in_another_order(compared, plain, tmp_path):
    other = shutil.copytree(plain, tmp_path / "other")
    dictionary = other / "bin" / "dict.de.txt"
    dictionary.write_text("\n".join(reversed(lines_of(dictionary))) + "\n", encoding="utf-8")
    with pytest.raises(SystemExit, match="trained with another source dictionary"):
        main(arguments(other, compared, "--list", out=tmp_path / "out"))
