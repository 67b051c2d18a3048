"""Each repair to fairseq, seen from a user's side. This process has the repairs too."""

import argparse
import dataclasses
import pickle
import re
import resource
import signal
import sys
from pathlib import Path

import numpy
import pytest
import torch
from fairseq import checkpoint_utils, options, tasks, utils
from fairseq.data import Dictionary
from fairseq.file_io import PathManager
from fairseq.logging import meters
from fairseq_cli import generate, interactive
from omegaconf import AnyNode, OmegaConf

from tests import toy
from tests.commands import logged, run

TINY = (
    "--encoder-layers 1 --decoder-layers 1 --encoder-embed-dim 16 --decoder-embed-dim 16 "
    "--encoder-ffn-embed-dim 16 --decoder-ffn-embed-dim 16 "
    "--encoder-attention-heads 2 --decoder-attention-heads 2"
)
BART_TASK = "--task translation_from_pretrained_bart --langs de,en -s de -t en --dataset-impl raw"


def python(code, **kwargs):
    return run("python", "-c", code, **kwargs)


def reloaded(contents, folder):
    torch.save(contents, folder / "saved.pt")
    return torch.load(folder / "saved.pt")


@pytest.fixture(scope="module")
def bart_run(tmp_path_factory):
    """Stock `fairseq-train` on fairseq's broken task, with no --user-dir."""
    folder = tmp_path_factory.mktemp("bart")
    for language in ("de", "en"):
        (folder / f"dict.{language}.txt").write_text("a 1\nb 1\nc 1\n")
        for split in ("train", "valid"):
            (folder / f"{split}.de-en.{language}").write_text("a b c\nc b\n")
    flags = (
        f"{BART_TASK} --arch mbart_base {TINY} --optimizer adam --lr 0.01 --batch-size 2 "
        "--max-epoch 2 --log-format json --num-workers 0 --cpu"
    )
    return folder, run("fairseq-train", folder, *flags.split(), "--save-dir", folder)


def test_nothing_happens_in_a_process_without_fairseq():
    listing = "import sys; print(*sys.modules)"
    modules = set(python(listing).stdout.split())
    assert {m for m in modules if m.startswith("fairseq")} == {"fairseq_s2sdm_compat"}
    assert not modules & {"torch", "numpy", "hydra", "dataclasses"}


@pytest.mark.parametrize(("value", "finders"), [("1", "0"), ("0", "1"), ("", "1")])
def test_a_variable_turns_the_repairs_off(value, finders):
    count = "import sys; print(sum('Repairing' in repr(f) for f in sys.meta_path))"
    assert python(count, env={"S2SDM_NO_COMPAT": value}).stdout.strip() == finders


@pytest.mark.skipif(sys.version_info < (3, 11), reason="older Pythons accept such defaults")
def test_other_dataclasses_keep_pythons_rules():
    @dataclasses.dataclass
    class Inner:
        size: int = 1

    with pytest.raises(ValueError, match="mutable default"):
        dataclasses.make_dataclass("Outer", [("inner", Inner, Inner())])


@pytest.mark.slow
def test_hydra_train_ends_with_the_real_error(tmp_path):
    example = Path(__file__).parents[1] / "examples/existing_setup"
    flags = ["--config-dir", example, "--config-name", "matching", "task.data=nowhere"]
    result = run("fairseq-hydra-train", *flags, check=False, cwd=tmp_path)
    assert "nowhere" in result.stderr.strip().splitlines()[-1]


@pytest.mark.slow
def test_the_bart_task_trains(bart_run):
    first, second = logged(bart_run[1], "valid")
    assert float(second["valid_loss"]) < float(first["valid_loss"])


