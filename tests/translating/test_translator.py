import json
import shutil

import pytest
import sacrebleu

from fairseq_s2sdm import Translator, UserError
from fairseq_s2sdm.cli import translate
from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.text.folder import DataFolder
from fairseq_s2sdm.text.settings import TextOptions
from fairseq_s2sdm.text.subwords import cut_to_fit
from fairseq_s2sdm.translating import search
from fairseq_s2sdm.translating.checkpoints import export_model
from tests.commands import run
from tests.translating import stock_models
from tests.translating.stock_models import REFERENCES, SOURCES, detokenised

pytestmark = pytest.mark.slow

LAST = "run/checkpoint_last.pt"


@pytest.fixture
def trained(tmp_path_factory):
    return stock_models.on_prepared_data(tmp_path_factory.getbasetemp())


@pytest.fixture
def foreign(tmp_path_factory):
    return stock_models.on_sentencepiece_data_bin(tmp_path_factory.getbasetemp())


def test_raw_text_is_translated_well(trained):
    translations = Translator(trained / LAST).translate(SOURCES)
    assert sacrebleu.corpus_bleu(translations, [REFERENCES]).score > 50


def test_an_ensemble_equals_fairseq_generates(trained):
    members = [trained / "run/checkpoint2.pt", trained / "run/checkpoint3.pt"]
    flags = f"--path {members[0]}:{members[1]} --beam 2 --remove-bpe --tokenizer moses --cpu"
    stock = run("fairseq-generate", trained / "data", "-s", "de", "-t", "en", *flags.split())
    expected = detokenised(stock)
    assert Translator(members, beam=2).translate(SOURCES) == expected
    assert all(Translator(member, beam=2).translate(SOURCES) != expected for member in members)


def test_a_model_folder_decodes_with_its_length_penalty_as_fairseq_would(trained, tmp_path):
    young, data = trained / "run/checkpoint2.pt", DataFolder.open(trained / "data")
    flags = f"--path {young} --lenpen 3 --remove-bpe --tokenizer moses --cpu -s de -t en"
    expected = detokenised(run("fairseq-generate", data.path, *flags.split()))
    export_model(young, data, tmp_path / "model", lenpen=3)
    assert Translator(tmp_path / "model").translate(SOURCES) == expected

    plain = Translator(young).translate(SOURCES)
    assert Translator(tmp_path / "model", lenpen=1).translate(SOURCES) == plain != expected
    assert Translator(young, lenpen=3).translate_split("test") == expected


def test_progress_is_shown_within_one_long_line(trained, tmp_path, capsys, monkeypatch):
    line, shares = " ".join(SOURCES), []
    monkeypatch.setattr(search, "SUBWORDS_PER_BATCH", 200)
    Translator(trained / LAST).translate([line], shares.append)
    assert len(shares) > 2
    assert sum(shares) == pytest.approx(1)

    monkeypatch.setattr(translate, "LONG_INPUT", len(line))
    (tmp_path / "input").write_text(line, encoding="utf-8")
    main(["translate", str(trained / LAST), "--input", str(tmp_path / "input")])
    shown = capsys.readouterr()
    assert shown.err.index("translating:   0%") < shown.err.index("translating: 100%")
    assert shown.out.count("\n") == 1


def test_the_command_is_line_for_line(trained):
    first, second = Translator(trained / LAST).translate(SOURCES[:2])
    lines = [
        f"\ufeff{SOURCES[0]}\r",
        "",
        " \t",
        " ".join(SOURCES[:2] * 10),
        SOURCES[1].replace(" ", "\u2028"),
        "Auto " * 100,
        "<pad> 语",
        SOURCES[1],
    ]
    result = run("s2sdm", "translate", trained / LAST, stdin="\n".join(lines), env={"LC_ALL": "C"})
    found = result.stdout.split("\n")
    assert found[:5] == [first, "", "", " ".join([first, second] * 10), second]
    assert all(found[5:7])
    assert found[7:] == [second, ""]
    assert "1 where letters that the model has never seen were left as they are" in result.stderr
    assert "(unknown): line 7\n" in result.stderr


def test_a_line_gets_the_same_from_consensus_whatever_is_beside_it(trained):
    translator = Translator(trained / "run/checkpoint2.pt", search="mbr")
    together = translator.translate(SOURCES)
    assert [translator.translate([line])[0] for line in SOURCES[:5]] == together[:5]
    assert together != Translator(trained / "run/checkpoint2.pt").translate(SOURCES)


