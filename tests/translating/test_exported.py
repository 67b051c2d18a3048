import json
import shutil
import sys
import unicodedata
from unittest.mock import Mock

import ctranslate2
import pytest
import torch

from fairseq_s2sdm import Translator
from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.translating.checkpoints import export_model
from fairseq_s2sdm.translating.ensemble import log_probabilities
from tests import commands, toy
from tests.parents import write_parent
from tests.test_docs import code_in
from tests.text.preparing import PAIRS, prepare_pairs
from tests.translating import stock_models
from tests.translating.stock_models import SOURCES

pytestmark = pytest.mark.slow

LAST = "run/checkpoint_last.pt"


@pytest.fixture(scope="module")
def young(tmp_path_factory):
    """A model folder whose output still depends on the length penalty, and its export."""
    trained = stock_models.on_prepared_data(tmp_path_factory.getbasetemp())
    model = tmp_path_factory.mktemp("young") / "model"
    data = DataFolder.open(trained / "data")
    export_model(trained / "run/checkpoint2.pt", data, model, lenpen=3, max_len=(2, 10))
    return model, export(model, model.with_name("exported"))


def export(model, out, *flags):
    main(["export", *map(str, [model, "--to", "ctranslate2", "--out", out, *flags])])
    return out


def untrained(data, folder, flags="", arch="transformer"):
    trainer, _ = toy.start_training(data, f"{toy.MLE} {flags}", arch)
    for parameter in trainer.model.parameters():  # or biases and norms would do nothing
        parameter.detach().add_(0.1 * torch.randn_like(parameter))
    trainer.consolidate_optimizer()
    extra_state = {"train_iterator": {"epoch": 1}}
    trainer.save_checkpoint(str(folder / "untrained.pt"), extra_state)
    return folder / "untrained.pt"


def recipe_of_the_docs(exported):
    blocks = code_in("docs/deploying.md", "python")
    (common,) = (block for block in blocks if "import ctranslate2" in block)
    (own,) = (
        block
        for block in blocks
        for file in ("bpe.codes", "sentencepiece.model")
        if file in block and (exported / file).is_file()
    )
    return common + own


def best_of_the_beam(model):
    """Each source's ids, and their log-probability for each subword."""
    translator = Translator(model)
    sources = [translator.data.source_pipeline.encode(line).split() for line in SOURCES]
    beams = translator.model.search(sources, 5, 40)
    best = (max(beam, key=lambda each: each[1] / len(each[0]) ** 3) for beam in beams)
    return [(ids, score / len(ids)) for ids, score in best]


def test_it_translates_as_fairseq_does_with_the_models_length_penalty(young):
    model, exported = young
    lines = [*SOURCES, "", " ".join(SOURCES[:8]), "Der Mann 语"]
    assert Translator(exported).translate(lines) == Translator(model).translate(lines)
    for found, expected in zip(*map(best_of_the_beam, young), strict=True):
        assert found == (expected[0], pytest.approx(expected[1], abs=1e-4))
    plain = Translator(exported, lenpen=0).translate(SOURCES)
    assert plain == Translator(model, lenpen=0).translate(SOURCES)
    assert plain != Translator(exported).translate(SOURCES)
    assert [len(found) for found in Translator(exported).nbest(SOURCES[:2], 3)] == [3, 3]


def test_int8_gives_nearly_the_same_from_less(young, tmp_path):
    model, exported = young
    small = export(model, tmp_path / "small", "--int8")
    assert (small / "model.bin").stat().st_size < (exported / "model.bin").stat().st_size
    found, expected = map(best_of_the_beam, (small, model))
    same = [(a[1], b[1]) for a, b in zip(found, expected, strict=True) if a[0] == b[0]]
    assert len(same) >= 0.75 * len(SOURCES)
    assert all(a == pytest.approx(b, abs=0.02) for a, b in same)


