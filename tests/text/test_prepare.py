import gzip
import io
import random
import unicodedata
from collections import Counter

import pytest
from fairseq.options import get_preprocessing_parser
from fairseq_cli import preprocess
from sacremoses import MosesTokenizer
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe

from fairseq_s2sdm.text.demo_corpus import SIZES, generate
from fairseq_s2sdm.text.subwords import best_merges
from tests.text.preparing import (
    PAIRS,
    contents,
    full_disk,
    prepare,
    prepare_pairs,
    raw_pairs,
    through_ids,
    write_sides,
)


def test_the_folder_is_what_moses_subword_nmt_and_fairseq_preprocess_make(tmp_path):
    ours = prepare_pairs(tmp_path, PAIRS, "--vocab-size", 100).path
    bpe = BPE(io.StringIO((ours / "bpe.codes").read_text(encoding="utf-8")))
    moses = MosesTokenizer("de"), MosesTokenizer("en")
    subwords = [
        [bpe.process_line(moses[side].tokenize(pair[side], return_str=True)) for side in (0, 1)]
        for pair in PAIRS
    ]
    assert any("@@" in source for source, _ in subwords)
    prefix, theirs = write_sides(tmp_path / "bpe", subwords), tmp_path / "theirs"
    flags = f"-s de -t en --joined-dictionary --trainpref {prefix} --destdir {theirs}"
    preprocess.main(get_preprocessing_parser().parse_args(flags.split()))
    expected = {name: data for name, data in contents(theirs).items() if name.suffix != ".log"}
    assert len(expected) == 6
    assert expected.items() <= contents(ours).items()


@pytest.mark.parametrize("seed", range(3))
def test_the_merges_are_subword_nmts(seed):
    rng = random.Random(seed)
    words = Counter("".join(rng.choices("abcä语", k=rng.randint(1, 7))) for _ in range(600))
    codes = io.StringIO()
    learn_bpe([f"{word} {count}" for word, count in words.items()], codes, 10_000, is_dict=True)
    expected = codes.getvalue().splitlines()[1:]
    assert len(expected) > 100
    assert [" ".join(pair) for pair in best_merges(words.most_common())] == expected


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: text.rstrip("\n"),
        lambda text: text + "\n \n",
        lambda text: text.replace(" ", " \u00a0"),
    ],
    ids=["crlf", "byte-order mark", "decomposed", "no last newline", "empty rows", "spaces"],
)
def test_how_a_file_was_saved_changes_nothing(tmp_path, resave):
    clean = prepare_pairs(tmp_path, PAIRS).path
    german = tmp_path / "text.de"
    german.write_bytes(resave(german.read_text(encoding="utf-8")).encode())
    again = prepare(tmp_path / "text", tmp_path / "again", "--valid", tmp_path / "text")
    assert contents(again.path) == contents(clean)


def test_gzipped_sides(tmp_path):
    prefix = write_sides(tmp_path / "text", PAIRS)
    (tmp_path / "text.de.gz").write_bytes(gzip.compress((tmp_path / "text.de").read_bytes()))
    (tmp_path / "text.de").unlink()
    assert raw_pairs(prepare(prefix, tmp_path / "data", "--valid", prefix), "train") == PAIRS


def test_cleaning_counts_what_it_drops_and_spares_validation(tmp_path, capsys):
    unfit = [("", "Empty."), ("Leer.", ""), ("Auto " * 2000, "car"), ("Auto", "the car " * 9)]
    data = prepare_pairs(tmp_path, unfit + PAIRS)
    assert raw_pairs(data, "train") == PAIRS
    assert raw_pairs(data, "valid") == [(s.strip(), t.strip()) for s, t in unfit + PAIRS]
    assert len(data.source_ids("valid")[2]) <= 1024
    log = capsys.readouterr().err
    assert "dropped 2 training pairs in which a side is empty" in log
    assert "dropped 1 training pairs in which a side is over" in log
    assert "dropped 1 training pairs in which one side is over 9 times" in log


def test_a_pair_is_judged_against_the_usual_ratio_of_its_corpus(tmp_path):
    summaries = [(" ".join([source] * 12), target) for source, target in PAIRS[:20]]
    odd = [PAIRS[20], (PAIRS[21][0], " ".join([PAIRS[21][1]] * 3))]
    kept = raw_pairs(prepare_pairs(tmp_path, summaries + odd), "train")
    assert kept == summaries


