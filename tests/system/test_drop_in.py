"""The two-flag change, through fairseq's own commands.

There are so few distinct pairs that MLE learns them by heart, and scores about 65 BLEU on new ones.
"""

from pathlib import Path
from statistics import mean

import pytest
import sacrebleu
import torch

from fairseq_s2sdm import Translator
from tests import toy
from tests.commands import logged, run
from tests.inference.stock_models import detokenised
from tests.text.preparing import write_sides

pytestmark = pytest.mark.slow

UPDATES, WARMUP = 500, 100
PAIRS = list(dict.fromkeys(toy.word_for_word(1700)))
TRAINING, VALID, HELD_OUT = PAIRS[:20] * 78, PAIRS[20:70], PAIRS[-100:]
RECIPE = (
    "--arch transformer --encoder-layers 1 --decoder-layers 1 --dropout 0 --label-smoothing 0.1 "
    "--encoder-embed-dim 48 --encoder-ffn-embed-dim 64 --encoder-attention-heads 2 "
    "--decoder-embed-dim 48 --decoder-ffn-embed-dim 64 --decoder-attention-heads 2 "
    "--no-scale-embedding --encoder-learned-pos --decoder-learned-pos --left-pad-source "
    "--optimizer adam --lr 0.005 --lr-scheduler polynomial_decay --warmup-updates 30 "
    f"--total-num-update {UPDATES} --max-update {UPDATES} --batch-size 32 --num-workers 0 --cpu "
    "--log-format json --log-interval 50 --save-interval 4 --validate-interval 4"
)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drop-in")
    for split, pairs in (("train", TRAINING), ("valid", VALID), ("test", HELD_OUT)):
        write_sides(folder / split, pairs)
    splits = "-s de -t en --trainpref train --validpref valid --testpref test --destdir bin"
    run("fairseq-preprocess", *splits.split(), cwd=folder)
    ours = "--user-dir fairseq_s2sdm --criterion distribution_matching"
    flags = f"{RECIPE} {ours} --dm-augmenter-warmup {WARMUP}"
    return folder, run("fairseq-train", "bin", *flags.split(), cwd=folder)


def bleu(hypotheses):
    assert len(hypotheses) == len(HELD_OUT)
    return sacrebleu.corpus_bleu(hypotheses, [[target for _, target in HELD_OUT]]).score


def test_most_updates_are_matching_at_the_default_rates(trained):
    matching = [record for record in logged(trained[1], "train_inner") if "ess" in record]
    assert len(matching) * 50 == UPDATES - WARMUP
    for side in ("source", "target"):  # each has some 2,000 edits, and so strays by 2%
        rate = mean(float(record[f"{side}_edit_rate"]) for record in matching)
        assert rate == pytest.approx(0.02, rel=0.1)
    for record in matching:
        assert 0.1 < float(record["swapped"]) < 0.4
        assert 1 < float(record["ess"]) < 2


def test_stock_generate_reaches_95_bleu_without_the_plugin(trained):
    path = ["--path", "checkpoints/checkpoint_best.pt"]
    assert torch.load(trained[0] / path[1])["criterion"]["matching"]
    assert bleu(detokenised(run("fairseq-generate", "bin", *path, cwd=trained[0]))) >= 95


def test_stock_interactive_decodes_an_average_of_checkpoints(trained):
    folder, sources = trained[0], "".join(f"{source}\n" for source, _ in HELD_OUT)
    # As fairseq's average_checkpoints.py does, which its wheel leaves out.
    state, other = (torch.load(folder / f"checkpoints/checkpoint{end}.pt") for end in ("_last", 8))
    state["model"] = {name: (w + other["model"][name]) / 2 for name, w in state["model"].items()}
    torch.save(state, folder / "average.pt")
    result = run("fairseq-interactive", "bin", "--path", "average.pt", stdin=sources, cwd=folder)
    assert bleu(detokenised(result)) >= 95


def test_the_hydra_example_matches_and_its_checkpoint_decodes(tmp_path):
    words = [f"{language}{number}" for language in ("de", "en") for number in range(13)]
    data = toy.write_folder(tmp_path / "data", toy.word_for_word(16), words=words)
    example = Path(__file__).parents[2] / "examples/existing_setup"
    flags = f"task.data={data} optimization.max_update=2 +criterion.dm_augmenter_warmup=1"
    flags += " +criterion.dm_preset=paper +criterion.dm_source_augmenter=parallel"
    config = ["--config-dir", example, "--config-name", "matching", f"hydra.run.dir={tmp_path}"]
    run("fairseq-hydra-train", *config, *flags.split())
    checkpoint = tmp_path / "checkpoints/checkpoint_last.pt"
    state = torch.load(checkpoint)["criterion"]
    assert state["matching"]
    assert [state[side]["settings"]["kind"] for side in ("source", "target")] == ["parallel", "rnn"]
    assert len(Translator(checkpoint, beam=1).translate(["de1 de2"])) == 1
