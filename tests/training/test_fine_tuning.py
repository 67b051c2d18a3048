"""`--from` must rebuild a checkpoint's model from flags alone."""

from pathlib import Path

import pytest
import torch
from fairseq import options
from fairseq.dataclass.utils import convert_namespace_to_omegaconf

from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.training.datasets import open_dataset
from fairseq_s2sdm.training.fine_tuning import inheritance_of, open_start
from fairseq_s2sdm.training.flags import as_words
from fairseq_s2sdm.training.plan import plan_training
from fairseq_s2sdm.translating.checkpoint_file import read_checkpoint, write_checkpoint
from fairseq_s2sdm.translating.checkpoints import Checkpoint, export_model
from s2sdm.errors import UserError
from tests import toy
from tests.text.preparing import PAIRS, prepare, prepare_pairs, through_ids

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("arch", "unusual"),
    [
        ("transformer", "--activation-fn gelu --no-scale-embedding --encoder-learned-pos"),
        ("lstm", "--encoder-bidirectional --decoder-attention 0"),
        ("fconv", "--left-pad-source"),
        ("lightconv", "--encoder-glu False"),
        ("attention_gru", ""),
        ("sutskever_lstm", ""),
        ("sutskever_lstm", "--no-source-reversal"),
    ],
)
def test_the_flags_give_a_model_with_the_same_outputs(tmp_path, arch, unusual):
    data = DataFolder.open(toy.write_folder(tmp_path / "data", toy.word_for_word(8)))
    toy.train(data.path, f"{toy.MLE} {unusual} --max-update 1", tmp_path, arch)
    checkpoint = Checkpoint.open(tmp_path / "checkpoint_last.pt", data)

    words = ["DATA", *as_words(open_start(checkpoint.path, open_dataset(data.path), {}).flags)]
    parsed = options.parse_args_and_arch(options.get_training_parser(), words)
    rebuilt = checkpoint.task().build_model(convert_namespace_to_omegaconf(parsed).model)
    rebuilt.load_state_dict(checkpoint.state["model"].copy())

    source, target = data.source_ids("train")[0][None], data.target_ids("train")[0][None]
    inputs = source, torch.tensor([source.size(1)]), target
    torch.testing.assert_close(rebuilt.eval()(*inputs)[0], checkpoint.model()(*inputs)[0])
    assert parsed.left_pad_source == ("--left-pad-source" not in unusual)


def test_it_goes_back_to_the_first_peak_for_half_as_long_again(tmp_path):
    data = toy.write_folder(tmp_path / "data", toy.word_for_word(8))
    toy.train(data, f"{toy.MLE} --lr 0.007 --max-update 6 --disable-validation", tmp_path)
    (run,) = plan_training(
        open_dataset(data), tmp_path / "model", {}, tmp_path / "checkpoint_last.pt"
    )
    assert (run.flags["--lr"], run.flags["--max-update"]) == ("0.007", "3")


def test_fairseqs_own_flag_gives_the_checkpoints_model_and_not_the_default_one(tmp_path):
    data = toy.write_folder(tmp_path / "data", toy.word_for_word(8))
    toy.train(data, f"{toy.MLE} --max-update 1 --disable-validation", tmp_path)
    file, dataset, out = tmp_path / "checkpoint_last.pt", open_dataset(data), tmp_path / "model"
    flags = plan_training(dataset, out, {"--finetune-from-model": str(file)})[0].flags
    assert flags == plan_training(dataset, out, {}, file)[0].flags
    assert flags["--encoder-ffn-embed-dim"] == "32"


@pytest.mark.parametrize("subwords", ["bpe", "sentencepiece"])
def test_a_model_goes_on_with_next_months_pairs_and_their_new_letters(tmp_path, subwords):
    (first := tmp_path / "first").mkdir()
    old = prepare_pairs(first, PAIRS[:30], "--subwords", subwords)
    task = f"{toy.MLE} --task s2sdm_translation --max-update 1 --disable-validation"
    before = toy.train(old.path, task, first)["model"]
    file, pairs = first / "checkpoint_last.pt", [*PAIRS[28:40], ("Eŋŋanda ᏣᎳᎩ", "The ʔdog.")]

    new = prepare_pairs(tmp_path, pairs, "--like", file)
    assert through_ids(new) == pairs
    assert new.source_ids("train")[0].equal(old.source_ids("train")[28])
    known = len(old.target_dictionary)
    assert new.target_dictionary.symbols[:known] == old.target_dictionary.symbols
    assert {len(each.removesuffix("@@")) for each in new.target_dictionary.symbols[known:]} == {1}

    assert open_start(file, open_dataset(new.path), {}).flags["--finetune-from-model"] == str(file)
    unmoved = f"{task} --lr 0 --stop-min-lr -1 --finetune-from-model {file}"
    after = toy.train(new.path, unmoved, tmp_path)["model"]
    for name in ("encoder.embed_tokens.weight", "decoder.output_projection.weight"):
        assert after[name][:known].equal(before[name])
        assert len(after[name].unique(dim=0)) == len(new.target_dictionary)

    with pytest.raises(SystemExit, match=r"give --valid, .* has trained on"):
        prepare(tmp_path / "text", tmp_path / "split anew", "--like", file)

    # A model folder of 0.1.0 has its dictionaries, and no record of them.
    export_model(file, old, folder := tmp_path / "older")
    state = read_checkpoint(folder / "model.pt") | {"task_state": {}}
    for unrecorded in (folder / "model.pt", folder / "stock.pt"):
        write_checkpoint(state, unrecorded)
    assert open_start(folder, open_dataset(new.path), {}).updates == 1
    with pytest.raises(UserError, match="no record of its dictionaries"):
        inheritance_of(folder / "stock.pt")

    # Only fine-tuning grows a model, and nothing shrinks one.
    with pytest.raises(UserError, match="another source dictionary"):
        Checkpoint.open(file, new)
    with pytest.raises(UserError, match="another source dictionary"):
        open_start(tmp_path / "checkpoint_last.pt", open_dataset(old.path), {})


def test_a_parents_name_without_its_owner_is_explained():
    with pytest.raises(UserError, match="A Hugging Face name needs its owner"):
        inheritance_of(Path("t5-small"))
