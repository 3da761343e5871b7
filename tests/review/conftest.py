import shutil
from contextlib import ExitStack, closing

import pytest

from captioner.review.serving import open_session, serving
from tests.outputs import fake_captioner
from tests.review.browsing import chromium, settle

caption = fake_captioner.caption


@pytest.fixture(scope="package")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with chromium() as started:
        yield started


@pytest.fixture
def stack():
    with ExitStack() as entered:
        yield entered


@pytest.fixture
def session(tmp_path, monkeypatch, stack):
    """Opens a review of the current folder."""
    monkeypatch.chdir(tmp_path)
    return lambda **places: stack.enter_context(closing(open_session(".", **places)))


@pytest.fixture(scope="package")
def context(browser):
    with closing(browser.new_context(viewport={"width": 1200, "height": 800})) as made:
        made.set_default_timeout(15_000)
        yield made


@pytest.fixture
def review(context, session, stack):
    """Opens its page, which must raise no error and ask no other server for anything."""
    errors = []

    def opened(**places):
        app = stack.enter_context(serving(session(**places)))
        page = stack.enter_context(closing(context.new_page()))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda x: x.url.startswith(app.address) or errors.append(x.url))
        page.goto(app.address)
        settle(page)
        return page

    yield opened
    assert not errors
