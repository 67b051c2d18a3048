"""Several prepared folders in one model. In the toy languages `de3` is `en3` and `fr3`."""

import json
import logging
import re
import shutil
from collections import Counter
from contextlib import redirect_stdout
from io import StringIO
from types import SimpleNamespace

import pytest
import sacrebleu
import torch
from fairseq import tasks

from fairseq_s2sdm import Translator, UserError
from fairseq_s2sdm.cli import serve
from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.files import write_lines
from fairseq_s2sdm.plugin.data import batch_of
from fairseq_s2sdm.text.extras import NO_EXTRAS, Extras
from fairseq_s2sdm.text.folder import MONOLINGUAL, SYNTHETIC, WORD_LIST, DataFolder
from fairseq_s2sdm.text.pooling import pool_folders
from fairseq_s2sdm.text.preparation import PrepareOptions, prepare
from fairseq_s2sdm.text.settings import TextOptions
from fairseq_s2sdm.training.datasets import as_trained, open_dataset
from fairseq_s2sdm.training.run import Execution
from fairseq_s2sdm.translating.card import Card
from tests import toy
from tests.training.in_process import run_commands_here

WORDS = 6
SENTENCES = list(dict.fromkeys(s for s, _ in toy.word_for_word(900, words=WORDS) if len(s) < 16))
TRAIN, VALID, TEST, SPARE = SENTENCES[:120], SENTENCES[120:128], SENTENCES[128:136], SENTENCES[136:]
SMALL = f"{toy.LAYERS} --encoder-embed-dim 32 --decoder-embed-dim 32 --dropout 0 --weight-decay 0"


def into(language, sentences):
    return [sentence.replace("de", language) for sentence in sentences]


def pairs_for(language, sentences):
    return list(zip(sentences, into(language, sentences), strict=True))


def folder_for(root, language, train=TRAIN, extras=NO_EXTRAS, test=TEST, **options):
    splits = {"train": train, "valid": VALID, "test": test}
    corpus = {split: pairs_for(language, own) for split, own in splits.items() if own}
    settings = PrepareOptions("de", language, tokenize=False, vocab_size=100, **options)
    prepare(corpus, settings, root / language, extras)
    return root / language


def pooled(*paths):
    return pool_folders(list(map(DataFolder.open, paths)), None, paths[0].parent / "runs")


def train(*words, flags):
    flags += f" --validate-interval-updates {re.findall(r'--max-update (.+)', flags)[0]}"
    with redirect_stdout(StringIO()) as printed:
        main(["train", *map(str, words), "--", *flags.split()])
    return printed.getvalue()


def translator_of(model, target):
    return Translator(model, options=TextOptions(target_lang=target))


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """The two directions have the same sources, so only the tags tell them apart."""
    root = tmp_path_factory.mktemp("several")
    folders = [folder_for(root, own, extras=Extras([("de9", f"{own}9")])) for own in ("en", "fr")]
    flags = f"{SMALL} {toy.MLE} --lr 0.02 --label-smoothing 0.1 --max-tokens 400 --max-update 120"
    level = logging.root.level
    with pytest.MonkeyPatch.context() as monkeypatch:
        run_commands_here(monkeypatch, SimpleNamespace(set_level=logging.root.setLevel))
        printed = train(*folders, "--out", root / "model", flags=flags)
    logging.root.setLevel(level)
    return SimpleNamespace(root=root, model=root / "model", printed=printed)


@pytest.mark.slow
@pytest.mark.parametrize("language", ["en", "fr"])
def test_each_direction_has_its_language_its_score_and_its_own_checks(shared, language):
    translator = translator_of(shared.model, language)
    outputs = translator.translate(TEST)
    assert {word[:2] for line in outputs for word in line.split()} == {language}
    chrf = sacrebleu.corpus_chrf(outputs, [into(language, TEST)], word_order=2).score
    assert chrf > 80
    assert f"Test chrF++ {chrf:.2f} for de-{language} " in shared.printed
    assert f"\nde-{language}: test chrF++ {chrf:.2f}\n" in shared.printed
    card = Card.find(shared.model, translator.data)
    assert card.scores[f"de-{language}"].chrf == round(chrf, 2)
    assert card.entries("de", language) == [("de9", f"{language}9")]
    assert translator.practice.gauge
    assert translator.lenpen == translator.practice.lenpen
    assert serve._beside(shared.model, translator).name == f"model.de-{language}.memory.csv"


@pytest.mark.slow
def test_the_model_folder_is_all_that_is_left_and_knows_its_directions(shared):
    assert {path.name for path in shared.root.iterdir()} == {"en", "fr", "model", "model.train.log"}
    assert Translator(shared.model).data.direction == "de-en"
    with pytest.raises(UserError, match="translates de-en, de-fr: choose"):
        translator_of(shared.model, "de")


