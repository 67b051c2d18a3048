"""`s2sdm score --target-lang`. The sacrebleu command is the oracle."""

import json
import logging
import random
import unicodedata

import pytest

from fairseq_s2sdm.cli.main import main
from tests.commands import run

WORDS = ["the", "The", "café", "don't", "3.5", "dog,", "runs", "(fast)", "a", "well-fed", "&amp;"]
HAN = list("我们的猫在家里睡觉。")
THEIR_METRICS = {
    "bleu": ["-m", "bleu"],
    "chrf": ["-m", "chrf"],
    "chrf++": ["-m", "chrf", "--chrf-word-order", 2],
}


@pytest.fixture
def score(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    logger = logging.getLogger("fairseq_s2sdm")
    for name in ("handlers", "propagate"):  # the command sets them
        monkeypatch.setattr(logger, name, getattr(logger, name))

    def printed(words):
        main(["score", *words.split()])
        return capsys.readouterr().out

    return printed


def write(folder, **files):
    for name, lines in files.items():
        (folder / name).write_bytes("".join(f"{line}\n" for line in lines).encode())


def write_noisy_copies(folder, words=WORDS, space=" ", **noise):
    rng = random.Random(1)
    truth = [rng.choices(words, k=rng.randint(4, 12)) for _ in range(40)]
    for name, rate in noise.items():
        copies = [[rng.choice(words) if rng.random() < rate else w for w in row] for row in truth]
        lines = [space.join(row) for row in copies]
        if name.startswith("hyp"):
            lines[0] = lines[7] = lines[-1] = ""
        write(folder, **{name: lines})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ours", "theirs", "references"),
    [
        ("-t en", "-l de-en", ["ref"]),
        ("-t zh-CN", "-l en-zh", ["ref", "ref2"]),
        ("-t en --lowercase --no-tokenize", "-lc --chrf-lowercase -tok none", ["ref", "ref2"]),
    ],
)
def test_scores_and_signatures_are_the_sacrebleu_commands(
    tmp_path, score, ours, theirs, references
):
    text = (HAN, "") if "zh" in ours else ()
    write_noisy_copies(tmp_path, *text, hyp=0.3, ref=0, ref2=0.2)
    flags = " ".join(f"--references {name}" for name in references)
    found, table = json.loads(score(f"hyp {flags} {ours} --json")), score(f"hyp {flags} {ours}")
    for key, metric in THEIR_METRICS.items():
        printed = run("sacrebleu", *references, "-i", "hyp", "-w", 8, *theirs.split(), *metric)
        expected = json.loads(printed.stdout)
        assert 10 < found[key] == pytest.approx(expected["score"], abs=1e-6)
        assert found["signatures"][key] == expected["signature"]
        assert f"{expected['score']:.2f}  {expected['signature']}" in table


@pytest.mark.slow
def test_two_systems_are_tested_as_the_sacrebleu_command_tests_them(tmp_path, score):
    write_noisy_copies(tmp_path, hyp=0.3, hyp_better=0.2, ref=0)
    found = json.loads(score("hyp hyp_better --references ref -t en --json"))
    printed = run("sacrebleu", "ref", "-i", "hyp", "hyp_better", "--paired-bs", "-f", "json")
    baseline, system = (each["BLEU"] for each in json.loads(printed.stdout))
    assert (found["baseline"]["bleu"], found["bleu"]) == pytest.approx(
        (baseline["score"], system["score"])
    )
    test = found["differences"]["bleu"]
    assert test["points"] == pytest.approx(system["score"] - baseline["score"])
    # sacreBLEU counts the resamples in one tail, and we count those in both.
    assert test["p"] == pytest.approx(2 * system["p_value"], rel=0.25)
    assert test["interval"][0] < 0 < test["points"] < test["interval"][1]


def test_a_worse_system_is_behind_and_a_copy_is_a_tie(tmp_path, score):
    write(tmp_path, ref=["a b c d"] * 8, good=["a b c d"] * 8, bad=["a b"] * 8)
    exact = score("good bad --references ref -t en").split("\n\n")[0].splitlines()[-1].split()
    assert exact[2:9] == ["100.00", "0.00", "-100.00", "-100.00", "to", "-100.00", "0.001"]
    tied = json.loads(score("bad bad --references ref -t en --json"))["differences"]
    assert [test["p"] for test in tied.values()] == [1.0] * 4


def test_an_empty_reference_does_not_lift_the_brevity_penalty(tmp_path, score):
    write(tmp_path, hyp=["a b c d", "a b c d"], ref=["a b c d e f g h i j k l"] * 2)
    write(tmp_path, ref2=["", "a b c d e f g h i j k l"])
    found = json.loads(score("hyp --references ref --references ref2 -t en --json"))
    assert found["bleu"] == pytest.approx(100 * 2.718282 ** (1 - 24 / 8))


def test_khmer_scores_alike_with_and_without_its_word_marks(tmp_path, score):
    write(tmp_path, hyp=["ឆ្មាដេកនៅផ្ទះ"], ref=["ឆ្មា\u200bដេក\u200bនៅ\u200bផ្ទះ"])
    found = json.loads(score("hyp --references ref -t km --json"))
    assert [found[key] for key in THEIR_METRICS] == pytest.approx([100] * 3)


CLEAN = "Le café est chaud.\n\nIl dort ici ce soir.\n"
SAVED = {
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "blank_lines_at_the_end": f"{CLEAN}\n \n",
    "no_last_line_feed": CLEAN.rstrip(),
    "odd_spaces": CLEAN.replace("Le ", "Le\xa0").replace("Il ", "Il\u2028"),
    "generate": "S-2\tx\nD-2\t-1\tIl dort ici ce soir.\nD-2\t-2\tNon\nD-1\t-3\t\n"
    "D-0\t-1\tLe café est chaud.\n",
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_scores_as_a_clean_one(tmp_path, score, name):
    write(tmp_path, ref=["Le café est froid.", "Oui", "Il dort ici ce soir."])
    (tmp_path / "clean").write_bytes(CLEAN.encode())
    (tmp_path / name).write_bytes(SAVED[name].encode())
    assert score(f"{name} --references ref -t fr") == score("clean --references ref -t fr")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("one --references two -t en", "one has 1 lines, and two has 2"),
        ("two --references one -t en", "one has 1 lines, and two has 2"),
        ("two --references two --references one -t en", "one has 1 lines"),
        ("two one --references two -t en", "one has 1 lines"),
        ("two --references blank -t en", "blank holds no references"),
        ("two --references pairs -t en", "pairs has tabs between columns"),
        ("two --references test.csv -t en", "scored as plain text"),
        ("two --references han -t jp", "script without spaces"),
        ("two two two --references two -t en", "or two to test"),
        ("two two --references two", "need --target-lang"),
        ("two --references two -t en --captions", "not for translations"),
    ],
)
def test_what_does_not_pair_up_is_refused(tmp_path, score, words, message):
    write(tmp_path, one=["a"], two=["a", "b"], blank=["", ""], pairs=["x\ta", "y\tb"])
    write(tmp_path, han=["我们的猫", "在家里 OK"], **{"test.csv": ["x,a", "y,b"]})
    with pytest.raises(SystemExit, match=message):
        score(words)
