import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from fairseq_s2sdm.cli.main import main
from s2sdm.augmenters.base import AUGMENTERS
from tests import commands, toy

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]


def code_in(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_reference_of_flags_is_current():
    page = runpy.run_path(str(ROOT / "docs/write_flags.py"))["page"]()
    assert "--dm-source-samples" in page
    assert (ROOT / "docs/flags.md").read_text("utf-8") == page, "run docs/write_flags.py"


def test_links_lead_to_files_and_headings():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.relative_to(ROOT)}: {file}#{anchor}")
    assert broken == []


@pytest.mark.slow
def test_the_tutorial_leads_to_a_scored_translator(tmp_path, monkeypatch, capfd):
    """Its `s2sdm` commands run in this process, which spares each the import of fairseq."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    printed = {}
    for line in "".join(code_in("docs/tutorial.md", "sh")).splitlines():
        if not line.startswith("s2sdm "):
            commands.run(shutil.which("bash"), "-ec", line)
            continue
        command, _, file = line.partition(" > ")
        words = shlex.split(command)[1:]
        toy_size = "-- --max-update 60 --max-tokens 400 --validate-interval-updates 30"
        main(words + toy_size.split() * (words[0] == "train"))
        printed[words[0]] = capfd.readouterr().out
        if file:
            Path(file).write_text(printed[words[0]], "utf-8")
    trained, scored = (
        float(re.search(r"chrF\+\+ +(\d+\.\d+)", text)[1])
        for text in (printed["train"].partition("Test")[2], printed["score"])
    )
    assert scored == trained
    assert scored > 50


def test_the_example_of_a_pair_augmenter_is_the_one_that_is_tested():
    _, code = code_in("docs/method.md", "python")
    assert (ROOT / "examples/pair_augmenter/__init__.py").read_text("utf-8").endswith(code)


def test_the_example_of_an_augmenter_trains(tmp_path, request):
    code, _ = code_in("docs/method.md", "python")
    exec(code, {})
    request.addfinalizer(lambda: AUGMENTERS.pop("word_dropout"))
    data = toy.write_folder(tmp_path, toy.word_for_word(200))
    flags = f"{toy.augmenters('word_dropout', 'none')} --dm-source-edit-rate 0.5 --batch-size 200"
    trainer, batches = toy.start_training(data, flags)
    assert trainer.train_step(batches)["source_edit_rate"] == pytest.approx(0.5, abs=0.05)