def test_a_word_of_one_subword_keeps_its_many_phones(tmp_path):
    pairs = [(word, " ".join(word)) for word in ("on", "ontwikkelingen", "wikkel")] * 9
    data = prepare_pairs(tmp_path, pairs, "--no-tokenize", languages=("nl", "ipa"))
    assert len(data.source_ids("train")[1]) == 2
    assert raw_pairs(data, "train") == pairs


def test_lower_case_is_for_the_model_and_references_stay_raw(tmp_path):
    data = prepare_pairs(tmp_path, PAIRS, "--lowercase")
    assert through_ids(data) == [(source.lower(), target.lower()) for source, target in PAIRS]
    assert raw_pairs(data, "valid") == PAIRS


def test_tokenised_text_stays_as_it_is(tmp_path):
    pairs = [("das ist 's , oder ?", "that &apos;s it , isn't it ?")] * 2
    assert through_ids(prepare_pairs(tmp_path, pairs, "--no-tokenize")) == pairs


def test_unequal_sides_are_refused_with_both_counts(tmp_path):
    prefix = write_sides(tmp_path / "text", PAIRS)
    (tmp_path / "text.en").write_text("One.\nTwo.\n")
    with pytest.raises(SystemExit, match=r"text.de has 60 lines and .*text.en has 2$"):
        prepare(prefix, tmp_path / "data")
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("subwords", ["bpe", "sentencepiece"])
def test_a_full_disk_leaves_nothing_half_written(tmp_path, subwords):
    prefix = write_sides(tmp_path / "text", PAIRS)
    before = sorted(tmp_path.iterdir())
    with pytest.raises(SystemExit, match="File too large"), full_disk(after_bytes=3000):
        prepare(prefix, tmp_path / "data", "--subwords", subwords)
    assert sorted(tmp_path.iterdir()) == before


def test_a_folder_is_never_overwritten(tmp_path):
    before = contents(prepare_pairs(tmp_path, PAIRS).path)
    assert contents(prepare_pairs(tmp_path, PAIRS).path) == before
    with pytest.raises(SystemExit, match="already exists"):
        prepare_pairs(tmp_path, PAIRS[1:])
    assert contents(tmp_path / "data") == before


@pytest.mark.parametrize(
    ("train", "flags", "message"),
    [
        ("missing", [], r"no file .*missing, .*missing.de or"),
        ("text.de", [], r"one side of a corpus: give its prefix, .*text$"),
        ("text", ["--columns", "1,2"], "--columns is for a file"),
        ("text", ["-t", "fr"], "-t is given twice"),
        ("text", ["--vocab-size=90", "--vocab-size=80"], "--vocab-size is given twice"),
        ("empty", [], "holds no sentences"),
        ("single", [], "too few different sentences"),
    ],
)
def test_mistakes_are_named(tmp_path, train, flags, message):
    for name, pairs in (("text", PAIRS), ("empty", []), ("single", PAIRS[:1])):
        write_sides(tmp_path / name, pairs)
    with pytest.raises(SystemExit, match=message):
        prepare(tmp_path / train, tmp_path / "data", *flags)


@pytest.mark.parametrize(("code", "message"), [("DE", "different codes"), ("../en", "not a lang")])
def test_a_bad_code_is_named(tmp_path, code, message):
    with pytest.raises(SystemExit, match=message):
        prepare(tmp_path / "text", tmp_path / "data", languages=("de", code))


def test_a_repeated_flag_adds_its_files(tmp_path):
    a, b, c, d = (write_sides(tmp_path / f"part{n}", PAIRS[15 * n :][:15]) for n in range(4))
    data = prepare(a, tmp_path / "data", "--valid", c, "--train", b, "--valid", d, "-t", "en")
    assert (raw_pairs(data, "train"), raw_pairs(data, "valid")) == (PAIRS[:30], PAIRS[30:])


def test_the_demo_corpus_is_seeded_and_repeats_no_sentence():
    corpus = generate()
    sentences = [sentence for pairs in corpus.values() for pair in pairs for sentence in pair]
    assert len(set(sentences)) == 2 * sum(SIZES.values())
    assert corpus == generate() != generate(seed=2)
