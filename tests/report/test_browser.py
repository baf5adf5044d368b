"""The page in headless Chromium, with no network."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from support.reports import ATTACK

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]

pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def opened(whole_page):
    """The tab, once every figure is drawn, and a list of its errors and outside requests."""
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        tab = browser.new_context(offline=True, viewport={"width": 1200, "height": 900}).new_page()
        tab.set_default_timeout(120_000)
        tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("request", lambda sent: sent.url != whole_page.path.as_uri() and faults.append(sent.url))
        tab.goto(whole_page.path.as_uri())
        tab.wait_for_selector("body[data-drawn='0']")
        yield tab, faults
        browser.close()


def test_every_figure_draws_offline_without_an_error(opened, whole_page):
    tab, faults = opened
    marks = tab.eval_on_selector_all(
        "[data-figure]",
        "all => all.map(one => [one.dataset.figure, one.querySelectorAll('.role-mark path').length])",
    )
    assert [name for name, count in marks if count] == list(whole_page.figures)
    assert faults == []


def test_names_and_turns_stay_text(opened):
    tab, faults = opened
    assert tab.title().startswith(ATTACK)
    assert tab.locator("blockquote").all_inner_texts() == [f"kept {ATTACK}", f"dropped {ATTACK}"]
    tab.locator("[data-figure=rung_heat_map] .role-mark text").first.hover()
    assert f"{ATTACK}_chat" in tab.inner_text("#vg-tooltip-element")
    assert tab.evaluate("[window.hit, document.scripts.length]") == [None, 3]
    assert faults == []


def test_the_menu_switches_words_figures_and_downloads(opened):
    tab, faults = opened
    assert tab.inner_text("h1:visible").startswith("The map is kept")
    assert tab.inner_text(".reuse:visible").startswith("The fitted map carries over")
    assert "0.40" not in tab.text_content("[data-figure=headline]")

    tab.select_option("#reading", label="2. layer 19, target turn_end, reduced basis")
    tab.wait_for_selector("body[data-drawn='1']")
    assert tab.inner_text(".reuse:visible").startswith("The fitted map does not carry over")
    with tab.expect_download() as saving:
        tab.click("#figure-headline [data-save=svg]")
    saved = Path(saving.value.path()).read_text("utf-8")
    assert ">0.40<" in saved and ", layer 19, target turn_end, reduced basis<" in saved
    assert faults == []
