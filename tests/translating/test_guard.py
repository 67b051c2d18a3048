"""Each payload would only create a marker file, and fairseq alone shows that it would."""

import argparse
import contextlib
import functools
import pickle
import tarfile
from pathlib import Path

import pytest
import torch
from fairseq import checkpoint_utils, options, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.models import ARCH_MODEL_REGISTRY
from fairseq.models.transformer import TransformerModel
from omegaconf import OmegaConf

from fairseq_s2sdm import Captioner, Paraphraser, Translator, UserError
from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.translating.checkpoint_file import load_state
from fairseq_s2sdm.translating.checkpoints import export_model, require_trained_on
from tests import toy

PAYLOAD = "open('MARKER', 'w').close() or [(16, 3)]"
EVALUATED = [
    ("fconv", "encoder_layers"),
    ("fconv", "decoder_attention"),
    ("fconv_self_att", "pretrained"),
    ("fconv_self_att", "downsample"),
    ("lstm", "decoder_attention"),
    ("lstm", "adaptive_softmax_cutoff"),
    ("lightconv", "adaptive_softmax_cutoff"),
    ("transformer", "adaptive_softmax_cutoff"),
    ("transformer", "encoder_xformers_att_config"),
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return toy.write_folder(tmp_path_factory.mktemp("data"), toy.word_for_word(20))


@pytest.fixture(autouse=True)
def marker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "MARKER"


@functools.cache
def untrained(data, arch):
    words = toy.command_line(data, "-s de -t en", arch.removesuffix("_self_att"))
    args = options.parse_args_and_arch(options.get_training_parser(), [*words, "--arch", arch])
    cfg = convert_namespace_to_omegaconf(args)
    weights = tasks.setup_task(cfg.task).build_model(cfg.model).state_dict()
    return OmegaConf.to_container(cfg, resolve=True, enum_to_str=True), weights


def checkpoint(data, arch="fconv", /, *, flat=False, groups=None, name="saved.pt", **changes):
    """`flat` is the layout of fairseq before 0.10."""
    cfg, weights = untrained(data, arch)
    model = argparse.Namespace(**vars(cfg["model"]) | changes)
    cfg = cfg | {group: cfg[group] | own for group, own in (groups or {}).items()}
    state = {
        **({"args": model} if flat else {"args": None, "cfg": cfg | {"model": model}}),
        "model": weights,
        "optimizer_history": [{"criterion_name": "", "lr_scheduler_state": {}}],
        "extra_state": {},
    }
    torch.save(state, name)
    return Path(name)


def fairseq_loads(file):
    with contextlib.suppress(Exception):
        checkpoint_utils.load_model_ensemble([str(file)])


@pytest.mark.parametrize(("arch", "setting"), EVALUATED)
def test_a_setting_that_fairseq_evaluates_is_refused(data, marker, arch, setting):
    file = checkpoint(data, arch, criterion="adaptive_loss", **{setting: PAYLOAD})
    with pytest.raises(UserError, match=f"{setting} could run code"):
        Translator(file)
    assert not marker.exists()
    fairseq_loads(file)
    assert marker.exists()


@pytest.mark.parametrize("arch", sorted(dict(EVALUATED)))
def test_no_setting_of_an_architecture_reaches_fairseq_as_code(data, arch):
    assert Translator(checkpoint(data, arch), beam=1).translate(["de1"])
    ARCH_MODEL_REGISTRY[arch].add_args(parser := argparse.ArgumentParser())
    others = set(vars(untrained(data, arch)[0]["model"])) - {each.dest for each in parser._actions}
    others -= {"_name", "arch"}
    state = load_state(checkpoint(data, arch, **dict.fromkeys(others, PAYLOAD)))
    assert {getattr(state["cfg"].model, name) for name in others} == {""}


@pytest.mark.parametrize(
    "value",
    [PAYLOAD.encode(), [PAYLOAD], repr(PAYLOAD), "${env:HOME}", "9**9**9", "[x for x in y]"],
)
@pytest.mark.parametrize("flat", [False, True])
def test_other_spellings_are_refused_in_either_layout(data, value, flat):
    with pytest.raises(UserError, match="encoder_layers could run code"):
        Translator(checkpoint(data, flat=flat, encoder_layers=value))


@pytest.mark.parametrize("layers", ["[(16, 3)] * 2", "((16,3),) + ((16, 3, 1),)"])
def test_layers_as_fairseq_writes_them_are_built(data, layers):
    assert len(Translator(checkpoint(data, encoder_layers=layers)).ensemble.models) == 1


def test_a_checkpoint_from_before_0_10_translates_alike(data):
    old, new = (Translator(checkpoint(data, flat=flat), beam=1) for flat in (True, False))
    assert old.translate(["de1 de2"]) == new.translate(["de1 de2"])


def test_a_reference_cannot_fetch_code_from_another_group(data, marker):
    model = vars(untrained(data, "fconv")[0]["model"]) | {"encoder_layers": "${common.log_format}"}
    state = torch.load(checkpoint(data, groups={"common": {"log_format": PAYLOAD}}))
    torch.save(state | {"cfg": state["cfg"] | {"model": model}}, "saved.pt")
    with pytest.raises(UserError, match="cannot build the fconv"):
        Translator("saved.pt")
    assert not marker.exists()
    fairseq_loads("saved.pt")
    assert marker.exists()


def test_a_checkpoint_that_names_another_is_refused(data, marker):
    inner = checkpoint(data, name="inner.pt", encoder_layers=PAYLOAD)
    file = checkpoint(data, "fconv_self_att", pretrained="True", pretrained_checkpoint=str(inner))
    with pytest.raises(UserError, match="pretrained_checkpoint would open another file"):
        Translator(file)
    assert not marker.exists()
    fairseq_loads(file)
    assert marker.exists()


def test_a_nested_configuration_is_refused(data):
    nested = argparse.Namespace(arch="wav2vec2", task="audio_pretraining")
    with pytest.raises(UserError, match="w2v_args would open another file"):
        Translator(checkpoint(data, _name="wav2vec_seq2seq", w2v_args=nested))


def test_a_user_dir_is_not_imported_nor_an_embedding_file_opened(data, marker):
    Path("plugin").mkdir()
    Path("plugin/__init__.py").write_text(PAYLOAD)
    settings = {"user_dir": "plugin", "encoder_embed_path": "gone.txt"}
    assert Translator(checkpoint(data, groups={"common": {"user_dir": "plugin"}}, **settings))
    assert not marker.exists()


class Touches:
    def __reduce__(self):
        return eval, (PAYLOAD,)


def with_code_in_its_pickle(data, **saving):
    torch.save({**torch.load(checkpoint(data)), "extra_state": Touches()}, "saved.pt", **saving)
    return Path("saved.pt")


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    "default", ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "TORCH_FORCE_WEIGHTS_ONLY_LOAD"]
)
def test_pickled_code_is_refused_whatever_torchs_default(
    data, marker, monkeypatch, zipped, default
):
    file = with_code_in_its_pickle(data, _use_new_zipfile_serialization=zipped)
    monkeypatch.setenv(default, "1")
    with pytest.raises(UserError, match="eval, which could run code"):
        Translator(file)
    assert not marker.exists()
    assert Translator(checkpoint(data))


