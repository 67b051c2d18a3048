"""The real comparison's report, as a browser shows it."""

import html
import json
import os
import shutil
import subprocess

import lxml.html
import pytest

from tests.training.real_comparison import MARKUP

pytestmark = pytest.mark.slow

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync"
)
# The report allows no script, so a page around it takes the measurements.
MEASURING_PAGE = """<meta charset="utf-8"><iframe srcdoc="REPORT" width="1280" height="800" onload="
    const page = this.contentDocument;
    document.body.textContent = JSON.stringify({
        text: page.body.innerText,
        charts: [...page.images].filter(i => i.naturalWidth).map(i => i.parentNode.id),
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        table_bottom: page.querySelector('#scores table').getBoundingClientRect().bottom,
    })"></iframe>"""


@pytest.fixture
def report(compared):
    return lxml.html.parse(compared / "out" / "report.html").getroot()


@pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed")
def test_the_file_alone_reads_on_a_laptop(compared, tmp_path):
    source = html.escape((compared / "out" / "report.html").read_text(encoding="utf-8"))
    page = tmp_path / "measure.html"
    page.write_text(MEASURING_PAGE.replace("REPORT", source), encoding="utf-8")
    flags = [*QUIET.split(), f"--user-data-dir={tmp_path}/profile"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = [BROWSER, *flags, "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    shown = json.loads(lxml.html.fromstring(dom).text_content())

    results = json.loads((compared / "out" / "results.json").read_text(encoding="utf-8"))
    assert results["verdict"] in shown["text"]
    assert all(f"{run['test']['chrf++']:.2f}" in shown["text"] for run in results["runs"])
    assert "Cannot load model parameters" in shown["text"]
    assert f"{MARKUP} The" in shown["text"]
    charts = ["updates", "time", "loss", "length", "source_edit_rate", "target_edit_rate", "ess"]
    assert shown["charts"] == [f"chart-{name}" for name in charts]
    assert shown["overflow"] == 0
    assert shown["table_bottom"] < 800


def test_it_fetches_nothing(report):
    links = [link for _, _, link, _ in report.iterlinks()]
    assert links
    assert all(link.startswith("data:") for link in links)


def test_corpus_text_stays_text(report):
    assert report.xpath("//u") == []
    for section in ("augmenters", "differences"):
        assert MARKUP in report.get_element_by_id(section).text_content()


def test_undoing_the_marked_edits_gives_training_pairs(report, plain):
    sides = ((plain / f"train.{language}").read_text(encoding="utf-8") for language in ("de", "en"))
    training = set(zip(*(side.replace(" ", "").splitlines() for side in sides), strict=True))
    pairs = report.xpath("//*[@id='augmenters']//tbody")
    assert pairs
    for pair in pairs:
        assert pair.xpath(".//ins | .//del")
        cells = (cell.xpath("text() | del/text()") for cell in pair.iter("td"))
        assert tuple("".join(parts).replace(" ", "") for parts in cells) in training


def test_differing_sentences_are_shown_with_their_own_lines(report, plain, compared):
    runs = compared / "out" / "runs"
    outputs = [next(runs.glob(f"{method}-*/test.translations.txt")) for method in ("mle", "dm")]
    files = [plain / "test.de", plain / "test.en", *outputs]
    columns = [file.read_text(encoding="utf-8").splitlines() for file in files]
    examples = report.xpath("//*[@id='differences']//tbody")
    assert examples
    for example in examples:
        line = int(example.xpath("tr[1]/td[2]/text()")[0].removeprefix("line "))
        assert example.xpath("tr/td[1]/text()") == [column[line - 1] for column in columns]
