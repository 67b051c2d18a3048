"""Paraphraser, the word diff and `s2sdm paraphrase`, on checkpoints trained here."""

import csv
import json
import math
import random
import sys

import pytest
import sentencepiece

from fairseq_s2sdm import Paraphraser, UserError
from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.text.demo_corpus import generate, write_corpus
from fairseq_s2sdm.translating.paraphrase_formats import Span, word_diff
from tests import toy
from tests.commands import run

PAIRS = generate()["valid"][:30]
GERMAN, ENGLISH = (list(side) for side in zip(*PAIRS, strict=True))
RATES = "--dm-source-edit-rate 0.2 --dm-target-edit-rate 0.2"
BRIEFLY = "--max-update 2 --dm-augmenter-warmup 1 --disable-validation"


def train(data, flags, folder):
    toy.train(data, toy.live(flags), folder)
    return folder / "checkpoint_last.pt"


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    """On prepared data, with an rnn source augmenter and a parallel target one."""
    folder = tmp_path_factory.mktemp("prepared")
    write_corpus(folder)
    files = [f"--{split}={folder / split}" for split in ("train", "valid")]
    main(["prepare", "-s", "de", "-t", "en", *files, f"--out={folder / 'data'}"])
    flags = f"{toy.augmenters('rnn', 'parallel')} {RATES} {BRIEFLY} --dataset-impl mmap"
    return train(folder / "data", flags, folder)


@pytest.fixture(scope="module")
def uniform(tmp_path_factory):
    """On a plain folder of 12 whole source words, with no target augmenter."""
    folder = toy.write_folder(tmp_path_factory.mktemp("plain"), toy.word_for_word(60))
    return train(folder, f"{toy.augmenters('uniform', 'none')} {RATES} {BRIEFLY}", folder)


@pytest.fixture
def paraphrase(tmp_path, capsys):
    """Runs the command on a file with the given text, and returns its lines."""

    def command(checkpoint, text, *flags):
        (tmp_path / "input").write_bytes(text.encode())
        capsys.readouterr()
        main(["paraphrase", *map(str, [checkpoint, "--input", tmp_path / "input", *flags])])
        return capsys.readouterr().out.split("\n")[:-1]

    return command


@pytest.mark.parametrize("length", [5, 600])
def test_log_probabilities_are_the_closed_form_even_for_a_line_cut_into_parts(uniform, length):
    words = [f"de{index % 12}" for index in range(length)]
    samples = Paraphraser(uniform, "source").paraphrase(["de1", " ".join(words)], 20)[1]
    assert len({sample.text for sample in samples}) > 5
    for sample in samples:
        edits = sum(old != new for old, new in zip(words, sample.text.split(), strict=True))
        expected = edits * math.log(0.2 / 11) + (length - edits) * math.log(0.8)
        assert sample.log_prob == pytest.approx(expected, rel=1e-4)


def test_words_that_spell_special_symbols_do_not_cut_the_line(uniform):
    for sample in Paraphraser(uniform, "source").paraphrase(["<pad> de1 </s> <unk> x"], 20)[0]:
        first, _, *rest = sample.text.split()
        assert [first, *rest] == ["<unk>", "<unk>", "<unk>", "x"]


@pytest.mark.parametrize(("side", "lines"), [("source", GERMAN), ("target", ENGLISH)])
def test_paraphrases_are_raw_text_that_keeps_unknown_characters(learnt, side, lines):
    lines = [f"☃ {line[:-1]} ♞." for line in lines]
    found = Paraphraser(learnt, side).paraphrase([*lines, ""], 10)
    assert [sample.text for sample in found.pop()] == [""] * 10
    same = [s.text == line for line, samples in zip(lines, found, strict=True) for s in samples]
    assert 0 < sum(same) < len(same) == 300
    for sample in (sample for samples in found for sample in samples):
        assert [mark for mark in sample.text if mark in "☃♞@<"] == ["☃", "♞"]
        assert -math.inf < sample.log_prob < 0


