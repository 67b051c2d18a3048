import itertools
import json
import random

import pytest

from fairseq_s2sdm import UserError
from fairseq_s2sdm.text import shifts
from fairseq_s2sdm.text.demo_corpus import generate
from fairseq_s2sdm.text.readers.corpus import read_corpus
from fairseq_s2sdm.text.shifts import find_shifts
from tests.text.preparing import prepare, write_sides

CORPUS = generate()["train"]
PAIRS = CORPUS[:500]
NEAR = 4  # lines; a neighbour can fit by chance


def slipped(pairs, start, stop, by):
    """The targets from `start` to `stop` move down `by` lines, and those pushed out come round."""
    sources, targets = map(list, zip(*pairs, strict=True))
    part = targets[start:stop]
    targets[start:stop] = part[-by:] + part[:-by]
    return list(zip(sources, targets, strict=True))


def equally_long(pairs):
    return [(source.ljust(80, "."), target.ljust(80, ".")) for source, target in pairs]


@pytest.mark.parametrize("by", [1, -1, 3, -8])
@pytest.mark.parametrize(("start", "stop"), [(100, 500), (0, 500), (200, 320)])
@pytest.mark.parametrize("form", [list, equally_long])
def test_a_shift_is_found_where_it_was_made(form, start, stop, by):
    [shift] = find_shifts(slipped(form(PAIRS), start, stop, by))
    assert shift.offset == by
    assert shift.spoilt.start == pytest.approx(start, abs=NEAR)
    assert shift.spoilt.stop == pytest.approx(stop, abs=NEAR)


@pytest.mark.parametrize("by", [9, 10, -40, 150])
@pytest.mark.parametrize("start", [0, 500])
def test_a_shift_of_any_size_is_found(start, by):
    rows = [(s, CORPUS[(n - by) % 1000][1] if n >= start else t) for n, (s, t) in enumerate(CORPUS)]
    [shift] = find_shifts(rows)
    assert shift.offset == by
    assert shift.spoilt.start == pytest.approx(start, abs=15)  # lengths alone place it


def test_a_second_slip_is_found_too_and_across_blocks(monkeypatch):
    monkeypatch.setattr(shifts, "BLOCK_LINES", 400)
    found = find_shifts(slipped(slipped(CORPUS, 200, 1000, 1), 600, 1000, 1))
    assert [shift.offset for shift in found] == [1, 2]
    assert [shift.spoilt.start for shift in found] == pytest.approx([200, 600], abs=NEAR)


SOURCES = [source for source, _ in CORPUS]
UNSHIFTED = {
    "ordinary": CORPUS,
    "by source length": sorted(CORPUS, key=lambda pair: len(pair[0])),
    "by both lengths": sorted(CORPUS, key=lambda pair: len("".join(pair))),
    "alphabetical": sorted(CORPUS),
    "summaries": [(f"{s} {SOURCES[i // 2]}", s.split()[1]) for i, s in enumerate(SOURCES)],
    "unrelated": list(zip(SOURCES, random.Random(1).sample(SOURCES, 1000), strict=True)),
    "dialogue": list(itertools.pairwise(SOURCES)),
    "repeated": [("a" * (i * 7 % 13 + 1), "b" * (i * 5 % 13 + 1)) for i in range(13)] * 90,
    "periodic": [(f"w{i % 7} x{i % 11} {i}", f"v{i % 7} y{i % 11} {i}") for i in range(900)],
    "growing": [("a " * i, "b " * (i * i // 200 + 1)) for i in range(1, 400)],
    "empty": [("", "")] * 50,
}


@pytest.mark.parametrize("name", UNSHIFTED)
def test_no_shift_is_seen_where_there_is_none(name):
    assert find_shifts(UNSHIFTED[name]) == []


@pytest.mark.parametrize("split", ["train", "valid", "test"])
@pytest.mark.parametrize("as_table", [False, True])
def test_prepare_refuses_shifted_sides_and_names_the_line(tmp_path, split, as_table):
    good, pairs = write_sides(tmp_path / "good", CORPUS[500:]), slipped(PAIRS, 100, 500, 1)
    bad = tmp_path / "bad.tsv" if as_table else write_sides(tmp_path / "bad", pairs)
    if as_table:
        bad.write_text("".join(f"{s}\t{t}\n" for s, t in pairs), encoding="utf-8")
    with pytest.raises(SystemExit, match=rf"--{split} .*bad.*: the sides part at about line 101 "):
        prepare(good, tmp_path / "data", f"--{split}", bad)
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("name", "place", "end"),
    [
        ("spaced.tsv", "line 203", "line 999"),
        ("talks", "line 103", "line 501"),
        ("document.json", "pair 101", "pair 499"),
    ],
)
def test_the_line_is_the_files_own(tmp_path, name, place, end):
    pairs = slipped(PAIRS, 100, 500, 1)
    rows = ["de\ten", *map("\t".join, pairs)]
    (tmp_path / "spaced.tsv").write_text("\n\n".join(rows), encoding="utf-8")
    (tmp_path / "document.json").write_text(json.dumps([{"de": s, "en": t} for s, t in pairs]))
    write_sides(tmp_path / "talks", [("<url>a</url>",) * 2, ("<talkid>1</talkid>",) * 2, *pairs])
    with pytest.raises(UserError, match=f"part at about {place} .*Up to {end},"):
        read_corpus({"train": [tmp_path / name]}, ("de", "en"))


def test_a_short_stretch_leaves_training_and_stays_in_validation(tmp_path, monkeypatch):
    monkeypatch.setattr(shifts, "MAX_SHIFTED_SHARE", 0.1)
    pairs = slipped(CORPUS, 300, 360, 1)
    prefix = write_sides(tmp_path / "text", pairs)
    corpus = read_corpus({"train": [prefix], "valid": [prefix]}, ("de", "en"))
    assert corpus["valid"] == pairs
    assert len(set(corpus["train"]) - set(CORPUS)) <= NEAR
    assert len(corpus["train"]) == pytest.approx(940, abs=NEAR)
