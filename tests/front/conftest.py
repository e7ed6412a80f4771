import pytest

import fairfront as ff
from tests.browsers import chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report, and checks afterwards that the page logged nothing and fetched nothing."""
    events, path = [], tmp_path / "report.html"

    def opened(subject, caption=None, **options):
        ff.report(subject, path, **caption or {})
        page = browser.new_page(**options)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happening: events.append(happening))
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request))
        page.goto(path.as_uri())
        return page

    yield opened
    assert not events
