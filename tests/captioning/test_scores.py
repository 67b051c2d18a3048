"""pycocoevalcap is the oracle."""

import json
import random
import shutil

import pytest
import torch
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from fairseq_s2sdm.captioning.scores import caption_scores, cider_of_each
from fairseq_s2sdm.metrics.cider import WordIds
from tests import toy
from tests.captioning.scenes import s2sdm

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="Java is not installed")


def sentences(rng, count):
    return [" ".join(rng.choices("abcd", k=rng.randint(1, 12))) for _ in range(count)]


@pytest.mark.parametrize("seed", range(5))
def test_scores_agree_with_the_oracle(seed, monkeypatch):
    monkeypatch.setattr("fairseq_s2sdm.metrics.cider.COMPARISONS_AT_ONCE", 7000)  # several blocks
    rng = random.Random(seed)
    ours, references = ["", *sentences(rng, 39)], [sentences(rng, 1 + n % 5) for n in range(40)]
    both = dict(enumerate(references)), {n: [text] for n, text in enumerate(ours)}
    cider, each = Cider().compute_score(*both)
    expected = [*Bleu().compute_score(*both, verbose=0)[0], cider, Rouge().compute_score(*both)[0]]
    scores = list(caption_scores(ours, references).values())
    assert scores == pytest.approx([100 * score for score in expected], abs=1e-4)
    assert cider_of_each(ours, references) == pytest.approx(100 * each, abs=1e-3)


@pytest.mark.slow
def test_the_reward_counts_the_end_and_takes_frequencies_from_training_images(data):
    trainer, _ = toy.start_training(data, "--criterion self_critical", "att2in")
    dataset, dictionary = trainer.task.dataset("train"), trainer.task.dictionary
    references = trainer.task.folder.all_references("train")
    rng = random.Random(1)
    captions = [" ".join(rng.choice(own).split()[: rng.randint(1, 7)]) for own in references]
    ended = {n: [f"{text} END" for text in own] for n, own in enumerate(references)}
    _, expected = Cider().compute_score(ended, {n: [f"{c} END"] for n, c in enumerate(captions)})

    rows = [dictionary.encode_line(text).long() for text in captions[:9]]
    samples = torch.nn.utils.rnn.pad_sequence(rows, True, dictionary.pad()).unsqueeze(1)
    batch = dataset.collater([dataset[2 * image] for image in range(9)])
    rewards = trainer.criterion.reward(samples, batch["references"])
    assert rewards[samples.eq(dictionary.eos())].tolist() == pytest.approx(expected[:9], abs=1e-5)
    assert not rewards[samples.ne(dictionary.eos())].any()


def test_an_unknown_word_is_not_matched_by_the_unknown_token():
    ids = WordIds([["a rare word"]], dictionary := toy.dictionary_of(["a"]))
    assert ids.caption(0).tolist() == [4, 5, 6, dictionary.eos()]


HYPOTHESES = {
    "results.json": '[{"image_id": 9, "caption": "A blue car."}, '
    '{"image_id": "7", "caption": "A red dog runs fast"}]',
    "lines.txt": "A red dog runs fast\r\nA blue car.\r\n\r\n",
    "table.txt": "photos/car.jpg\tA blue car.\nphotos/dog.jpg\tA red dog runs fast\n",
    "swapped.txt": "A blue car. 👩‍🔬\tcar.jpg\nA red dog runs fast\tdog.jpg\n",
    "generate.txt": "T-1\ta <<unk>> bus\nD-1\t-1\ta blue car\n"
    "D-1\t-2\tno\nD-0\t-1\ta red dog runs fast\n",
}


@pytest.fixture
def references(tmp_path):
    images = [{"id": 7, "file_name": "dog.jpg"}, {"id": 9, "file_name": "car.jpg"}]
    captions = [(7, "A red dog runs fast."), (9, "A blue bus."), (9, "One car")]
    annotations = [{"image_id": n, "caption": text} for n, text in captions]
    (file := tmp_path / "references.json").write_text(
        json.dumps({"images": images, "annotations": annotations})
    )
    return file


