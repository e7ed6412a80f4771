"""Every kind of page, in both browsers: on a desktop, on a phone and on paper."""

import io
import re

import numpy as np
import pytest
from pypdf import PdfReader

import fairfront as ff
from tests.browsers import DESKTOP, PAPER, PHONE, as_printed
from tests.front.subjects import CAPTION, KINDS, subjects

OUT_OF_SIGHT = """[...document.querySelectorAll('tbody th, td, .shifts span, svg')]
    .filter(e => e.getBoundingClientRect().right > document.documentElement.clientWidth + 1
        || (e.tagName != 'svg' && e.className != 'track' && e.scrollWidth > e.clientWidth + 1))
    .map(e => e.textContent)"""
SCROLLING = "[...document.querySelectorAll('html, .scroll')].filter(e => e.scrollWidth > e.clientWidth + 1).length"


def written(kind, path, change=str):
    page = subjects()[kind].page(**CAPTION if kind in ("policy", "trend", "models") else {})
    path.write_text(change(page), encoding="utf-8")
    return path


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_is_cut_off(any_browser, kind, tmp_path):
    page, printed = written(kind, tmp_path / "page.html"), tmp_path / "printed.html"
    printed.write_text(as_printed(page.read_text(encoding="utf-8")), encoding="utf-8")
    for path, size in [(page, DESKTOP), (page, PHONE), (page, (360, 700)), (printed, PAPER)]:
        any_browser.open(path, size)
        assert any_browser.evaluate("innerWidth") == size[0]
        assert (any_browser.evaluate(OUT_OF_SIGHT), any_browser.evaluate(SCROLLING)) == ([], 0), size


@pytest.mark.parametrize("kind", ["lending", "scores", "regression", "classes", "failed"])
def test_the_first_sheet_holds_the_decision(any_browser, kind, tmp_path):
    first, *_ = PdfReader(io.BytesIO(any_browser.pdf(written(kind, tmp_path / "page.html")))).pages
    text = re.sub(r"\s", "", first.extract_text())
    assert "Everyconstraint" in text and ("Whatyoucando" if kind == "failed" else "Reviewedby") in text


@pytest.mark.parametrize("size", [DESKTOP, PHONE])
def test_a_click_on_a_mark_picks_that_mark(any_browser, size, tmp_path):
    """The marks are found in the picture itself. Those within three pixels of another cannot be told apart."""
    front = subjects()["lending"]
    ff.report(front, tmp_path / "page.html")
    any_browser.open(tmp_path / "page.html", size)
    chart = f"document.querySelector('.chart.{'wide' if size == DESKTOP else 'narrow'}')"
    any_browser.evaluate(f"{chart}.scrollIntoView()")
    marks = f"[...{chart}.querySelectorAll('use')].filter(e => e.style.fill == 'rgb(0, 114, 178)')"
    centre = "e => { const box = e.getBoundingClientRect(); return [box.x + box.width / 2, box.y + box.height / 2] }"
    centres = np.array(any_browser.evaluate(f"{marks}.map({centre})"))[: len(front)]
    nearest = np.sort(np.linalg.norm(centres[:, None] - centres, axis=2))[:, 1]
    assert len(centres) == len(front) and ((nearest > 3) & (nearest < 9)).any()
    for place in np.flatnonzero(nearest > 3):
        any_browser.evaluate(f"{chart}.scrollIntoView()")
        any_browser.click(*centres[place].round().astype(int).tolist())
        assert any_browser.evaluate("document.querySelector(':checked').id") == f"point-{place}"
