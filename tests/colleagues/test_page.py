"""The page, in Chromium."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync"
)
MARKUP = "<img src=x onerror=alert(1)> שלום"
CUE = "1\n00:00:01,000 --> 00:00:02,000\n{}\n"
DROP = """text => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], "film.srt"));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")]


def test_a_colleague_translates_corrects_and_downloads_on_a_phone(serve, drafter):
    address, fetched, errors = serve("secret"), [], []
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=QUIET.split())
        page = browser.new_page(viewport={"width": 360, "height": 700})
        page.on("request", lambda request: fetched.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"{address}#key=secret")
        expect(page.locator("h1")).to_have_text("English to Twi")
        expect(page.locator("#about")).to_contain_text("47.3 chrF++, out of 100, on 200 sentences")
        expect(page.locator("#about")).to_contain_text("It gives the gist.")

        # By keyboard alone.
        page.locator("#text").focus()
        page.keyboard.insert_text(f"The man met Kofi. The man paid 语.\n{MARKUP}")
        page.keyboard.press("Control+Enter")
        rows = page.locator("li")
        expect(rows).to_have_count(3)
        expect(rows.nth(1)).to_have_class("doubtful")
        expect(rows.nth(1)).to_contain_text("letters that the model has never seen")
        expect(rows.nth(2).locator(".source")).to_have_text(MARKUP)
        for key in ["Tab"] * 5 + ["Enter", "Tab", "Tab", "Enter", "Control+Enter"]:
            page.keyboard.press(key)  # to the other translations, the second one, and approve
        expect(rows.nth(0)).to_have_class("approved")
        assert drafter.memory.pairs == {"The man met Kofi.": "no papa hyiaa Kofi."}
        expect(rows.nth(1).locator("textarea")).to_be_focused()
        rows.nth(1).locator("textarea").fill("שלום <b>")
        expect(rows.nth(1).locator("textarea")).to_have_css("direction", "rtl")
        rows.nth(1).get_by_role("button", name="Approve").click()
        expect(rows.nth(1)).to_have_class("approved")
        assert page.locator("#whole").input_value().startswith("no papa hyiaa Kofi. שלום <b>\n")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.locator("img, b").count() == 0

        page.evaluate(DROP, CUE.format("The man met Kofi. The man\nmet Esi."))
        expect(page.locator("#status")).to_have_text(
            "film.srt. Sentences: 2. Marked as doubtful: 0."
        )
        expect(rows.nth(0)).to_contain_text("From the memory")
        expect(rows.nth(1).locator(".similar")).to_contain_text("no papa hyiaa Kofi.")
        rows.nth(1).locator("textarea").fill("Ɔhyiaa Esi.")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").click()
        assert download.value.suggested_filename == "film.twi.srt"
        saved = Path(download.value.path()).read_text("utf-8")
        assert saved == CUE.format("no papa hyiaa\nKofi. Ɔhyiaa Esi.")
    assert errors == []
    assert all(url.removeprefix("blob:").startswith(address) for url in fetched)
