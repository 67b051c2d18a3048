"""Each family of parents at a tiny size, against what its own library computes."""

import functools
import json
import logging
import shutil
import zipfile
from pathlib import Path

import ctranslate2
import peft
import pytest
import torch
import transformers
from fairseq.sequence_generator import SequenceGenerator

from fairseq_s2sdm import Translator, UserError
from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.plugin.model import FairseqModel
from fairseq_s2sdm.text.parents import ParentPieces, symbols_of
from fairseq_s2sdm.training.datasets import open_dataset
from fairseq_s2sdm.training.fine_tuning import open_start, warn_of_forgotten_parent
from fairseq_s2sdm.training.flags import as_words
from fairseq_s2sdm.translating.checkpoint_file import read_checkpoint, write_checkpoint
from fairseq_s2sdm.translating.checkpoints import Checkpoint, export_model
from s2sdm.vocabulary import WordStarts, ordinary_tokens
from tests import toy
from tests.parents import FAMILIES, write_parent
from tests.text.preparing import PAIRS, prepare_pairs, through_ids

pytestmark = pytest.mark.slow

# Letters that no parent has, as whole words and inside words, and text that looks like tokens.
NEW_PAIRS = [("ᏣᎳᎩ Hund eŋŋanda Ꭰ.", "the dog ᎦᏬᏂᎯᏍᏗ"), ("ein </s> de_DE Hund", "a <pad> dog")]
LIBRARY_CODES = {"nllb": ("deu_Latn", "eng_Latn"), "m2m100": ("de", "en")}
LIBRARY_CODES |= {"m2m100-listed": ("de", "en")}
LIBRARY_CODES |= dict.fromkeys(["mbart", "mbart50"], ("de_DE", "en_XX"))
WRITTEN = {"marian-multi": ">>eng<< {}", "madlad": "<2en> {}"}


@pytest.fixture(scope="module")
def parent_of(tmp_path_factory):
    root = tmp_path_factory.mktemp("parents")
    return functools.cache(lambda family: write_parent(family, root / family))


@pytest.fixture(scope="module")
def data_of(tmp_path_factory, parent_of):
    @functools.cache
    def data(family):
        folder = tmp_path_factory.mktemp(family)
        return prepare_pairs(folder, PAIRS[:14] + NEW_PAIRS, "--like", parent_of(family))

    return data


def start(data, flags):
    """A trainer, and one batch of all the pairs."""
    flags = f"--task s2sdm_translation --batch-size 16 {flags}"
    trainer, (batch,) = toy.start_training(data.path, flags, "pretrained")
    return trainer, batch


def save(trainer, data, folder):
    trainer.consolidate_optimizer()
    trainer.save_checkpoint(str(folder / "saved.pt"), {"train_iterator": {"epoch": 1}})
    export_model(folder / "saved.pt", data, folder / "model")
    return folder / "model"


def in_the_library(folder):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    return transformers.AutoTokenizer.from_pretrained(folder), model


def returned(folder):
    main(["export", str(folder), "--to", "transformers", "--out", str(folder / "returned")])
    return in_the_library(folder / "returned")


def assert_same_beams(model, data, batch, tokenizer, library_model, framed="{}", **framing):
    """Of six tokens each, since a random model never ends a sentence."""
    search = SequenceGenerator([model], data.target_dictionary, 3, max_len_b=6, min_len=6)
    ours = [
        {data.target_pipeline.decode(data.target_dictionary.string(h["tokens"])) for h in beam}
        for beam in search.generate([model], batch)
    ]
    lines = [framed.format(data.sources("train")[row]) for row in batch["id"]]
    given = tokenizer(lines, return_tensors="pt", padding=True, **framing)
    assert tokenizer.unk_token_id not in given["input_ids"]
    length = 6 + (library_model.generation_config.forced_bos_token_id is not None)
    found = library_model.generate(
        **given, num_beams=3, num_return_sequences=3, min_new_tokens=length, max_new_tokens=length
    )
    # Pieces are joined here, since the library's decoding tidies spaces.
    theirs = [
        {data.target_pipeline.decode(symbols_in(tokenizer, row[-6:])) for row in beam}
        for beam in found.unflatten(0, (-1, 3)).tolist()
    ]
    # The library's tokeniser takes the last pair's text for tokens.
    compared = batch["id"].ne(15).nonzero().flatten()
    assert [ours[row] for row in compared] == [theirs[row] for row in compared]