def test_the_format_from_before_torch_1_6_is_read(data):
    state = torch.load(checkpoint(data))
    torch.save(state, "saved.pt", _use_new_zipfile_serialization=False)
    torch.testing.assert_close(load_state(Path("saved.pt"))["model"], state["model"])


def test_a_pickle_cannot_put_a_setting_on_a_class():
    attributes = pickle.dumps((None, {"encoder_layers": PAYLOAD}), protocol=2)[2:-1]
    Path("saved.pt").write_bytes(b"\x80\2cargparse\nNamespace\n" + attributes + pickle.BUILD + b".")
    with pytest.raises(UserError, match="a change to a class"):
        Translator("saved.pt")
    assert not hasattr(argparse.Namespace, "encoder_layers")


def test_archives_that_torch_would_run_or_unpack_are_refused(data):
    with tarfile.open("archive.pt", "w") as archive:
        archive.add(checkpoint(data), "storages")
    with pytest.raises(UserError, match="tar archive"):
        Translator("archive.pt")
    writer = torch._C.PyTorchFileWriter("script.pt")
    writer.write_record("constants.pkl", b".", 1)
    writer.write_end_of_file()
    with pytest.raises(UserError, match="TorchScript"):
        Translator("script.pt")


COMMANDS = [
    "translate saved.pt --input text",
    "rescore saved.pt --source text --nbest text",
    "analyse saved.pt --out page.html",
    "paraphrase saved.pt --side source --input text",
    "caption saved.pt text",
    "serve saved.pt --port 0",
    "compare DATA --out out --from saved.pt",
    "train DATA --out out -- --finetune-from-model saved.pt",
]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("pickled", [False, True])
def test_every_command_loads_through_the_guard(data, marker, monkeypatch, command, pickled):
    with_code_in_its_pickle(data) if pickled else checkpoint(data, encoder_layers=PAYLOAD)
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    Path("text").write_text("de1\n")
    with pytest.raises(SystemExit, match="could run code"):
        main([str(data) if word == "DATA" else word for word in command.split()])
    assert not marker.exists()


def test_so_does_the_python_api(data):
    file = checkpoint(data, encoder_layers=PAYLOAD)
    for load in (
        lambda: Captioner(file),
        lambda: Paraphraser(file, "source"),
        lambda: require_trained_on(file, DataFolder.open(data)),
        lambda: export_model(file, DataFolder.open(data), "model"),
    ):
        with pytest.raises(UserError, match="could run code"):
            load()


@pytest.mark.slow
def test_a_model_folder_holds_no_local_path_and_stock_fairseq_loads_it(tmp_path):
    data = toy.write_folder(Path("private-data"), toy.word_for_word(20))
    Path("private.vec").write_text(f"1 16\nde1{' 0' * 16}\n")
    flags = f"{toy.DM} -s de -t en --max-update 1 --encoder-embed-path private.vec"
    toy.train(data, f"{flags} --log-file private.log", tmp_path / "private-run")
    toy.train(
        data, f"{flags} --finetune-from-model private-run/checkpoint_last.pt", Path("private")
    )
    trained = Path("private/checkpoint_last.pt")
    assert b"private" in trained.read_bytes()

    export_model(trained.resolve(), DataFolder.open(data.resolve()), "model")
    for file in Path("model").iterdir():
        assert b"private" not in file.read_bytes()
        assert b"/tmp" not in file.read_bytes()
        assert bytes(tmp_path) not in file.read_bytes()
    (stock,) = TransformerModel.from_pretrained("model").models
    (ours,) = Translator(trained).ensemble.models
    torch.testing.assert_close(stock.decoder.embed_tokens.weight, ours.decoder.embed_tokens.weight)
