import csv
import json
import multiprocessing
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import openpyxl
import pytest

from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.colleagues.drafts import Line, Segment
from fairseq_s2sdm.colleagues.memory import Memory
from fairseq_s2sdm.colleagues.sheet import review_sheet
from fairseq_s2sdm.text.habits import Habits
from fairseq_s2sdm.translating.translator import Translation
from tests.text.preparing import PAIRS, full_disk, write_sides

LANGUAGES = ["en", "twi"]
FORK = multiprocessing.get_context("fork")


def stored(path, languages=LANGUAGES):
    return Memory([Path(path)], languages).pairs


def test_a_held_sentence_is_answered_from_the_memory_and_marked(translate, model):
    Path("memory.tsv").write_text("Twi\tEnglish\nƆbarima no tuaeɛ.\tThe man paid.\n", "utf-8")
    lines = (
        "The  man paid.",
        "The man met Kofi. The man paid.",
        "- The man paid.",
        "The man paid Esi.",
    )
    Path("in.txt").write_text("\n".join(lines))
    printed = translate("--input in.txt --memory memory.tsv --json")
    records = list(map(json.loads, printed.splitlines()))
    assert [(each["translation"], each["from"]) for each in records] == [
        ("Ɔbarima no tuaeɛ.", ["memory"]),
        ("no obarima hyiaa Kofi. Ɔbarima no tuaeɛ.", ["model", "memory"]),
        ("- Ɔbarima no tuaeɛ.", ["memory"]),
        ("no obarima tuaa Esi.", ["model"]),
    ]
    assert records[3]["similar"] == [["The man paid.", "Ɔbarima no tuaeɛ."]]
    assert set(model.read) == {"The man met Kofi.", "The man paid Esi."}
    with pytest.raises(SystemExit, match=r"there is no file typo\.csv"):
        translate("--input in.txt --memory typo.csv")


def test_a_corrected_verse_counts_though_one_of_its_sentences_is_held_too(translate, model):
    model.habits = Habits(paragraph=22)
    Path("memory.csv").write_text("en,twi\nEsi paid. Yaw met.,Baanu.\nEsi paid.,Baako.\n")
    Path("in.txt").write_text("Esi paid. Yaw met. Esi paid. Ivy met.\n")
    assert translate("--input in.txt --memory memory.csv") == "Baanu. Baako. Ivy hyiaa.\n"


def test_a_line_of_the_word_list_gets_its_entry_unless_it_was_corrected(translate):
    Path("in.txt").write_text("house\nHouse\nTO RUN\nThe house\n")
    assert translate("--input in.txt") == "fie\nFie\nTU MMIRIKA\nno house\n"
    assert translate("--input in.txt --nbest 2").startswith("1\tfie\n1\tɔdan\n2\tFie\n2\tƆdan\n")
    Path("memory.csv").write_text("en,twi\nhouse,efie\n")
    assert translate("--input in.txt --memory memory.csv").startswith("efie\nFie\n")


AWKWARD = [
    "12",
    "13",
    "14",
    "=1+1",
    "- a, b; c",
    '"Quoted"',
    'say "a", "b',
    "'tis",
    "@x",
    "שלום | ב",
]


@pytest.mark.parametrize("name", ["memory.csv", "memory.tsv"])
def test_any_text_comes_back_as_approved_and_never_as_a_formula(tmp_path, name):
    memory, pairs = Memory([tmp_path / name], LANGUAGES), {text: f"{text} 2" for text in AWKWARD}
    for source, target in [*[(source, "first try") for source in pairs], *pairs.items()]:
        memory.approve(source, target)
    assert memory.pairs == stored(tmp_path / name) == pairs
    with (tmp_path / name).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file, delimiter="," if name.endswith("csv") else "\t"))
    assert len(rows) == 1 + len(pairs)
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row)


def test_a_users_table_keeps_its_columns_and_notes(tmp_path):
    rows = [
        "Corrections",
        "No;Twi;English;Notes",
        '1;Me da wo ase.;Thank you.;" =polite"',
        "2;Bra.;Come.;",
    ]
    (path := tmp_path / "ours.csv").write_text("\r\n".join(rows), "utf-8")
    path.chmod(0o600)
    memory = Memory([path], LANGUAGES)
    memory.approve("Thank you.", "Meda wo ase.")
    memory.approve("Go; now.", "Kɔ.")
    assert list(csv.reader(path.read_text("utf-8-sig").splitlines(), delimiter=";")) == [
        ["Corrections"],
        ["No", "Twi", "English", "Notes"],
        ["1", "Meda wo ase.", "Thank you.", " =polite"],
        ["2", "Bra.", "Come.", ""],
        ["", "Kɔ.", "Go; now.", ""],
    ]
    assert path.stat().st_mode & 0o777 == 0o600


