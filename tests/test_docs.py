import re
import runpy
from pathlib import Path

import pytest

from fairseq_s2sdm.augmenters.base import AUGMENTERS
from tests import toy

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]


def test_the_reference_of_flags_is_current():
    page = runpy.run_path(str(ROOT / "docs/write_flags.py"))["page"]()
    assert "--dm-source-samples" in page
    assert (ROOT / "docs/flags.md").read_text("utf-8") == page, "run docs/write_flags.py"


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"


def test_the_example_of_an_augmenter_trains(tmp_path, request):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/method.md").read_text("utf-8"), re.S)
    exec(code, {})
    request.addfinalizer(lambda: AUGMENTERS.pop("word_dropout"))
    data = toy.write_folder(tmp_path, toy.word_for_word(200))
    flags = f"{toy.augmenters('word_dropout', 'none')} --dm-source-edit-rate 0.5 --batch-size 200"
    trainer, batches = toy.start_training(data, flags)
    assert trainer.train_step(batches)["source_edit_rate"] == pytest.approx(0.5, abs=0.05)