def symbols_in(tokenizer, ids):
    symbols = {number: symbol for symbol, number in symbols_of(tokenizer).items()}
    return " ".join(symbols[number] for number in ids)


@pytest.mark.parametrize("family", FAMILIES)
def test_new_characters_come_back_whole_and_words_are_found(data_of, family):
    data = data_of(family)
    assert through_ids(data) == PAIRS[:14] + NEW_PAIRS
    unseen, pipeline = "ein Жук Hund😀", data.source_pipeline
    assert pipeline.decode(pipeline.encode(unseen)) == unseen  # as a paraphrase must copy it
    sentence = data.source_ids("train")[14][None, :-1]
    assert ordinary_tokens(data.source_dictionary)[sentence].all()
    assert WordStarts(data.source_dictionary)(sentence).sum() == 5  # the full stop is one
    with zipfile.ZipFile(data.path / "parent.zip") as archive:
        assert not any(b"pytest" in archive.read(name) for name in archive.namelist())  # no paths


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_and_beams_are_the_librarys(tmp_path, parent_of, data_of, family):
    data = data_of(family)
    trainer, batch = start(data, f"{toy.MLE} --parent-model {parent_of(family)}")
    model, dictionary = trainer.get_model().eval(), data.target_dictionary
    assert FairseqModel(model).separable
    logits = model(**batch["net_input"])[0]

    tokenizer, original = in_the_library(parent_of(family))
    if family in LIBRARY_CODES:
        tokenizer.src_lang, tokenizer.tgt_lang = LIBRARY_CODES[family]
    framed = WRITTEN.get(family, "{}")
    for row in batch["id"].lt(14).nonzero().flatten().tolist()[::4]:
        source, target = PAIRS[batch["id"][row]]
        given = tokenizer(framed.format(source), text_target=target, return_tensors="pt")
        symbols = batch["target"][row][batch["target"][row].ne(dictionary.pad())]
        first = int(family in LIBRARY_CODES and family != "mbart")  # labels begin with the tag
        places = slice(first, first + len(symbols))
        expected = original(**given).logits[0, places][:, given["labels"][0, places]]
        found = logits[row, : len(symbols)][:, symbols]
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)

    folder = save(trainer, data, tmp_path)
    assert_same_beams(Checkpoint.open(folder).model(), data, batch, *returned(folder), framed)


@pytest.mark.parametrize(
    ("family", "framed"),
    [("nllb", "{}"), ("m2m100", "__chr__{}</s>"), ("mt5", "{}"), ("madlad", "<2hch> {}")],
)
def test_adapters_learn_new_languages_and_merge(tmp_path, parent_of, family, framed):
    parent, languages = parent_of(family), ("chr", "hch")
    data = prepare_pairs(tmp_path, PAIRS[:14] + NEW_PAIRS, "--like", parent, languages=languages)
    trainer, batch = start(data, f"--criterion rdrop --parent-model {parent} --lora-rank 2")
    model = trainer.get_model()
    before = {name: weight.clone() for name, weight in model.named_parameters()}
    for _ in range(3):
        trainer.train_step([batch])
    moved = {name for name, weight in model.named_parameters() if not weight.equal(before[name])}
    assert moved == {name for name in before if "lora_" in name or "new_rows" in name}
    assert ("<lang:__hch__>" in data.target_dictionary) == (family in ("nllb", "m2m100"))
    library = returned(save(trainer, data, tmp_path))
    assert not any("lora" in name for name in library[1].state_dict())
    assert_same_beams(model, data, batch, *library, framed, add_special_tokens="</s>" not in framed)


def read_by_the_encoder(model, tokens):
    read = []
    model.encoder.stack.register_forward_pre_hook(
        lambda _, __, given: read.append(given["input_ids"]), with_kwargs=True
    )
    model.encoder(tokens.unsqueeze(0))
    dictionary = model.encoder.dictionary
    return " ".join(dictionary[token] for token in read[0][0] if token != dictionary.pad())


