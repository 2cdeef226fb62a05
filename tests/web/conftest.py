import pytest
from playwright.sync_api import expect, sync_playwright

from tests.programs import require_program
from tests.web.browser_tab import TIMEOUT_MS, BrowserTab

expect.set_options(timeout=TIMEOUT_MS)


# Not session-scoped: Playwright's event loop would conflict with tests that start their own.
@pytest.fixture(scope="module")
def browser():
    path = require_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def tab(browser, service, collection):
    """Every test also asserts that there was no script error, CSP violation, or request to another origin."""
    with browser.new_context(viewport={"width": 1280, "height": 900}, reduced_motion="reduce") as context:
        context.set_default_timeout(TIMEOUT_MS)
        tab = BrowserTab(context.new_page(), service, collection)
        yield tab
    assert tab.errors == []
