"""Chromium and Firefox, with the few things that tests of layout ask of both."""

import base64
import os
import re
import shutil
from contextlib import contextmanager

from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from playwright.sync_api import sync_playwright

DESKTOP, PHONE = (1280, 900), (390, 844)
PAPER = (680, 942)
"""Inside the margins, of A4's width and of Letter's height."""


def _program(setting, *names):
    return os.environ.get(setting) or next(filter(None, map(shutil.which, names)))


@contextmanager
def chromium():
    """Playwright's browser."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=_program("CHROMIUM", "chromium", "chromium-browser", "google-chrome")
        )


class _Chromium:
    def __init__(self, browser):
        self._page = browser.new_page()

    def open(self, path, size):
        self._page.set_viewport_size(dict(zip(("width", "height"), size)))
        self._page.goto(path.as_uri())

    def evaluate(self, expression):
        return self._page.evaluate(expression)

    def click(self, x, y):
        self._page.mouse.click(x, y)

    def search(self, selector, text):
        with self._page.expect_navigation():
            self._page.fill(selector, text)
            self._page.press(selector, "Enter")

    def pdf(self, path):
        self._page.goto(path.as_uri())
        return self._page.pdf(format="Letter")


class _Firefox:
    """Its windows are never as narrow as a phone, so each page is opened in a frame."""

    def __init__(self, marionette, folder):
        self._marionette, self._frame = marionette, folder / "frame.html"

    def open(self, path, size):
        width, height = size
        self._frame.write_text(
            f'<body style="margin:0"><iframe src="{path.as_uri()}" {width=} {height=} style="border:0"></iframe>'
        )
        self._marionette.navigate(self._frame.as_uri())
        self._marionette.switch_to_frame(0)

    def evaluate(self, expression):
        return self._marionette.execute_script(f"return {expression}", sandbox=None)

    def click(self, x, y):
        mouse = self._marionette.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(x, y).click().perform()

    def search(self, selector, text):
        self._marionette.find_element("css selector", selector).send_keys(text + Keys.ENTER)

    def pdf(self, path):
        self._marionette.navigate(path.as_uri())
        return base64.b64decode(self._marionette._send_message("WebDriver:Print", {}, key="value"))


@contextmanager
def launched(name, folder):
    if name == "chromium":
        with chromium() as browser:
            yield _Chromium(browser)
        return
    program = _program("FIREFOX", "firefox-esr", "firefox")
    marionette = Marionette(bin=os.path.realpath(program), app="fxdesktop", port=0, headless=True, gecko_log=os.devnull)
    try:
        marionette.start_session()
        marionette.set_window_rect(width=1400, height=1200)
        yield _Firefox(marionette, folder)
    finally:
        marionette.cleanup()


def as_printed(css):
    """A page or a style sheet whose rules for paper apply on a screen, where its boxes can be measured."""
    return re.sub(r"@media print\b", "@media all", re.sub(r"@media screen\b", "@media speech", css))


def rows_of(page, table):
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.get_by_role("region", name=table, exact=True).locator("tbody tr").evaluate_all(cells)