@pytest.mark.parametrize(("family", "tag"), [("madlad", "<2fr>"), ("marian-multi", ">>fra<<")])
def test_a_lines_own_tag_stays_whole_and_gets_no_second(parent_of, data_of, family, tag):
    data, line = data_of(family), f"{tag} {PAIRS[0][0]}"
    model = start(data, f"{toy.MLE} --parent-model {parent_of(family)}")[0].get_model()
    tokens = data.source_dictionary.encode_line(data.source_pipeline.encode(line), str.split, False)
    tokenizer, _ = in_the_library(parent_of(family))
    expected = symbols_in(tokenizer, tokenizer(line)["input_ids"])
    assert read_by_the_encoder(model, tokens.long()) == expected


def test_the_order_of_nllbs_tags_is_its_tokenisers(tmp_path, parent_of):
    parent = shutil.copytree(parent_of("nllb"), tmp_path / "parent")
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        parent, legacy_behaviour=True, src_lang="deu_Latn"
    )
    tokenizer.save_pretrained(parent)
    data = prepare_pairs(tmp_path, PAIRS[:14] + NEW_PAIRS, "--like", parent)
    trainer, batch = start(data, f"{toy.MLE} --parent-model {parent}")
    folder = save(trainer, data, tmp_path)
    model = Checkpoint.open(folder).model()
    assert_same_beams(model, data, batch, *returned(folder))
    read = read_by_the_encoder(model, data.source_ids("train")[0])
    assert read == symbols_in(tokenizer, tokenizer(PAIRS[0][0])["input_ids"])
    assert read.endswith("</s> <lang:deu_Latn>")
    before = [data.target_dictionary[token] for token in model.decoder.before]
    assert before == ["</s>", "<lang:eng_Latn>"]


def test_an_earlier_madlad_keeps_its_start_and_its_spelt_tags(tmp_path, parent_of, data_of):
    data = data_of("madlad")
    trainer, _ = start(data, f"{toy.MLE} --parent-model {parent_of('madlad')}")
    folder, trained_with = save(trainer, data, tmp_path), [[], [], [data.target_dictionary.pad()]]
    state = read_checkpoint(folder / "model.pt")
    state["cfg"]["model"].parent_frame = trained_with
    del state["cfg"]["model"].parent_config["frame"]
    write_checkpoint(state, folder / "model.pt")
    with zipfile.ZipFile(folder / "parent.zip", "a") as archive:
        archive.comment = b""
    assert "< 2 e n >" in ParentPieces(folder / "parent.zip", is_target=False).split("<2en> ein")

    settings = str(state["cfg"]["model"].parent_config).replace(" ", "")
    going_on = start(data, f"{toy.MLE} --parent-config {settings}")[0].get_model()
    for model in (going_on, Checkpoint.open(folder, data.path).model()):
        assert [model.encoder.before, model.encoder.after, model.decoder.before] == trained_with