def test_the_seed_fixes_the_samples_and_each_call_draws_new_ones(learnt):
    first, again, other = (Paraphraser(learnt, "target", seed=seed) for seed in (1, 1, 2))
    samples = first.paraphrase(ENGLISH, 2)
    assert again.paraphrase(ENGLISH, 2) == samples
    assert other.paraphrase(ENGLISH, 2) != samples
    assert first.paraphrase(ENGLISH, 2) != samples
    with pytest.raises(UserError, match="list of lines"):
        first.paraphrase(ENGLISH[0], 2)


@pytest.mark.parametrize(
    ("original", "changed", "edits"),
    [
        ("The man sees it.", "The old man spots it.", [("", "old"), ("sees", "spots")]),
        ("I don’t see a big red car", "I won’t see a car", [("don’t", "won’t"), ("big red", "")]),
        ("Ẹ̀kọ́ dára.", "Ẹ̀kọ̀ dára!", [("Ẹ̀kọ́", "Ẹ̀kọ̀"), (".", "!")]),
        ("我喜欢猫", "我喜欢狗", [("猫", "狗")]),
        ("same", "same", []),
    ],
)
def test_word_diff_marks_whole_words(original, changed, edits):
    assert [(s.replaced, s.text) for s in word_diff(original, changed) if s.changed] == edits


def test_spans_spell_the_paraphrase_and_undo_to_the_original():
    rng = random.Random(1)
    for _ in range(300):
        old, new = ("".join(rng.choices("ab ,猫", k=rng.randrange(9))) for _ in range(2))
        spans = word_diff(old, new)
        assert "".join(span.text for span in spans) == new
        undone = "".join(span.replaced if span.changed else span.text for span in spans)
        assert undone.replace(" ", "") == old.replace(" ", "")
    assert word_diff("a", "") == [Span("", True, "a")]


@pytest.mark.slow
def test_the_real_command_writes_what_the_library_draws_as_tsv(learnt):
    text = "\ufeff" + "\r\n".join(ENGLISH)
    result = run("s2sdm", "paraphrase", learnt, "--side", "target", "-n", 2, stdin=text)
    drawn = Paraphraser(learnt, "target").paraphrase(ENGLISH, 2)
    assert [row.split("\t") for row in result.stdout.splitlines()] == [
        [str(index + 1), ENGLISH[index], sample.text, f"{sample.log_prob:.4f}"]
        for index, samples in enumerate(drawn)
        for sample in samples
    ]


def test_text_stays_text_in_every_format(uniform, paraphrase):
    lines = ["=1+1", '"open quote', "", "a\x9b31mb"]
    text, flags = "\n".join(lines), ("--side", "target")
    records = [json.loads(line) for line in paraphrase(uniform, text, *flags, "--format", "jsonl")]
    assert [(r["line"], r["paraphrase"]) for r in records] == list(enumerate(lines, 1))
    rows = csv.reader(paraphrase(uniform, text, *flags), dialect="excel-tab")
    assert [row[2] for row in rows] == ["'=1+1", "'\"open quote", "", lines[3]]
    assert paraphrase(uniform, text, *flags, "--format", "diff")[-1].endswith("a\ufffd31mb")


def test_a_terminal_gets_edits_in_colour_unless_it_declines(uniform, paraphrase, monkeypatch):
    arguments = uniform, "de1", "--side", "source", "-n", 30
    words = [row.split("\t")[2] for row in paraphrase(*arguments)]
    assert len(set(words)) > 1
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    styles = {"": "\x1b[9;31mde1\x1b[0m\x1b[1;32m{}\x1b[0m", "1": "[-de1-]{{+{}+}}"}
    for no_color, edit in styles.items():
        monkeypatch.setenv("NO_COLOR", no_color)
        shown = [line.split()[-1] for line in paraphrase(*arguments)]
        assert shown == ["de1", *(word if word == "de1" else edit.format(word) for word in words)]


