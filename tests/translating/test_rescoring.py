import math
import re

import pytest
import sacrebleu

from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.files import write_lines
from fairseq_s2sdm.text.folder import DataFolder
from tests.commands import run
from tests.translating import stock_models
from tests.translating.stock_models import REFERENCES, SOURCES

pytestmark = pytest.mark.slow

NONSENSE = "sees sees the the the"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return stock_models.on_prepared_data(tmp_path_factory.getbasetemp())


@pytest.fixture
def rescore(trained, tmp_path, capsys):
    """Takes the list's lines. Gives the best lines, the messages and the reranked list's fields."""

    def call(lines, *flags, checkpoints=("checkpoint_last.pt",), sources=SOURCES):
        for name, text in (("source", sources), ("references", REFERENCES), ("list", lines)):
            write_lines(tmp_path / name, text)
        files = ["--source", tmp_path / "source", "--nbest", tmp_path / "list"]
        models = [trained / "run" / name for name in checkpoints]
        main(["rescore", *map(str, [*models, *files, "--out", tmp_path / "out", *flags])])
        printed, reranked = capsys.readouterr(), (tmp_path / "out").read_text("utf-8").splitlines()
        return printed.out.splitlines(), printed.err, [line.split(" ||| ") for line in reranked]

    return call


def model_scores(reranked):
    return [float(fields[2].split("s2sdm= ")[1]) for fields in reranked]


def misranked(lead):
    return [
        f"{number} ||| {text} ||| f= 0 ||| {score}"
        for number, reference in enumerate(REFERENCES)
        for text, score in ((NONSENSE, lead), (reference, 0))
    ]


@pytest.mark.parametrize("names", [["checkpoint_last.pt"], ["checkpoint2.pt", "checkpoint8.pt"]])
def test_scores_agree_with_score_reference(trained, rescore, names):
    paths = ":".join(f"run/{name}" for name in names)
    flags = ["--path", paths, "--score-reference", "--cpu"]
    output = run("fairseq-generate", "data", *flags, cwd=trained).stdout
    theirs = [float(score) for score in re.findall(r"^H-\d+\t(\S+)", output, re.MULTILINE)]
    best, _, reranked = rescore(output.splitlines(), checkpoints=names)
    assert model_scores(reranked) == pytest.approx(theirs, abs=1e-4)
    assert best == REFERENCES


def test_subwords_tokens_and_raw_text_score_alike(trained, rescore):
    pipeline = DataFolder.open(trained / "data").target_pipeline
    raw = 'The cat\'s "Zeppelin" sees a house, a tree.'
    escaped = pipeline.words(raw).replace("'", "&apos;").replace('"', "&quot;")
    forms = [raw, pipeline.words(raw), escaped, pipeline.encode(raw)]
    assert len(set(forms)) == 4
    lines = [f"{number} ||| {form} ||| f ||| 0" for number, form in enumerate(forms)]
    best, _, reranked = rescore(lines, sources=SOURCES[:1] * 4)
    assert len(set(model_scores(reranked))) == 1
    assert best[:3] == [raw] * 3


def test_moses_scores_are_totals_in_nats_averaged_with_the_old(trained, rescore):
    subwords = DataFolder.open(trained / "data").target_pipeline.encode(REFERENCES[0])
    (per_token,) = model_scores(rescore([f"H-0\t-1\t{subwords}"])[2])
    reranked = rescore([f"0 ||| {subwords} ||| f ||| -7"])[2]
    total = per_token * math.log(2) * (len(subwords.split()) + 1)
    assert float(reranked[0][3]) == pytest.approx((total - 7) / 2, abs=1e-4)


def test_bleu_before_after_and_for_the_oracle(rescore, tmp_path):
    flags = ["--references", tmp_path / "references", "--lenpen", "1"]
    best, messages, reranked = rescore(misranked(0.01), *flags)
    before, after = (sacrebleu.corpus_bleu(h, [REFERENCES]).score for h in ([NONSENSE] * 20, best))
    assert after > 90
    assert f"BLEU before {before:.2f}, after {after:.2f}, oracle 100.00" in messages
    assert [fields[1] for fields in reranked[::2]] == best
    assert rescore(misranked(0.01), "--weight", "0")[0] == [NONSENSE] * 20


def test_tuning_finds_the_weight_that_overrules_bad_old_scores(rescore, tmp_path):
    validation = [tmp_path / name for name in ("source", "list", "references")]
    assert rescore(misranked(30), "--lenpen", "1")[0] == [NONSENSE] * 20
    best, messages, _ = rescore(misranked(30), "--lenpen", "1", "--tune", *validation)
    weight, bleu = re.search(r"--weight (\S+) is best .* BLEU (\S+)", messages).groups()
    assert 0.5 < float(weight) <= 1
    assert float(bleu) == round(sacrebleu.corpus_bleu(best, [REFERENCES]).score, 2) > 90


def test_a_sentence_without_hypotheses_keeps_its_line(rescore):
    best, messages, _ = rescore([f"1 ||| {REFERENCES[1]} ||| f ||| 0"], sources=SOURCES[:3])
    assert best == ["", REFERENCES[1], ""]
    assert "no hypothesis for 2 of 3" in messages


def test_a_failure_leaves_the_old_output(rescore, tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(SystemExit, match=r"source, line 2, has 50 subwords\. The model takes 39"):
        rescore(misranked(0)[:4], sources=[SOURCES[0], " ".join(["der"] * 50)])
    assert (tmp_path / "out").read_text() == "old"
    assert not list(tmp_path.glob(".out*"))