@pytest.mark.parametrize("which", [0, 1], ids=["fairseq", "exported"])
def test_samples_follow_the_model_and_their_seed(young, which):
    translator = Translator(young[which])
    source = translator.data.source_pipeline.encode(SOURCES[0])
    (samples,) = translator.model.sample([source.split()], 400, 40, 1)
    targets = [translator.data.target_dictionary.string(ids) for ids, _ in samples]
    ensemble = Translator(young[0]).ensemble
    expected = log_probabilities(ensemble, source, targets[:20])
    assert [score for _, score in samples[:20]] == pytest.approx(expected, abs=1e-3)

    symbols = translator.data.target_dictionary.symbols
    firsts = [own[0] for own in ensemble.token_scores(source.split(), [[s] for s in symbols])]
    likeliest, tokens = torch.tensor(firsts).topk(10)
    drawn = [sum(ids[0] == token for ids, _ in samples) / 400 for token in tokens]
    assert drawn == pytest.approx((likeliest / 0.7).softmax(dim=0).tolist(), abs=0.07)

    def by_consensus(seed):
        return Translator(young[which], search="mbr", seed=seed).nbest(SOURCES)

    assert by_consensus(1) == by_consensus(1) != by_consensus(2)


@pytest.mark.parametrize(
    "flags",
    [
        "--encoder-normalize-before --activation-fn gelu --decoder-attention-heads 4 "
        "--task s2sdm_translation --aligned-start --spare-positions",
        "--decoder-normalize-before --share-decoder-input-output-embed --encoder-learned-pos "
        "--decoder-learned-pos --layernorm-embedding --no-scale-embedding "
        "--activation-fn gelu_accurate",
    ],
)
def test_other_shapes_give_fairseqs_probabilities(tmp_path, flags):
    data = toy.write_folder(tmp_path / "data", toy.word_for_word(20))
    checkpoint = untrained(data, tmp_path, flags)
    theirs = ctranslate2.Translator(str(export(checkpoint, tmp_path / "exported")))
    (scored,) = theirs.score_batch([["de3", "de1"]], [["en7", "en3", "en3"]])
    ensemble = Translator(checkpoint).ensemble
    (expected,) = log_probabilities(ensemble, "de3 de1", ["en7 en3 en3"])
    assert sum(scored.log_probs) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("arch", "flags", "message"),
    [
        ("lstm", "", "LSTMModel, and only a Transformer"),
        ("transformer", "--cross-self-attention", "cannot reproduce"),  # it converts, but wrongly
        ("transformer", "--no-token-positional-embeddings", "cannot reproduce"),
    ],
)
def test_a_model_that_it_cannot_run_is_refused_and_nothing_is_left(tmp_path, arch, flags, message):
    data = toy.write_folder(tmp_path / "data", toy.word_for_word(20))
    checkpoint, before = untrained(data, tmp_path, flags, arch), set(tmp_path.iterdir())
    with pytest.raises(SystemExit, match=message):
        export(checkpoint, tmp_path / "exported")
    assert set(tmp_path.iterdir()) == before


def test_a_parent_is_sent_to_its_own_library(tmp_path):
    parent = write_parent("t5", tmp_path / "parent")
    data = prepare_pairs(tmp_path, PAIRS[:8], "--like", parent)
    checkpoint = untrained(data.path, tmp_path, f"--parent-model {parent}", "pretrained")
    with pytest.raises(SystemExit, match="use --to transformers"):
        export(checkpoint, tmp_path / "exported")


def test_a_data_bin_needs_its_subword_model_once(tmp_path_factory, tmp_path, monkeypatch):
    foreign = stock_models.on_sentencepiece_data_bin(tmp_path_factory.getbasetemp())
    with pytest.raises(SystemExit, match="--sentencepiece-model FILE"):
        export(foreign / LAST, tmp_path / "exported")
    export(foreign / LAST, tmp_path / "exported", "--sentencepiece-model", foreign / "pieces.model")
    expected = Translator(foreign / LAST).translate_split("test")
    assert Translator(tmp_path / "exported").translate(SOURCES) == expected
    assert not any(bytes(foreign) in file.read_bytes() for file in tmp_path.glob("exported/*"))

    monkeypatch.chdir(tmp_path)
    exec(recipe_of_the_docs(tmp_path / "exported"), names := {})
    assert list(map(names["translate"], SOURCES)) == expected