@pytest.mark.parametrize(("family", "framed"), [("marian", "{}"), ("marian-multi", ">>hch<< {}")])
def test_a_tuned_marian_scores_the_same_in_ctranslate2(tmp_path, parent_of, family, framed):
    parent, pairs = parent_of(family), PAIRS[:14] + NEW_PAIRS
    data = prepare_pairs(tmp_path, pairs, "--like", parent, languages=("de", "hch"))
    trainer, batch = start(data, f"--criterion rdrop --parent-model {parent} --lr 0.05")
    for _ in range(3):
        trainer.train_step([batch])
    tokenizer, model = returned(folder := save(trainer, data, tmp_path))
    converter = ctranslate2.converters.TransformersConverter(str(folder / "returned"))
    converted = ctranslate2.Translator(converter.convert(str(tmp_path / "converted")))

    given = tokenizer(framed.format(pairs[14][0]), text_target=pairs[14][1], return_tensors="pt")
    source, target = (tokenizer.convert_ids_to_tokens(given[k][0]) for k in ("input_ids", "labels"))
    assert tokenizer.unk_token not in source + target
    log_probs = model(**given).logits[0, :, :-1].log_softmax(dim=1)  # but for the padding
    expected = log_probs.gather(1, given["labels"].t()).flatten().tolist()
    (found,) = converted.score_batch([source], [target[:-1]])
    assert found.log_probs == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "flags", ["--fp16", "--memory-efficient-fp16", "--fp16 --lora-rank 2", "autocast"]
)
def test_a_t5_whose_layers_outgrow_fp16_trains_in_it(tmp_path, parent_of, data_of, flags):
    tokenizer, loud = in_the_library(parent_of("mt5"))
    for name, weight in loud.named_parameters():
        weight.data *= 1e5 if name.endswith(".wo.weight") else 1
    for part in (tokenizer, loud):
        part.save_pretrained(tmp_path)
    common = f"--criterion rdrop --parent-model {tmp_path} --dropout 0 --fp16-no-flatten-grads"
    expected = toy.loss_and_gradients(*start(data_of("mt5"), common))["loss"].item()
    own = flags.replace("autocast", "")
    trainer, batch = start(data_of("mt5"), f"{common} --fp16-init-scale 1 {own}")
    with torch.autocast("cpu", torch.float16, enabled=flags == "autocast"):
        found = trainer.criterion(trainer.model.train(), batch)[0].item()
    trainer.train_step([batch])
    assert found != expected
    assert found == pytest.approx(expected, rel=0.01)
    assert trainer.get_num_updates() == 1


def test_an_adapter_must_be_merged_first(tmp_path, parent_of, data_of):
    tokenizer, model = in_the_library(parent_of("nllb"))
    for part in (tokenizer, peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj"]))):
        part.save_pretrained(tmp_path / "adapter")
    with pytest.raises(UserError, match="it is an adapter"):
        open_start(tmp_path / "adapter", open_dataset(data_of("nllb").path), {})
    with pytest.raises(SystemExit, match="it is an adapter"):
        prepare_pairs(tmp_path, PAIRS, "--like", tmp_path / "adapter")


def test_the_grid_gives_the_stock_loss_and_gradients(parent_of, data_of):
    flags = f"--parent-model {parent_of('marian')} --dropout 0 --label-smoothing 0.1"
    stock, ours = (
        toy.loss_and_gradients(*start(data_of("marian"), f"{criterion} {flags}"))
        for criterion in (toy.MLE, f"{toy.augmenters('none')} --dm-augmenter-warmup 0")
    )
    torch.testing.assert_close(ours, stock, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "criterion",
    [
        *(f"{toy.DM} --dm-augmenter-warmup 1", "simcut", "raml", "reinforce", "softmax_q"),
        *("actor_critic", "beam_search_optimisation"),
    ],
)
def test_each_criterion_trains_it(parent_of, data_of, criterion):
    flags = criterion if criterion.startswith("--") else f"--criterion {criterion}"
    trainer, batch = start(data_of("mbart"), f"{flags} --parent-model {parent_of('mbart')}")
    trainer.train_step([batch])
    gradients = toy.loss_and_gradients(trainer, batch)["gradients"]
    assert gradients.keys() == dict(trainer.get_model().named_parameters()).keys()
    assert all(each.isfinite().all() for each in gradients.values())
    assert all(each.any() for name, each in gradients.items() if name.endswith("weight"))


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, parent_of, data_of):
    """A model folder whose parent is gone."""
    folder = tmp_path_factory.mktemp("tuned")
    parent = shutil.copytree(parent_of("nllb"), folder / "parent")
    flags = open_start(parent, open_dataset(data_of("nllb").path), {"--lora-rank": "2"}).flags
    trainer, batch = start(data_of("nllb"), f"{toy.MLE} {' '.join(as_words(flags))}")
    trainer.train_step([batch])
    shutil.rmtree(parent)
    return save(trainer, data_of("nllb"), folder)