@pytest.mark.slow
def test_the_bart_task_decodes_from_the_target_tag(bart_run):
    folder, _ = bart_run
    models, config, task = checkpoint_utils.load_model_ensemble_and_task(
        [str(folder / "checkpoint_last.pt")]
    )
    task.load_dataset("valid")
    batch = task.dataset("valid").collater([task.dataset("valid")[0]])
    config.generation.max_len_b = 3
    beams = task.build_generator(models, config.generation).generate(models, batch)
    assert task.source_dictionary[batch["net_input"]["src_tokens"][0, -1]] == "[de]"
    assert task.target_dictionary[beams[0][0]["tokens"][-1]] == "[en]"


@pytest.mark.slow
def test_the_log_stays_on_standard_output_without_advice_on_tensorboard(bart_run):
    result = bart_run[1]
    assert "done training" in result.stdout
    assert "tensorboardX" not in result.stdout + result.stderr


def test_what_fairseq_saves_can_be_loaded(tmp_path):
    contents = [argparse.Namespace(arch="lstm"), numpy.float64(2), numpy.array([3])]
    assert reloaded(contents, tmp_path) == contents


def test_the_meters_of_old_checkpoints_can_be_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(meters.AverageMeter, "__module__", "fairseq.meters")
    meter = meters.AverageMeter()
    meter.update(3)
    assert reloaded(meter, tmp_path).avg == 3


@pytest.mark.skipif(torch.__version__ < "2.6", reason="older torch loads anything")
def test_a_checkpoint_still_cannot_run_code(tmp_path):
    class TouchesAFile:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    torch.save({"model": TouchesAFile()}, tmp_path / "saved.pt")
    with pytest.raises(pickle.UnpicklingError):
        checkpoint_utils.load_checkpoint_to_cpu(str(tmp_path / "saved.pt"))
    assert not (tmp_path / "touched").exists()


@pytest.mark.slow
def test_a_checkpoint_without_criterion_state_gets_the_key(bart_run, tmp_path):
    state = torch.load(bart_run[0] / "checkpoint_last.pt")
    del state["criterion"]
    torch.save(state, tmp_path / "old.pt")
    assert checkpoint_utils.load_checkpoint_to_cpu(str(tmp_path / "old.pt"))["criterion"] is None


def test_a_loaded_transformer_encodes_a_padded_batch_as_the_original_does():
    flags = f"data --arch transformer --dropout 0 {TINY}"
    args = options.parse_args_and_arch(options.get_training_parser(), flags.split())
    task = tasks.get_task("translation")(args, Dictionary(), Dictionary())
    original, loaded = task.build_model(args), task.build_model(args)
    loaded.load_state_dict(original.state_dict())
    tokens = torch.tensor([[3, 3, 2], [3, 2, 1]])
    with torch.no_grad():
        found = loaded.eval().encoder(tokens)["encoder_out"][0]
        torch.testing.assert_close(found, original.train().encoder(tokens)["encoder_out"][0])


def test_user_dir_finds_the_installed_plugin_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    utils.import_user_module(argparse.Namespace(user_dir="fairseq_s2sdm"))
    assert "s2sdm_translation" in tasks.TASK_REGISTRY
    with pytest.raises(FileNotFoundError):
        utils.import_user_module(argparse.Namespace(user_dir="another_plugin"))


# Half way through the second copy to checkpoint_last.pt, the process is killed.
KILLED_WHILE_SAVING = """
import os, shutil, signal
from pathlib import Path
from fairseq_cli.train import cli_main

copyfile = shutil.copyfile
def copy_until_killed(source, target):
    if source.endswith("checkpoint2.pt") and "last" in target:
        Path(target).write_bytes(Path(source).read_bytes()[:1000])
        os.kill(os.getpid(), signal.SIGKILL)
    return copyfile(source, target)

shutil.copyfile = copy_until_killed
cli_main()
"""


@pytest.mark.slow
def test_a_kill_during_a_save_leaves_the_last_checkpoint_whole(bart_run, tmp_path):
    flags = (
        f"--arch transformer {TINY} -s de -t en --dataset-impl raw --optimizer adam --lr 0.01 "
        f"--batch-size 2 --max-epoch 3 --num-workers 0 --cpu --save-dir {tmp_path}"
    )
    killed = run("python", "-c", KILLED_WHILE_SAVING, bart_run[0], *flags.split(), check=False)
    assert killed.returncode == -signal.SIGKILL
    last, first = (tmp_path / name for name in ("checkpoint_last.pt", "checkpoint1.pt"))
    assert last.read_bytes() == first.read_bytes()