def test_mistakes_are_named(young, tmp_path, monkeypatch):
    model, exported = young
    (sentences := tmp_path / "sentences").write_text("\n".join(SOURCES), "utf-8")
    shutil.copytree(exported, cut := tmp_path / "cut")
    (cut / "model.bin").write_bytes((exported / "model.bin").read_bytes()[:5000])
    for words, message in (
        (f"translate {exported} {model}", "has no ensembles"),
        (f"translate {exported} -s en -t de", "de to en, not the other way"),
        (f"translate {exported} --data {model}", "leave out --data"),
        (f"translate {cut}", "CTranslate2 cannot load"),
        (f"analyse {exported} --sentences {sentences} --out {cut}.html", "only translates"),
        (f"export {model} --to ctranslate2 --out {exported}", "already exists"),
        (f"export {model} --to transformers --int8 --out {cut}2", "goes with --to ctranslate2"),
    ):
        with pytest.raises(SystemExit, match=message):
            main(words.split())
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    with pytest.raises(SystemExit, match=r"pip install .*\[ctranslate2\]"):
        export(model, tmp_path / "new")


def test_the_recipe_of_the_docs_needs_neither_us_nor_torch(young):
    model, exported = young
    program = (
        "import sys; sys.modules.update(fairseq_s2sdm=None, fairseq=None, torch=None)\n"
        f"{recipe_of_the_docs(exported)}\nprint(json.dumps([translate(s) for s in sys.stdin]))"
    )
    lines = ["", *SOURCES]
    result = commands.run("python", "-c", program, stdin="\n".join(lines), cwd=exported.parent)
    assert json.loads(result.stdout) == Translator(model).translate(lines)


PUNCTUATED = [("„Wie geht’s“, fragt er um 10:30.", "“It’s 5 km/h,” he doesn't say.")]
WORD_LIST = [(word, " ".join(word.lower())) for word in sorted({*PAIRS[0][0].split(), "Straße"})]


@pytest.mark.parametrize(
    ("languages", "flags", "pairs"),
    [
        ("de en", "--subwords bpe --lowercase", PAIRS + PUNCTUATED),
        ("de en", "--no-tokenize", PAIRS),
        ("zh zh_tw", "--subwords bpe", [("我们在北京学习。", "我們在北京學習。")] * 3),
        ("tur mn", "--subwords sentencepiece --lowercase", [("Işık İyi'dir", "ᠨᠣᠮ\u202fᠢ ᠤᠩ")]),
        ("de ipa", "", WORD_LIST),
    ],
)
def test_the_recipe_of_the_docs_treats_text_as_we_do(
    tmp_path, monkeypatch, languages, flags, pairs
):
    """A stand-in for CTranslate2 answers with the reference, and shows what it was given."""
    data = prepare_pairs(tmp_path, pairs, *flags.split(), languages=languages.split())
    exported = export(untrained(data.path, tmp_path), tmp_path / "exported")
    monkeypatch.chdir(tmp_path)
    exec(recipe_of_the_docs(exported), names := {})
    names["model"] = model = Mock()
    for source, target in [*pairs[-3:], *PUNCTUATED]:
        subwords = data.target_pipeline.encode(target)
        model.translate_batch.return_value = [Mock(hypotheses=[subwords.split()])]
        as_typed = f"\ufeff {unicodedata.normalize('NFD', source)}\r\n"
        assert names["translate"](as_typed) == data.target_pipeline.decode(subwords)
        assert model.translate_batch.call_args[0] == (
            [data.source_pipeline.encode(source).split()],
        )
