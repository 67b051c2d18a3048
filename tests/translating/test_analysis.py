import base64
import re
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
import sacrebleu
import torch

from fairseq_s2sdm import Translator
from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.files import write_lines
from fairseq_s2sdm.pages.charts import scatter
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.translating.analysis import (
    break_down,
    mean_ranks,
    principal_components,
    sentence_vectors,
)
from fairseq_s2sdm.translating.ensemble import Ensemble
from tests import toy
from tests.translating import stock_models
from tests.translating.stock_models import REFERENCES, SOURCES

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return stock_models.on_prepared_data(tmp_path_factory.getbasetemp()) / "run/checkpoint_last.pt"


def test_each_group_has_sacrebleus_score_of_its_sentences(checkpoint):
    translator = Translator(checkpoint)
    lengths = [len(translator.data.source_pipeline.words(line).split()) for line in SOURCES]
    rows = list(zip(lengths, translator.translate(SOURCES), REFERENCES, strict=True))
    groups = break_down(translator, "test").groups["Words in the source"]
    assert len(groups) > 1
    assert sum(group.sentences for group in groups) == len(SOURCES)
    for group in groups:
        ends = list(map(int, group.span.split("–")))
        _, ours, theirs = zip(*(row for row in rows if ends[0] <= row[0] <= ends[-1]), strict=True)
        assert group.bleu == pytest.approx(sacrebleu.corpus_bleu(ours, [theirs]).score)


def test_rarity_is_the_mean_rank_of_whole_words(tmp_path):
    pairs = [("a a a a b@@ b b@@ b c c d", "x")]
    data = DataFolder.open(toy.write_folder(tmp_path, pairs))
    assert mean_ranks([["a"], ["bb"], ["c"], ["d"], ["new"], ["a", "new"]], data) == [
        1,
        2,
        2,
        4,
        5,
        3,
    ]


def test_the_components_are_the_covariances_eigenvectors():
    vectors = torch.randn(9, 5, generator=torch.Generator().manual_seed(1))
    points, shares = principal_components(vectors)
    variances, axes = np.linalg.eigh(np.cov(vectors.T))
    expected = (vectors - vectors.mean(dim=0)).numpy() @ axes[:, [-1, -2]]
    assert points.abs().numpy() == pytest.approx(abs(expected), abs=1e-5)
    assert shares == pytest.approx(variances[[-1, -2]] / variances.sum())


@pytest.mark.parametrize("arch", toy.ARCHITECTURES)
def test_every_encoder_gives_a_vector_of_one_width(tmp_path, arch):
    data = toy.write_folder(tmp_path / "data", toy.word_for_word(8))
    toy.train(data, f"{toy.MLE} --max-update 1 --disable-validation", tmp_path, arch)
    vectors = sentence_vectors(Ensemble(tmp_path / "checkpoint_last.pt"), ["de1", "de2 de1", "de1"])
    assert vectors.shape == (3, {"sutskever_lstm": 2 * 2 * 16, "attention_gru": 32}.get(arch, 16))
    assert vectors[0].equal(vectors[2])
    assert not vectors[0].equal(vectors[1])


def test_sentences_stay_text_in_the_page_and_its_plot(checkpoint, tmp_path):
    sentences = [SOURCES[0], "<script>a</script>", r"$\frac$ 中文"]
    write_lines(tmp_path / "lines", [*sentences, ""])
    files = ["--sentences", tmp_path / "lines", "--out", tmp_path / "page.html"]
    main(["analyse", *map(str, [checkpoint, *files])])
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;a" in page
    *by_group, plot = re.findall(r'base64,([^"]+)', page)
    assert len(by_group) == 2
    labels = list(ElementTree.fromstring(base64.b64decode(plot)).itertext())
    assert {f"2. {sentences[1]}", f"3. {sentences[2]}"} <= set(labels)


def test_the_labels_of_close_points_do_not_overlap():
    points, labels = [(0, -10), (9, 0), (9, 0.1), (9, 0), (0, 10)], list("abcde")
    svg = ElementTree.fromstring(base64.b64decode(scatter(points, labels, "x", "y").split(",")[1]))
    heights = sorted(float(text.get("y")) for text in svg.iter() if text.text in labels)
    assert len(heights) == len(labels)
    assert min(upper - lower for lower, upper in pairwise(heights)) > 9  # the font's size
