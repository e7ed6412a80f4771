import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import fairfront as ff
from tests.support import PARITY, original, table, three

SCRIPT = "<script>alert(1)</script>"
TRAINING, VALIDATION, HOLDOUT = (
    part._replace(s=part.s.replace("F", SCRIPT), X=part.X.rename(columns={"proxy": "<img src=x>"}))
    for part in three(table)
)


@pytest.fixture(scope="module")
def browser():
    found = (shutil.which(name) for name in ("chromium", "chromium-browser", "google-chrome"))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=os.environ.get("CHROMIUM") or next(filter(None, found)))


@pytest.fixture(scope="module")
def chosen():
    front = ff.train(**TRAINING.fit, validation=VALIDATION, holdout=HOLDOUT, constraints=PARITY, favorable=1)
    front.select(max_gap=0.1)
    return front


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report, and checks afterwards that the page logged nothing and fetched nothing."""
    events, path = [], tmp_path / "report.html"

    def opened(subject, **options):
        ff.report(subject, path)
        page = browser.new_page(**options)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happening: events.append(happening))
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request))
        page.goto(path.as_uri())
        return page

    yield opened
    assert not events


@pytest.mark.parametrize("scripts", [True, False])
def test_the_picker_works_by_mouse_chart_and_keyboard(show, chosen, scripts):
    page, place = show(chosen, java_script_enabled=scripts), chosen.selection.chosen
    heading = page.locator(".panel:visible h3")
    assert page.locator(".finding").inner_text().startswith(f"Point {place} meets demographic parity")
    assert heading.inner_text() == f"Point {place}: repair, the chosen model"
    page.check("#point-3")
    assert heading.inner_text().startswith("Point 3:")
    assert f"{chosen[3].audit.by_group.selection_rate['M']:.1%}" in page.locator(".panel:visible").inner_text()
    page.keyboard.press("ArrowRight")
    assert heading.inner_text().startswith("Point 4:")
    page.click(".wide .spot-9")
    assert heading.inner_text().startswith("Point 9:")


def test_it_says_who_loses_and_what_the_correction_leans_on(show, chosen):
    point, men = chosen.selected(), (HOLDOUT.s == "M").to_numpy()
    before, after = original(chosen).predict(HOLDOUT.X), point.predict(HOLDOUT.X)
    text = show(chosen).inner_text("#decision")
    assert (
        f"M: {((before > after) & men).sum():,} lose the favourable outcome (1) "
        f"and {((before < after) & men).sum()} gain"
    ) in text
    assert f"{(before != after).sum():,} of 4,000 holdout decisions change" in text
    assert next(iter(point.change.reliance)) == "<img src=x>" and min(point.change.proxy_auc) > 0.85


@pytest.mark.parametrize("of_audit", [False, True])
def test_users_text_stays_text_and_the_page_fits_a_phone(show, chosen, of_audit):
    subject = chosen[0].audit if of_audit else chosen
    page = show(subject, viewport={"width": 360, "height": 700})
    assert SCRIPT in page.inner_text("main") and page.locator("script, img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert (
        "<script" not in subject._repr_html_()
        and "&lt;script" in (subject if of_audit else subject[0].audit)._repr_html_()
    )


def test_a_failure_or_no_choice_is_the_finding(show, front):
    assert show(front).inner_text(".finding").startswith("No tolerance was set")
    with pytest.raises(ff.ToleranceNotMet):
        front.select(max_gap=0.001)
    assert show(front).inner_text(".finding").startswith("No model was shown")


def test_undefined_rates_are_said_to_be_so(show):
    result = ff.audit([0, 0, 1, 0], np.zeros(4), sensitive_features=list("aabb"), y_score=[0.1, 0.2, 0.3, 0.4])
    text = show(result).inner_text("main")
    assert "undefined" in text and "nan" not in text.lower()
