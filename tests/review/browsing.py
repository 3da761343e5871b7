"""Drives the review page in Chromium."""

import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    flags = ["--disable-gpu", "--disable-quic"]  # Playwright turns off its background traffic
    with sync_playwright() as playwright:
        path = shutil.which("chromium")
        with closing(playwright.chromium.launch(executable_path=path, args=flags)) as browser:
            yield browser


def settle(page):
    """Waits until the server has answered every edit."""
    page.evaluate("import('./server.js').then(server => server.inTurn(() => {}))")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def rewrite(page, text):
    """In the field that has the focus."""
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.insert_text(text)


def names(page):
    return page.locator("article .name").all_inner_texts()


def card(page, name):
    return page.get_by_role("article", name=name, exact=True)


def focused(page):
    return page.locator("article:focus-within .name")