def test_a_failed_copy_leaves_the_last_checkpoint_whole(tmp_path):
    new, last = tmp_path / "checkpoint2.pt", tmp_path / "checkpoint_last.pt"
    new.write_bytes(bytes(2_000_000))
    last.write_bytes(b"earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            PathManager.copy(str(new), str(last), overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert last.read_bytes() == b"earlier"
    assert sorted(tmp_path.iterdir()) == [new, last]


def test_the_list_of_commands_needs_neither_torch_nor_fairseq():
    launch = "from fairseq_s2sdm_compat.launcher import main; main()"
    result = run("python", "-X", "importtime", "-c", launch, "--help")
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "translate" in result.stdout
    assert "argparse" in imported
    assert not imported & {"torch", "fairseq", "fairseq_s2sdm"}


SOURCES = ["Ulm a Bonn Jena", "Köln", "Kiel Hof"]


@pytest.fixture(scope="module")
def ignorant(tmp_path_factory):
    """A model that answers `b <unk>` to everything."""
    folder = tmp_path_factory.mktemp("ignorant")
    toy.write_folder(folder, [("a b", "b Paris")] * 8, words=["a", "b"])
    toy.train(
        folder,
        f"{toy.MLE} --max-update 30 --lr 0.05 --batch-size 1 --disable-validation",
        folder,
        "lstm",
    )
    (folder / "table").write_text("Köln Cologne\n", encoding="utf-8")
    for language in ("de", "en"):
        (folder / f"test.de-en.{language}").write_text("\n".join(SOURCES) + "\n", encoding="utf-8")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "flags"),
    [(interactive, "--input test.de-en.de --buffer-size 3"), (generate, "--dataset-impl raw")],
)
def test_replace_unk_takes_the_aligned_source_word(ignorant, monkeypatch, capsys, command, flags):
    def printed(kind, more):
        common = ". --path checkpoint_last.pt --batch-size 3 --num-workers 0 --cpu -s de -t en"
        monkeypatch.setattr(sys, "argv", ["fairseq", *f"{common} {flags} {more}".split()])
        command.cli_main()
        found = re.findall(rf"^{kind}-(\d)\t(?:\S+\t)?(.*)$", capsys.readouterr().out, re.MULTILINE)
        return [text.split() for _, text in sorted(found)]

    monkeypatch.chdir(ignorant)
    alignments = printed("A", "--print-alignment")
    expected = [
        ["b", *(source.split()[int(link.split("-")[0])] for link in links[1:])]
        for source, links in zip(SOURCES, alignments, strict=True)
    ]
    assert printed("H", "--replace-unk") == expected
    assert expected[1] == ["b", "Köln"]
    assert printed("H", "--replace-unk table")[1] == ["b", "Cologne"]


def test_an_assigned_setting_is_a_copy_that_belongs_to_its_new_tree():
    old = OmegaConf.create({"rate": 1, "part": {"sizes": [2], "rate": "${rate}"}})
    new = OmegaConf.create({"rate": 3})
    new.part = old.part
    new.part.sizes.append(4)
    assert OmegaConf.to_container(old.part, resolve=True) == {"sizes": [2], "rate": 1}
    assert OmegaConf.to_container(new.part, resolve=True) == {"sizes": [2, 4], "rate": 3}


def test_assigning_a_setting_copies_none_of_its_neighbours(monkeypatch):
    old, new, copied = OmegaConf.create({"part": {"a": 1}, "other": 2}), OmegaConf.create(), []
    stock = AnyNode.__deepcopy__
    monkeypatch.setattr(
        AnyNode, "__deepcopy__", lambda node, memo: copied.append(node) or stock(node, memo)
    )
    new.part = old.part
    assert copied == [1]
