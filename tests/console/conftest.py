import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from fissile.client import Client
from tests.console.visitor import Visitor

expect.set_options(timeout=30_000)
# To emulate one takes more CPU than the pages do.
_WITHOUT_GPU = ["--disable-gpu", "--disable-software-rasterizer"]


# Not for the whole session: while it is open, Playwright holds this thread's event loop.
@pytest.fixture(scope="module")
def browser():
    # The shell is Chromium without a window's own controls, which cost a second in each context.
    found = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    program = os.environ.get("FISSILE_TEST_CHROMIUM") or found
    if not program:
        pytest.skip("install chromium, or set FISSILE_TEST_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_WITHOUT_GPU)


@pytest.fixture
def client(platform):
    return Client(platform.api, platform.token)


def arrive(browser, platform, token, **options):
    visitor = Visitor(browser.new_context(reduced_motion="reduce", **options), platform)
    if token:
        visitor.sign_in(token)
    return visitor


@pytest.fixture(scope="module")
def regular(browser, platform):
    return arrive(browser, platform, platform.token)


@pytest.fixture
def user(regular):
    """Signed in, at the map. A message in the browser's own console fails the test."""
    regular.open("")
    yield regular
    if regular.page.evaluate("localStorage.getItem('fissile.namespace')"):
        regular.field("Show namespace").select_option("")
    # A page that reads nothing, so what the next test sets up cannot disturb it.
    regular.open("nowhere")
    if regular.dialog.count():
        regular.page.reload()
    assert regular.take_errors() == []


@pytest.fixture
def visit(browser, platform):
    """`visit(token)` is another person, in a browser of their own."""
    visitors = []

    def visit(token=platform.token, **options):
        visitors.append(arrive(browser, platform, token, **options))
        return visitors[-1]

    yield visit
    errors = [error for visitor in visitors for error in visitor.take_errors()]
    for visitor in visitors:
        visitor.page.context.close()
    assert errors == []
