"""The two-flag change, through fairseq's own commands.

There are so few distinct pairs that maximum likelihood learns them by heart, and fails on new ones.
"""

from pathlib import Path
from statistics import mean

import pytest
import sacrebleu
import torch

from fairseq_s2sdm import Translator
from tests import toy
from tests.commands import logged, run
from tests.text.preparing import write_sides
from tests.translating.stock_models import detokenised

pytestmark = pytest.mark.slow

UPDATES = 500  # a hundred epochs
PAIRS = list(dict.fromkeys(toy.word_for_word(1700)))
TRAINING, VALID, HELD_OUT = PAIRS[:20] * 8, PAIRS[20:70], PAIRS[-100:]
RECIPE = (
    "--arch transformer --encoder-layers 1 --decoder-layers 1 --dropout 0 --label-smoothing 0.1 "
    "--encoder-embed-dim 48 --encoder-ffn-embed-dim 64 --encoder-attention-heads 2 "
    "--decoder-embed-dim 48 --decoder-ffn-embed-dim 64 --decoder-attention-heads 2 "
    "--no-scale-embedding --encoder-learned-pos --decoder-learned-pos --left-pad-source "
    "--optimizer adam --lr 0.005 --lr-scheduler polynomial_decay --warmup-updates 30 "
    f"--total-num-update {UPDATES} --max-update {UPDATES} --batch-size 32 --num-workers 0 --cpu "
    "--log-format json --log-interval 50 --save-interval 40 --validate-interval 40"
)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drop-in")
    for split, pairs in (("train", TRAINING), ("valid", VALID), ("test", HELD_OUT)):
        write_sides(folder / split, pairs)
    splits = "-s de -t en --trainpref train --validpref valid --testpref test --destdir bin"
    run("fairseq-preprocess", *splits.split(), cwd=folder)
    ours = "--user-dir fairseq_s2sdm --criterion distribution_matching"
    return folder, run("fairseq-train", "bin", *f"{RECIPE} {ours}".split(), cwd=folder)


def bleu(hypotheses):
    assert len(hypotheses) == len(HELD_OUT)
    return sacrebleu.corpus_bleu(hypotheses, [[target for _, target in HELD_OUT]]).score


def test_every_update_is_matching_at_a_strength_that_rises_and_falls(trained):
    records = logged(trained[1], "train_inner")
    assert len(records) * 50 == UPDATES
    for first, record in zip(range(0, UPDATES, 50), records, strict=True):
        paces = {n: min(n / 30, (UPDATES - n) / (UPDATES - 30)) for n in range(first, first + 50)}
        strength = mean(min(n / 5 / 10 * pace, 0.8) for n, pace in paces.items())
        assert float(record["strength"]) == pytest.approx(strength, abs=1e-3)
        assert 0.1 < float(record["swapped"]) / strength < 0.4


def test_stock_generate_reaches_95_bleu_without_the_plugin_and_mle_does_not(trained):
    def score(save_dir):
        path = f"{save_dir}/checkpoint_best.pt"
        return bleu(detokenised(run("fairseq-generate", "bin", "--path", path, cwd=folder)))

    folder = trained[0]
    run("fairseq-train", "bin", *f"{RECIPE} {toy.MLE} --save-dir mle".split(), cwd=folder)
    assert torch.load(folder / "checkpoints/checkpoint_best.pt")["criterion"]["matching"]
    matching, mle = score("checkpoints"), score("mle")
    assert matching >= 95
    assert mle <= 85


def test_stock_interactive_decodes_an_average_of_checkpoints(trained):
    folder, sources = trained[0], "".join(f"{source}\n" for source, _ in HELD_OUT)
    # As fairseq's average_checkpoints.py does, which its wheel leaves out.
    state, other = (torch.load(folder / f"checkpoints/checkpoint{end}.pt") for end in ("_last", 80))
    state["model"] = {name: (w + other["model"][name]) / 2 for name, w in state["model"].items()}
    torch.save(state, folder / "average.pt")
    result = run("fairseq-interactive", "bin", "--path", "average.pt", stdin=sources, cwd=folder)
    assert bleu(detokenised(result)) >= 95


def test_the_hydra_example_matches_and_its_checkpoint_decodes(tmp_path):
    words = toy.words_of("de", "en")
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