@pytest.mark.parametrize("name", HYPOTHESES)
def test_each_form_of_hypotheses_scores_alike(tmp_path, references, capsys, name):
    (tmp_path / name).write_bytes(HYPOTHESES[name].encode())
    flags = ["--json", "--no-meteor", "--write-results", tmp_path / "out.json"]
    s2sdm("score", tmp_path / name, "--references", references, *flags)
    scores = json.loads(capsys.readouterr().out)
    assert list(scores) == ["bleu1", "bleu2", "bleu3", "bleu4", "cider", "rouge_l", "meteor"]
    assert (scores["bleu1"], scores["bleu2"]) == pytest.approx((100, 100 * (5 / 6) ** 0.5))
    written = json.loads((tmp_path / "out.json").read_text())
    assert {each["image_id"]: each["caption"] for each in written} == {
        7: "a red dog runs fast",
        9: "a blue car",
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("one line\n", "has 1 captions, and the references 2"),
        ("cow.jpg\tA cow\n", "has the image cow.jpg, and the references do not"),
        ("dog.jpg\tA dog\ndog.jpg\tA cat\n", "must have one caption for dog.jpg"),
        ("T-0\ta cow\nD-0\t-1\ta\nD-1\t-1\tb\n", "is it of another split"),
        ("D-1\t-1\ta car\n", "no line D-0"),
        ("9\tA car\n7\tA dog\n", "has tabs between columns"),
    ],
)
def test_hypotheses_that_do_not_pair_up_are_refused(tmp_path, references, content, message):
    (tmp_path / "ours.txt").write_text(content)
    with pytest.raises(SystemExit, match=message):
        s2sdm("score", tmp_path / "ours.txt", "--references", references)


def test_references_that_spell_one_image_in_two_ways_are_not_halved(tmp_path):
    (tmp_path / "theirs.tsv").write_text("DOG.JPG\tA dog\ndog.jpg\tA pup\ncar.jpg\tA car\n")
    (tmp_path / "ours.tsv").write_text("dog.jpg\tA dog\ncar.jpg\tA car\n")
    with pytest.raises(SystemExit, match=r"have both dog.jpg and DOG.JPG"):
        s2sdm("score", tmp_path / "ours.tsv", "--references", tmp_path / "theirs.tsv")


def test_plain_lines_are_captions_only_when_a_flag_says_so(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("PATH", "")  # without Java, METEOR does not take its ten seconds
    (tmp_path / "ours.txt").write_text("A red dog\nA blue car.\n")
    (tmp_path / "theirs.txt").write_text("a red dog\na blue bus\n")
    words = ["score", tmp_path / "ours.txt", "--references", tmp_path / "theirs.txt", "--json"]
    with pytest.raises(SystemExit, match="add --target-lang LANG, or --captions"):
        s2sdm(*words)
    for flag in ("--captions", "--no-meteor"):
        s2sdm(*words, flag)
        assert json.loads(capsys.readouterr().out)["bleu1"] == pytest.approx(100 * 5 / 6)


def test_meteor_says_that_it_needs_java(references, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("PATH", "")
    (tmp_path / "ours.txt").write_text("a dog\na car\n")
    s2sdm("score", tmp_path / "ours.txt", "--references", references)
    printed = capsys.readouterr()
    assert "METEOR is left out: it needs Java" in printed.err
    assert "CIDEr-D" in printed.out


@pytest.mark.slow
@needs_java
def test_meteor_pools_a_copy_and_an_empty_caption(references, tmp_path, capsys):
    (tmp_path / "ours.txt").write_text("a red dog runs fast\n\n")
    s2sdm("score", tmp_path / "ours.txt", "--references", references, "--json")
    assert 50 < json.loads(capsys.readouterr().out)["meteor"] < 90