def test_json_has_a_record_for_each_line_and_rescore_reads_the_lists(trained, tmp_path, capsys):
    (source := tmp_path / "input").write_text(f"{SOURCES[0]}\n\n{SOURCES[1]} 语\n", "utf-8")

    def printed(command, flags):
        main([command, str(trained / LAST), *flags.split()])
        return capsys.readouterr().out

    records = list(map(json.loads, printed("translate", f"--input {source} --json").splitlines()))
    scored = printed("translate", f"--input {source} --scores").splitlines()
    assert [f"{each['translation']}\t{each['confidence']:.4f}" for each in records] == scored
    assert [(each["line"], each["warnings"]) for each in records[:2]] == [(1, []), (2, [])]
    assert "unknown" in records[2]["warnings"]

    for form in ("", "--scores", "--json"):
        listed = printed("translate", f"--input {source} --nbest 3 {form}")
        (nbest := tmp_path / "nbest").write_text(listed, encoding="utf-8")
        best = printed("rescore", f"--source {source} --nbest {nbest} --weight 1").splitlines()
        assert best[:2] == [records[0]["translation"], ""]
        assert best[2] in listed


def test_the_command_numbers_different_translations_and_scores_them(
    trained, tmp_path, capsys, monkeypatch
):
    (tmp_path / "input").write_text(f"{SOURCES[0]}\n\n{SOURCES[1]}\n", encoding="utf-8")
    monkeypatch.setattr(translate, "LINES_AT_ONCE", 2)

    def rows(flags):
        main(["translate", str(trained / LAST), "--input", str(tmp_path / "input"), *flags.split()])
        return [line.split("\t") for line in capsys.readouterr().out.splitlines()]

    plain, scored, listed = rows(""), rows("--scores"), rows("--nbest 3 --scores")
    assert [row[:1] for row in scored] == plain
    assert scored[1] == ["", "1.0000"]
    assert [number for number, _, _ in listed] == [*"1112333"]
    assert [listed[row][1:] for row in (0, 3, 4)] == scored
    assert len({text for _, text, _ in listed}) == 7
    assert all(0 < float(confidence) <= 1 for _, _, confidence in listed)
    assert rows("--nbest 3") == [row[:2] for row in listed]
    with pytest.raises(SystemExit, match="--nbest 6 is outside 1 to --beam, which is 5"):
        rows("--nbest 6")


@pytest.mark.parametrize(
    ("subwords", "parts"),
    [
        ("a . b", ["a . b"]),
        ("a . b c d", ["a .", "b c d"]),
        ("a b c@@ d@@ e f", ["a b", "c@@ d@@ e f"]),
        ("▁a ▁b c ▁d e", ["▁a ▁b c", "▁d e"]),
        ("a@@ b@@ c@@ d@@ e", ["a@@ b@@ c@@ d@@", "e"]),
    ],
)
def test_a_long_line_is_cut_at_sentences_then_at_words(subwords, parts):
    line = subwords.split()
    assert [" ".join(line[part]) for part in cut_to_fit(line, 4)] == parts


def test_moved_data_is_asked_for_and_taken(trained, tmp_path):
    checkpoint = shutil.copy(trained / LAST, tmp_path)
    with pytest.raises(UserError, match="Name their folder with --data DIR"):
        Translator(checkpoint)
    moved = Translator(checkpoint, shutil.copytree(trained / "data", tmp_path / "elsewhere"))
    assert moved.translate(SOURCES) == Translator(trained / LAST).translate(SOURCES)


def test_a_foreign_checkpoint_equals_fairseq_interactive(foreign, tmp_path):
    flags = ["--bpe", "sentencepiece", "--sentencepiece-model", "pieces.model"]
    text = "\n".join(SOURCES)
    stock = run("fairseq-interactive", "data", "--path", LAST, *flags, stdin=text, cwd=foreign)
    (tmp_path / "input").write_text(text, encoding="utf-8")
    ours = run("s2sdm", "translate", LAST, *flags, "--input", tmp_path / "input", cwd=foreign)
    assert ours.stdout.splitlines() == detokenised(stock)
    assert len(set(detokenised(stock))) > len(SOURCES) / 2
    assert Translator(foreign / LAST).translate_split("test") == detokenised(stock)


def test_a_sentencepiece_data_bin_gives_raw_references_but_needs_its_model_for_input(foreign):
    assert DataFolder.open(foreign / "data").references("test") == REFERENCES
    with pytest.raises(UserError, match="--sentencepiece-model FILE"):
        Translator(foreign / LAST).translate(SOURCES)


def test_a_model_folder_needs_no_flags_wherever_it_goes(foreign, tmp_path):
    options = TextOptions(sentencepiece_model=foreign / "pieces.model")
    export_model(foreign / LAST, DataFolder.open(foreign / "data", options), tmp_path / "model")
    shared = (tmp_path / "model").rename(tmp_path / "shared")
    expected = Translator(foreign / LAST, options=options).translate(SOURCES)
    assert Translator(shared).translate(SOURCES) == expected


def test_models_with_different_dictionaries_make_no_ensemble(trained, foreign):
    with pytest.raises(UserError, match="their dictionaries differ"):
        Translator([trained / LAST, foreign / LAST])