@pytest.mark.slow
def test_an_export_has_every_direction(shared, tmp_path):
    ctranslate2 = pytest.importorskip("ctranslate2")
    main(["export", str(shared.model), "--to=ctranslate2", "-t", "fr", f"--out={tmp_path}/ct2"])
    assert Translator(tmp_path / "ct2").data.direction == "de-fr"
    record = json.loads((tmp_path / "ct2/s2sdm-export.json").read_bytes())
    for language in ("en", "fr"):
        options = TextOptions(target_lang=language)
        ours, exported = (
            Translator(each, beam=1, options=options) for each in (shared.model, tmp_path / "ct2")
        )
        assert exported.translate(TEST) == (expected := ours.translate(TEST))
        source = record["directions"][f"de-{language}"]["tags"] + TEST[0].split()
        (bare,) = ctranslate2.Translator(str(tmp_path / "ct2")).translate_batch(
            [source], beam_size=1
        )
        assert bare.hypotheses[0] == expected[0].split()


@pytest.mark.slow
def test_one_command_goes_on_to_one_language(shared, tmp_path, monkeypatch, caplog):
    """Its folder has another dictionary, and two updates could not teach a new model anything."""
    run_commands_here(monkeypatch, caplog)
    words = shared.root / "fr", "--from", shared.model, "--out", tmp_path / "tuned"
    printed = train(*words, flags="--lr 0.0001 --max-update 2")
    assert "than the one that it started from" in printed
    outputs = Translator(tmp_path / "tuned").translate(TEST)
    assert sacrebleu.corpus_chrf(outputs, [into("fr", TEST)], word_order=2).score > 80
    with pytest.raises(UserError, match="translates de-fr: choose"):
        translator_of(tmp_path / "tuned", "en")


@pytest.mark.slow
def test_one_reverse_model_serves_every_direction_and_the_run_resumes(
    tmp_path, monkeypatch, caplog
):
    started, real_training = run_commands_here(monkeypatch, caplog), Execution._train
    alone = {"en": {1: into("en", SPARE[:5])}, "fr": {0: SPARE[5:12], 1: into("fr", SPARE[:3])}}
    folders = [
        folder_for(tmp_path, own, TRAIN[:20], Extras((), texts), test=TEST * (own == "fr"))
        for own, texts in alone.items()
    ]
    words = *folders, "--both-directions", "--out", tmp_path / "model"

    def out_of_room(execution, lock):
        if execution.run.reverse:
            raise OSError("the disk is full")
        real_training(execution, lock)

    monkeypatch.setattr(Execution, "_train", out_of_room)
    with pytest.raises(SystemExit, match="the disk is full"):
        train(*words, flags=f"{SMALL} --max-update 2")
    (sources,) = tmp_path.glob("model.training/*/sources.tsv")
    assert len(sources.read_text("utf-8").splitlines()) == 5 + 3 + 7
    monkeypatch.setattr(Execution, "_train", real_training)
    printed = train(*words, flags=f"{SMALL} --max-update 2")
    trained = [each[each.index("--lang-pairs") + 1] for each in started if "--lang-pairs" in each]
    assert trained == ["en-de,fr-de,de-fr", "de-en,de-fr,en-de,fr-de"]
    scored = re.findall(r"^(\S+): (\w+) chrF", printed, re.M)
    assert scored == [("de-en", "valid"), ("de-fr", "test"), ("en-de", "valid"), ("fr-de", "test")]
    assert not (tmp_path / "model.training").exists()


def test_no_folder_trains_on_what_another_holds_out(tmp_path, caplog):
    secret, others = SPARE[0], SPARE[1:3]
    extras = Extras(
        pairs_for("en", [secret, "de9"]),
        {0: [secret, others[0]]},
        pairs_for("en", [secret, *others]),
    )
    english = folder_for(tmp_path, "en", [*TRAIN, secret.upper()], extras)
    french = folder_for(tmp_path, "fr", test=[secret])
    data = DataFolder.open(pooled(english, french))

    def trained(split):
        ids, decode = data.source_ids(split), data.source_pipeline.decode
        return [decode(data.source_dictionary.string(ids[row])) for row in range(len(ids))]

    assert trained("train") == [*TRAIN, "de9"] == data.sources("train")
    assert (trained(WORD_LIST), trained(MONOLINGUAL)) == (["de9"], others[:1])
    assert trained(SYNTHETIC) == others
    assert data.in_direction("de", "fr").references("test") == into("fr", [secret])
    for kind in ("training pairs", "entries", "monolingual lines", "machine-made pairs"):
        assert f"left out 1 de-en {kind}" in caplog.text


