"""`s2sdm` takes a GPU unasked, and what it trains there must serve on a CPU."""

import json

import pytest
import sacrebleu

from fairseq_s2sdm import Translator
from fairseq_s2sdm.text.demo_corpus import generate
from tests import toy
from tests.captioning import scenes
from tests.commands import records_in, run
from tests.parents import write_parent
from tests.text.preparing import PAIRS, prepare_pairs, write_sides

pytestmark = pytest.mark.slow

CORPUS = generate()
SOURCES, REFERENCES = map(list, zip(*CORPUS["test"], strict=True))
PRECISIONS = ["", "--fp16", "--amp"]
ON_A_GPU = "CUDA enviroments"  # as fairseq's log spells it
BRIEF = "--max-update 100 --validate-interval-updates 50 --max-tokens 400"


def train(data, model, flags, *options):
    run("s2sdm", "train", data.path, "--out", model, *options, "--", *flags.split())
    log = model.with_suffix(".train.log").read_text("utf-8")
    assert ON_A_GPU in log
    for precision in ("fp16", "amp"):
        assert (f"'{precision}': True" in log) == (f"--{precision}" in flags)
    return log


def assert_translates_well_on_both(model):
    on_gpu, on_cpu = (Translator(model, device=d).translate(SOURCES) for d in ("cuda", "cpu"))
    assert on_gpu == on_cpu
    assert sacrebleu.corpus_bleu(on_gpu, [REFERENCES]).score > 50


@pytest.mark.parametrize("precision", PRECISIONS)
def test_the_recipe(tmp_path, precision):
    train(prepare_pairs(tmp_path, CORPUS["train"]), tmp_path / "model", f"{BRIEF} {precision}")
    assert_translates_well_on_both(tmp_path / "model")


def test_back_translation(tmp_path):
    alone = write_sides(tmp_path / "alone", CORPUS["train"][200:])
    data = prepare_pairs(tmp_path, CORPUS["train"][:200], "--monolingual", f"en={alone}.en")
    assert "'synthetic_sources_path': '/" in train(data, tmp_path / "model", BRIEF)
    assert_translates_well_on_both(tmp_path / "model")


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("family", "adapters"), [("t5", ""), ("nllb", "--lora-rank 4")])
def test_a_parent_learns(tmp_path, family, adapters, precision):
    parent = write_parent(family, tmp_path / "parent")
    data = prepare_pairs(tmp_path, PAIRS[:16], "--like", parent)
    flags = f"--max-update 30 --validate-interval-updates 10 --lr 0.01 {adapters} {precision}"
    log = train(data, tmp_path / "model", flags, "--from", parent)
    first, *_, last = (float(record["valid_loss"]) for record in records_in(log, "valid"))
    assert last < first


def test_captioning(tmp_path):
    data, out = scenes.prepared(tmp_path), tmp_path / "out"
    flags = f"{toy.CAPTIONER} --attention-size 8 --dropout 0.1 --batch-size 8 --lr 0.01"
    flags += " --max-epoch 8 --validate-interval 4"
    options = ["--out", out, "--methods", "dm", "--seeds", 1, "--jobs", 2]
    run("s2sdm", "compare", data, *options, "--", *flags.split())
    runs = json.loads((out / "results.json").read_text())["runs"]
    assert [each["test"]["bleu4"] > 80 for each in runs] == [True, True]
    assert all(ON_A_GPU in (out / each["folder"] / "train.log").read_text() for each in runs)