def test_prepare_takes_the_memory_and_a_corrected_sheet(tmp_path):
    memory = Memory([tmp_path / "memory.csv"], ["de", "en"])
    for pair in PAIRS[40:45]:
        memory.approve(*pair)
    sheet = corrected(tmp_path, ["de", "en"], PAIRS[45:55], every=2)
    old, valid = write_sides(tmp_path / "old", PAIRS[:40]), write_sides(tmp_path / "v", PAIRS[55:])
    words = f"-s de -t en --train {old} {memory.paths[0]} {sheet} --valid {valid}"

    main(["prepare", *words.split(), "--out", str(tmp_path / "data")])
    sides = ((tmp_path / f"data/raw/train.{own}").read_text("utf-8") for own in ("de", "en"))
    assert set(zip(*map(str.splitlines, sides), strict=True)) == {*PAIRS[:45], *PAIRS[45:55:2]}


def corrected(folder, languages, pairs, every):
    """A review sheet whose drafts are nearly right, with some of them corrected."""
    drafts = [Segment(s, [Translation(f"{t} oh", 0.5)], "model", (s, t)) for s, t in pairs]
    (path := folder / "review.xlsx").write_bytes(review_sheet([Line(drafts, " ")], languages))
    book = openpyxl.load_workbook(path)
    for row in range(0, len(pairs), every):
        book.active.cell(row + 2, 5, pairs[row][1])
    book.save(path)
    return path


@pytest.mark.parametrize("languages", ["de en", "en twi", "pt_BR zh_Hans", "src tgt", "id no"])
@pytest.mark.parametrize("every", [1, 7, 99])
def test_only_the_corrections_of_a_sheet_are_read_back(tmp_path, languages, every):
    sheet = corrected(tmp_path, languages.split(), PAIRS[:30], every)
    assert stored(sheet, languages.split()) == dict(PAIRS[:30:every])


@pytest.mark.parametrize("target", ["twi", "tw"])
@pytest.mark.parametrize("typed", [["Aane."] * 3, ["1984", "1,5"]])
def test_drafts_never_pass_for_corrections_that_look_unlike_text(tmp_path, typed, target):
    book = openpyxl.load_workbook(path := corrected(tmp_path, LANGUAGES, PAIRS[:30], 99))
    for row, text in enumerate(typed, 2):
        book.active.cell(row, 5, text)
    book.save(path)
    assert stored(path, ["en", target]) == {PAIRS[n][0]: text for n, text in enumerate(typed)}
    (rule,) = book.active.data_validations.dataValidation
    assert ("B2" in rule.sqref, "E2" in rule.sqref) == (True, False)


def test_our_header_is_trusted_after_a_spreadsheet_saved_it_with_semicolons(tmp_path):
    (path := tmp_path / "memory.csv").write_text("en;twi\nYes.;Aane.\nYes!;Aane.\nAye.;Aane.\n")
    assert stored(path) == dict.fromkeys(["Yes.", "Yes!", "Aye."], "Aane.")


def test_what_a_spreadsheet_saves_during_an_approval_is_not_overwritten(tmp_path, monkeypatch):
    approve_all(path := tmp_path / "memory.csv", [1])
    monkeypatch.setattr(os, "fsync", lambda _: path.write_text("en,twi\nGo.,Ko.\n"))
    with pytest.raises(SystemExit, match="saved by someone else"):
        approve_all(path, [2])
    assert stored(path) == {"Go.": "Ko."}


def approve_all(path, names, told=None):
    memory = Memory([path], LANGUAGES)
    for name in names:
        memory.approve(f"Sentence {name} here.", f"Kasamu {name} nie.")
        if told:
            told.send(name)


def test_threads_and_processes_lose_none_of_each_others_approvals(tmp_path):
    path, shares = tmp_path / "memory.csv", [range(start, 30, 6) for start in range(6)]
    watching = Memory([path], LANGUAGES)
    others = [FORK.Process(target=approve_all, args=(path, own)) for own in shares[:2]]
    for each in others:
        each.start()
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(approve_all, [path] * 4, shares[2:]))
    for each in others:
        each.join()
    watching.refresh()
    assert watching.pairs == {f"Sentence {n} here.": f"Kasamu {n} nie." for n in range(30)}


def test_a_kill_at_any_moment_loses_nothing_that_was_confirmed(tmp_path):
    path, rng, confirmed = tmp_path / "memory.csv", random.Random(1), []
    for attempt in range(8):
        hearing, telling = FORK.Pipe(duplex=False)
        writer = FORK.Process(target=approve_all, args=(path, count(10_000 * attempt), telling))
        writer.start()
        assert hearing.poll(30)
        time.sleep(rng.uniform(0, 0.03))
        writer.kill()
        writer.join()
        while hearing.poll():
            confirmed.append(hearing.recv())
        assert stored(path).keys() >= {f"Sentence {n} here." for n in confirmed}


def test_a_full_disk_is_an_error_and_leaves_the_file_as_it_was(tmp_path):
    approve_all(path := tmp_path / "memory.csv", range(5))
    memory, before = Memory([path], LANGUAGES), path.read_bytes()
    with full_disk(len(before) + 5), pytest.raises(OSError, match="too large"):
        memory.approve("One more sentence.", "Kasamu baako bio.")
    assert (path.read_bytes(), len(memory.pairs)) == (before, 5)