def test_an_epoch_evens_out_the_languages_and_joins_only_pairs_of_one(tmp_path):
    """English has four machine-made pairs for each real one, and then eight times the French."""
    lines = [line for line in SPARE if len(line.split()) == 4][:36]
    made = Extras(synthetic=pairs_for("en", lines[4:20]))
    path = pooled(
        folder_for(tmp_path, "en", lines[:4], made), folder_for(tmp_path, "fr", lines[:3])
    )
    given = {"--lang-pairs": "de-en,de-fr"}

    def epoch(more=""):
        flags = f"--task s2sdm_translation -s de -t en --lang-pairs de-en,de-fr {more}"
        task = tasks.setup_task(toy.configure(path, flags).task)
        task.load_dataset("train")
        iterator = task.get_batch_iterator(task.dataset("train"), max_tokens=100)
        for batch in iterator.next_epoch_itr():
            for row in zip(batch["net_input"]["src_tokens"], batch["target"], strict=True):
                yield [" ".join(task.src_dict[i] for i in own if i not in (1, 2)) for own in row]

    rows = list(epoch())
    kinds = Counter((source[:6], source.endswith("<s>")) for source, _ in rows)
    assert kinds == {("__en__", False): 2 * 4, ("__en__", True): 16, ("__fr__", False): 3 * 3}
    sources, _ = as_trained(open_dataset(path, given=given), given).training_lengths()
    assert sorted(sources) == sorted(len(source.split()) + 1 for source, _ in rows)
    joined = list(epoch("--joined-share 1"))
    assert len(joined) < 0.7 * len(rows)
    for source, target in rows + joined:
        tag, text = source.replace(" <s>", "").split(" ", 1)
        assert text.replace("@@ ", "").replace("de", tag.strip("_")) == target.replace("@@ ", "")


@pytest.mark.slow
def test_matching_keeps_the_tags_and_each_language_to_itself(tmp_path):
    path = pooled(folder_for(tmp_path, "en"), folder_for(tmp_path, "fr"))
    flags = f"{toy.DM} --task s2sdm_translation -s de -t en --lang-pairs de-en,de-fr"
    flags += " --dm-strength 1 --dm-swap-rate 0.5 --dm-source-edit-rate 0.5 --batch-size 240"
    trainer, (sample, *_) = toy.start_training(path, flags)
    trainer.train_step([sample])
    batch, symbols = batch_of(sample, trainer.task), trainer.task.src_dict.symbols
    with torch.no_grad():
        edited, sources, _ = trainer.criterion.matcher.augment(batch)
    assert edited.target.ne(batch.target).any(dim=1).float().mean() > 0.3
    assert sources.tokens[:, :, 0].eq(batch.source[:, :1]).all()
    for tag, target in zip(batch.source[:, 0], edited.target, strict=True):
        assert {f"__{symbols[i][:2]}__" for i in target if i > 3} == {symbols[tag]}


def test_prepare_takes_machine_made_pairs_for_their_own_direction(tmp_path):
    for split, own in (("train", TRAIN), ("valid", VALID)):
        write_lines(tmp_path / f"{split}.de", own)
        write_lines(tmp_path / f"{split}.en", into("en", own))
    made = pairs_for("en", [*SPARE[:3], SPARE[0], TRAIN[0], VALID[0]])
    write_lines(table := tmp_path / "made.tsv", ("\t".join(("Web", *pair)) for pair in made))
    files = f"--train {tmp_path}/train --valid {tmp_path}/valid --synthetic {table} --columns 2,3"
    main(f"prepare -s de -t en --no-tokenize {files} --out {tmp_path}/data".split())
    data = DataFolder.open(tmp_path / "data")
    assert (data.sources(SYNTHETIC), data.size("train")) == (SPARE[:3], len(TRAIN))
    assert data.has_synthetic
    assert not data.in_direction("en", "de").has_synthetic


@pytest.fixture(scope="module")
def odd_folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("odd")
    shutil.copytree(folder_for(root, "en"), root / "again")
    folder_for(root, "fr")
    folder_for(root, "it", lowercase=True)
    toy.write_folder(root / "plain", pairs_for("nl", TRAIN), "de", "nl")
    (root / "captions").mkdir()
    (root / "captions/s2sdm-captions.json").touch()
    return root


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("en en", "en is given twice"),
        ("en again", "both hold de and en"),
        ("en it", "en and it differ in --lowercase"),
        ("en plain", "plain has no raw training text"),
        ("en captions", "captions holds captions"),
        ("en gone", "there is no data folder gone"),
        ("en fr --references en/raw/test.en", "--references is for one folder"),
        ("en fr --from owner/parent", "one direction at a time"),
        ("en fr -- --lang-pairs de-en", "--lang-pairs cannot be set"),
        ("en fr -- --task translation", "trains one direction"),
    ],
)
def test_what_could_not_work_is_refused_and_leaves_nothing(
    odd_folders, tmp_path, monkeypatch, words, message
):
    monkeypatch.chdir(odd_folders)
    with pytest.raises(SystemExit, match=message):
        main(["train", f"--out={tmp_path}/model", *words.split()])
    assert list(tmp_path.iterdir()) == []
