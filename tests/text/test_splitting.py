import csv
import itertools
import random

import pytest

from fairseq_s2sdm.text.cleaning import split_off
from tests.text.preparing import PAIRS, prepare, raw_pairs, write_sides


@pytest.mark.parametrize("seed", range(5))
def test_no_sentence_is_in_two_splits_however_it_is_spelt(seed):
    rng = random.Random(seed)
    spellings = ("{} {}.", "{} {}!", "{}  {}")
    numbers = {(rng.randrange(500), rng.randrange(500, 1000)) for _ in range(400)}
    pairs = {
        tuple(rng.choice(spellings).format(rng.choice(["Satz", "SATZ"]), n) for n in pair): pair
        for pair in sorted(numbers)
    }
    corpus = split_off(list(pairs), ["valid", "test"])
    assert sorted(itertools.chain(*corpus.values())) == sorted(pairs)
    assert all(15 <= len(corpus[split]) <= 20 for split in ("valid", "test"))
    for first, second in itertools.combinations(corpus.values(), 2):
        assert not {n for p in first for n in pairs[p]} & {n for p in second for n in pairs[p]}


def test_one_table_is_enough(tmp_path, capsys):
    with (tmp_path / "pairs.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("German", "English"), *PAIRS, *PAIRS[:7], ("Allein", "")])
    data = prepare(tmp_path / "pairs.csv", tmp_path / "data")
    assert [data.size(split) for split in data.splits] == [54, 3, 3]
    assert sorted(p for split in data.splits for p in raw_pairs(data, split)) == sorted(PAIRS)
    log = capsys.readouterr().err
    assert "dropped 7 duplicate" in log
    assert "dropped 1 training pairs in which a side is empty" in log


def test_given_splits_stay_whole_and_training_goes_without_their_sentences(tmp_path, capsys):
    train = write_sides(tmp_path / "train", PAIRS[:50] * 2)
    valid = write_sides(tmp_path / "valid", PAIRS[48:])
    data = prepare(train, tmp_path / "data", "--valid", valid)
    assert {split: data.size(split) for split in data.splits} == {"train": 96, "valid": 12}
    assert "left out 4 training pairs that hold a sentence of valid" in capsys.readouterr().err