@pytest.mark.parametrize("flags", [[], ["--side", "target"]])
def test_an_augmented_corpus_stays_aligned(learnt, flags, tmp_path):
    (tmp_path / "in.de").write_text("\n".join(["", *GERMAN]), encoding="utf-8")
    (tmp_path / "in.en").write_text("\n".join(["No source.", *ENGLISH]), encoding="utf-8")
    paths = [f"--corpus={tmp_path / 'in'}", f"--out={tmp_path / 'out'}"]
    main(["paraphrase", str(learnt), "-n", "2", *paths, *flags])
    for language, given, edited in (("de", GERMAN, not flags), ("en", ENGLISH, True)):
        lines = (tmp_path / "out" / f"train.{language}").read_text(encoding="utf-8").splitlines()
        assert len(lines) == 3 * len(given)
        assert lines[::3] == given
        assert (lines[1::3] != given) == edited
    with pytest.raises(SystemExit, match="already exists"):
        main(["paraphrase", str(learnt), *paths])


@pytest.mark.slow
def test_swaps_in_a_corpus_make_new_pairs_that_still_translate_each_other(tmp_path):
    def translated(source):
        return source.replace("de", "en") + " en12"

    rng = random.Random(1)
    sources = [" ".join(f"de{n}" for n in rng.sample(range(12), 5)) for _ in range(1100)]
    data = toy.write_folder(tmp_path / "data", [(line, translated(line)) for line in sources])
    checkpoint = train(data, f"{toy.augmenters('none', 'none')} {BRIEFLY}", tmp_path)
    sources[:2] = "de1 de2 kiel de3 de4", " ".join(["de1", "de2"] * 150)  # unknown, and too long
    for language, lines in (("de", sources), ("en", map(translated, sources))):
        (tmp_path / f"in.{language}").write_text("\n".join(lines))

    flags = f"--corpus {tmp_path / 'in'} --out {tmp_path / 'out'} -n 2 --swap-rate 0.5"
    main(["paraphrase", str(checkpoint), *flags.split()])
    german, english = (
        (tmp_path / "out" / f"train.{language}").read_text().splitlines()
        for language in ("de", "en")
    )
    assert list(map(translated, german)) == english
    assert german[::3] == sources
    assert [line.split()[2] for line in german[:3]] == ["kiel"] * 3
    assert german[3:6] == [sources[1]] * 3
    assert len(set(german) - set(sources)) > len(sources)


@pytest.mark.slow
def test_a_plain_sentencepiece_folder_needs_its_model_named(paraphrase, tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(GERMAN + ENGLISH), model_prefix=tmp_path / "sp", vocab_size=80
    )
    model = sentencepiece.SentencePieceProcessor(model_file=str(tmp_path / "sp.model"))
    pieces = [[" ".join(model.encode(line, out_type=str)) for line in pair] for pair in PAIRS]
    data = toy.write_folder(tmp_path / "data", pieces)
    checkpoint = train(data, f"{toy.PARALLEL} {BRIEFLY}", tmp_path)
    with pytest.raises(SystemExit, match="--sentencepiece-model"):
        paraphrase(checkpoint, GERMAN[0], "--side", "source")
    named = ["--bpe", "sentencepiece", "--sentencepiece-model", tmp_path / "sp.model"]
    rows = paraphrase(checkpoint, GERMAN[0], "--side", "source", "-n", 50, *named)
    assert {GERMAN[0]} < {row.split("\t")[2] for row in rows}
    assert "▁" not in "".join(rows)


def test_a_checkpoint_without_augmenters_gets_one_line(uniform, paraphrase, tmp_path):
    checkpoint = train(uniform.parent, f"{toy.MLE} --max-update 1 --disable-validation", tmp_path)
    with pytest.raises(SystemExit, match=r"^s2sdm paraphrase: [^\n]*has no augmenters[^\n]*$"):
        paraphrase(checkpoint, "de1", "--side", "source")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "--side source"),
        ("--side source -n 101", "1 to 100"),
        ("--out x", "go together"),
        ("--corpus x --out y --swap-rate nan", "0 to 1"),
        ("--side source --swap-rate 0.3", "needs --corpus"),
        ("--corpus x --out y --side source --swap-rate 0.3", "no --side"),
    ],
)
def test_flags_that_cannot_work_are_refused_before_anything_loads(flags, message):
    with pytest.raises(SystemExit, match=message):
        main(["paraphrase", "missing.pt", *flags.split()])