def test_a_tuned_parent_goes_on_with_another_language(tmp_path, tuned):
    pairs = [*PAIRS[:7], ("Hund", "ʔaʔ")]
    data = prepare_pairs(tmp_path, pairs, "--like", tuned, languages=("de", "hch"))
    assert through_ids(data) == pairs
    flags = open_start(tuned, open_dataset(data.path), {}).flags
    flags["--parent-config"] = flags["--parent-config"].replace(" ", "")
    state = toy.train(
        data.path,
        f"{toy.MLE} --task s2sdm_translation {' '.join(as_words(flags))} --lr 0 --stop-min-lr -1"
        " --max-update 1 --disable-validation",
        tmp_path,
        "pretrained",
    )
    assert state["cfg"]["model"].parent_frame[2][1] == data.target_dictionary.index(
        "<lang:__hch__>"
    )
    for name, old in read_checkpoint(tuned / "model.pt")["model"].items():
        assert state["model"][name][: len(old)].equal(old)
    export_model(tmp_path / "checkpoint_last.pt", data, tmp_path / "model")
    tokenizer, _ = returned(tmp_path / "model")
    assert tokenizer.decode(tokenizer("ʔaʔ ᏣᎳᎩ")["input_ids"]) == "deu_Latn ʔaʔ ᏣᎳᎩ</s>"


def test_a_checkpoint_cannot_name_a_parent_to_fetch_or_code_to_run(tmp_path, tuned):
    folder = shutil.copytree(tuned, tmp_path / "model")
    state = read_checkpoint(folder / "model.pt")
    state["cfg"]["model"].parent_config["_attn_implementation_internal"] = "flash_attention_2"
    write_checkpoint(state, folder / "model.pt")
    assert Translator(folder).ensemble.models[0].network.config._attn_implementation == "sdpa"
    state["cfg"]["model"].parent_model = "elsewhere"
    write_checkpoint(state, folder / "model.pt")
    with pytest.raises(UserError, match="parent_model would open another file"):
        Translator(folder)


class Touches:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return open, (str(self.file), "w")


def test_a_parents_code_and_pickles_are_never_run(tmp_path, parent_of, data_of):
    parent, dataset = (
        shutil.copytree(parent_of("t5"), tmp_path / "parent"),
        open_dataset(data_of("t5").path),
    )
    (parent / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = dict.fromkeys(["AutoConfig", "AutoModelForSeq2SeqLM"], "own.Own")
    config = json.loads((parent / "config.json").read_text()) | {"auto_map": classes}
    (parent / "config.json").write_text(json.dumps(config))
    assert open_start(parent, dataset, {}).flags["--arch"] == "pretrained"

    (parent / "model.safetensors").unlink()
    torch.save({"shared.weight": Touches(tmp_path / "ran")}, parent / "pytorch_model.bin")
    with pytest.raises(UserError, match="cannot be loaded: Weights only load failed"):
        open_start(parent, dataset, {})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("family", ["nllb", "t5"])
def test_matching_cuts_a_parents_dropout(parent_of, data_of, family):
    def loss(flags):
        parent = f"{toy.DM} --dm-augmenter-warmup 0 --parent-model {parent_of(family)}"
        return toy.loss_and_gradients(*start(data_of(family), f"{parent} {flags}"))["loss"]

    cut = loss("--dropout 0.4")
    assert cut.equal(loss("--dropout 0.25 --dm-dropout-cut 0.05"))  # NLLB's attention has 0.1 too
    assert not cut.equal(loss("--dropout 0.4 --dm-dropout-cut 0"))


def test_mistakes_are_named_before_training(tmp_path, parent_of, data_of, monkeypatch, caplog):
    dataset = open_dataset(data_of("t5").path)
    logging.getLogger("fairseq_s2sdm").propagate = True  # prepare may have run just now
    warn_of_forgotten_parent(dataset)
    assert "without --from" in caplog.text
    with pytest.raises(UserError, match=r"dictionary is not that of .*prepare --like"):
        open_start(parent_of("nllb"), dataset, {})

    parent = shutil.copytree(parent_of("t5"), tmp_path / "parent")
    config = json.loads((parent / "config.json").read_text())
    for change, cause in (({"num_layers": 2}, "lacks"), ({"model_type": "bert"}, "is a bert")):
        (parent / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(UserError, match=f"cannot be loaded: it {cause}"):
            open_start(parent, dataset, {})

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match=r"^the parent nobody/nothing cannot be loaded: [^\n]+$"):
        open_start(Path("nobody/nothing"), dataset, {})
