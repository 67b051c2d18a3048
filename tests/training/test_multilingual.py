"""Several directions of one data-bin in one model, from `s2sdm train` to `s2sdm translate`."""

import math

import pytest
from fairseq import options
from fairseq_cli import generate

from fairseq_s2sdm import Translator, UserError
from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.text.settings import TextOptions
from fairseq_s2sdm.training.datasets import open_dataset
from fairseq_s2sdm.training.plan import plan_training
from tests import toy
from tests.training.in_process import run_commands_here

WORDS = [f"{language}{number}" for language in ("de", "en", "fr") for number in range(3)]
STOCK = "--task translation_multi_simple_epoch"


def folder_of(path, *targets):
    for target in targets:
        pairs = [(f"de{number}", f"{target}{number}") for number in range(3)]
        toy.write_folder(path, pairs, "de", target, words=WORDS)
    return path


@pytest.mark.slow
def test_one_model_translates_both_ways(tmp_path, monkeypatch, caplog):
    data, model = folder_of(tmp_path / "data", "en"), tmp_path / "model"
    started = run_commands_here(monkeypatch, caplog)
    flags = f"{toy.LAYERS} --encoder-embed-dim 32 --decoder-embed-dim 32 --dropout 0 {toy.MLE}"
    flags += " --lr 0.04 --weight-decay 0 --max-update 60 --validate-interval-updates 60"
    main(["train", str(data), "--both-directions", f"--out={model}", "--", *flags.split()])
    assert "--aligned-start" in started[0]
    assert "--maximize-best-checkpoint-metric" in started[0]  # it is chrF++, over both
    assert Translator(model).translate(["de1", "de2"]) == ["en1", "en2"]
    turned = Translator(model, options=TextOptions(source_lang="en"))
    assert turned.translate(["en2", "en0"]) == ["de2", "de0"]

    words = [*WORDS, "__de__", "__en__"]  # as prepare --like leaves them
    other = toy.write_folder(tmp_path / "other", [("de1", "fr1")], "de", "fr", words=words)
    (run,) = plan_training(open_dataset(other), tmp_path / "tuned", {}, model)
    assert run.flags["--finetune-from-model"] == str(model / "model.pt")


@pytest.mark.slow
def test_the_stock_task_trains_and_its_tags_are_fairseqs(tmp_path, monkeypatch, caplog):
    """The two directions have the same sources, so only the tags tell them apart."""
    data, model = folder_of(tmp_path / "data", "en", "fr"), tmp_path / "model"
    started = run_commands_here(monkeypatch, caplog)
    task = (
        f"{STOCK} --lang-pairs de-fr,de-en --langs fr,en,de --encoder-langtok tgt --decoder-langtok"
    )
    flags = f"{task} {toy.LAYERS} --max-update 10 --validate-interval-updates 10"
    main(["train", str(data), f"--out={model}", "--tokenizer=space", "--", *flags.split()])
    assert "--maximize-best-checkpoint-metric" not in started[0]  # it is the loss

    words = f"{data} {task} -s de -t en --path {model}/model.pt --gen-subset valid --beam 2"
    words += (
        f" --max-len-a 2 --max-len-b 10 --num-workers 0 --unnormalized --results-path {tmp_path}"
    )
    generate.main(options.parse_args_and_arch(options.get_generation_parser(), words.split()))
    lines = (tmp_path / "generate-valid.txt").read_text("utf-8").splitlines()
    _, score, text = next(line for line in lines if line.startswith("H-1\t")).split("\t")
    translator = Translator(model, options=TextOptions(target_lang="en", source_lang="de"))
    (((ids, found), _),) = translator.ensemble.search([["de1"]], 2, 16)
    assert translator.data.target_pipeline.settings.tokenizer == "space"  # though not scored
    assert translator.data.target_dictionary.string(ids) == text
    assert found == pytest.approx(float(score) * math.log(2), abs=1e-3)

    with pytest.raises(UserError, match="translates de-fr, de-en: choose"):
        Translator(model, options=TextOptions(source_lang="en", target_lang="fr"))
    with pytest.raises(SystemExit, match="has tags on its targets"):
        main(["export", str(model), "--to=ctranslate2", f"--out={tmp_path}/exported"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--task multilingual_translation", "use --task s2sdm_multilingual"),
        (f"{STOCK} --lang-pairs de-en,de-fr", "no dictionary for fr"),
        (f"{STOCK} --lang-pairs de", "not a list of directions"),
        (f"{STOCK} --lang-tok-replacing-bos-eos", "s2sdm translate could not use"),
        ("--task translation --lang-pairs de-en,en-de", "trains one direction"),
        ("--lang-pairs de-en,de-en", "names a direction twice"),
        ("--lang-pairs de-en,en-de", "one dictionary for all sources"),
        (STOCK, "one dictionary for all sources"),
    ],
)
def test_what_could_not_work_is_refused_before_training(tmp_path, flags, message):
    data = toy.write_folder(tmp_path / "data", toy.word_for_word(4))
    with pytest.raises(SystemExit, match=message):
        main(["train", str(data), f"--out={tmp_path}/model", "--", *flags.split()])
    assert list(tmp_path.iterdir()) == [data]
