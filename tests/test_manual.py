"""The built manual, opened from disk in both browsers."""

import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import fairfront as ff
from tests.browsers import DESKTOP, PAPER, PHONE, as_printed

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
GUIDES = ["tutorial", *(f"guides/{page.stem}" for page in sorted(ROOT.glob("docs/guides/*.md")))]
PASTED_ERROR = "fairfront.errors.ToleranceNotMet: No model was shown to have a gap of at most 0.05 at 95% confidence."
WIDER_THAN_THE_PAGE = """[...document.querySelectorAll('article table, article pre, article img')]
    .filter(e => e.getBoundingClientRect().right > innerWidth + 1 || e.scrollWidth > e.clientWidth + 1)
    .map(e => e.textContent.slice(0, 60))"""


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "manual", folder], cwd=ROOT, check=True)
    return folder


def test_it_has_every_public_name_and_loads_nothing_remote(site):
    pages = {path: path.read_text() for path in site.rglob("*.html")}
    for name in set(ff.__all__) - {"__version__"}:
        assert any(path.stem == name and "&gt;&gt;&gt;" in page for path, page in pages.items()), name
    assert not any(re.search(r'(src|<link[^>]* href)="(https?:)?//', page) for page in pages.values())
    assert not any(str(ROOT) in page for page in pages.values())


@pytest.mark.parametrize("guide", GUIDES)
def test_a_guide_shows_its_results_and_links_its_report(site, guide):
    path = site / f"{guide}.html"
    page = path.read_text()
    reports = re.findall(r'href="([./]*reports/[^"]*)"', page)
    assert 'class="result' in page and reports and all((path.parent / own).exists() for own in reports)
    assert "The picture that this example draws" in page or guide == "guides/hiring"  # which has only tables


def eventually(browser, expression, seconds=20):
    deadline = time.monotonic() + seconds
    while not (found := browser.evaluate(expression)) and time.monotonic() < deadline:
        time.sleep(0.1)
    return found


@pytest.mark.parametrize(("query", "expected"), [("--policy", "Policies"), (PASTED_ERROR, "A tolerance that holds")])
def test_search_is_in_view_and_answers(site, any_browser, query, expected):
    any_browser.open(site / "benchmarks.html", DESKTOP)
    any_browser.evaluate("scrollTo({top: 5000, behavior: 'instant'})")
    assert 0 < any_browser.evaluate("document.querySelector('.sidebar-search').getBoundingClientRect().top") < 400
    any_browser.search(".sidebar-search", query)
    summary = "/found|did not match/.test(document.querySelector('.search-summary')?.textContent)"
    assert eventually(any_browser, summary)
    assert expected in any_browser.evaluate("document.querySelector('ul.search').textContent")


def test_tables_and_code_survive_a_phone_and_paper(site, any_browser, tmp_path):
    printed = shutil.copytree(site, tmp_path / "printed")
    for sheet in printed.rglob("*.css"):
        sheet.write_text(as_printed(sheet.read_text()))
    for page in [*GUIDES, "index", "benchmarks", "command-line", "reference/functions/repair", "changelog"]:
        any_browser.open(site / f"{page}.html", PHONE)
        assert any_browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), page
        assert (
            any_browser.evaluate(
                WIDER_THAN_THE_PAGE.replace("article table, article pre", ":not(.columns) > div > pre")
            )
            == []
        )
        any_browser.open(printed / f"{page}.html", PAPER)
        assert any_browser.evaluate(WIDER_THAN_THE_PAGE) == [], page
