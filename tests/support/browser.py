"""Fixtures for the console, in the Chromium that is on `PATH`.

Playwright's blocking API would leave its event loop running under other files' async tests. So these tests
are async, and share the browser's loop by `pytestmark = pytest.mark.asyncio(loop_scope="session")`.
"""

import os
import shutil
from urllib.parse import quote, urlsplit

import pytest
import pytest_asyncio

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_PATIENCE_MS = 90_000
_REPORT_VIOLATIONS = """
addEventListener("securitypolicyviolation", (event) => {
  reportViolation(`${event.violatedDirective} blocked ${event.blockedURI} in ${event.sourceFile}`);
});
"""


class Console:
    """A tab for one stack's console. `faults` holds whatever no page may ever do."""

    def __init__(self, page, stack):
        self.page, self.stack, self.faults = page, stack, []
        self.url = stack.api_url.removesuffix("/api/v1")

    async def watch(self):
        await self.page.expose_function("reportViolation", lambda text: self.faults.append(f"Policy: {text}"))
        await self.page.add_init_script(_REPORT_VIOLATIONS)
        self.page.on("pageerror", lambda error: self.faults.append(f"Error: {error.stack or error}"))
        self.page.on("dialog", self._dismiss)
        self.page.on("request", self._check_request)

    async def open(self, path="/"):
        """Sign in by the link, and go to the page at `#path`."""
        await self.page.goto(f"{self.url}/#key={quote(self.stack.api_key, safe='')}")
        await self.page.goto(f"{self.url}/#{path}")
        return self.page

    async def _dismiss(self, dialog):
        self.faults.append(f"Dialog: {dialog.message}")
        await dialog.dismiss()

    def _check_request(self, request):
        if not request.url.startswith("data:") and urlsplit(request.url)[:2] != urlsplit(self.url)[:2]:
            self.faults.append(f"Request to another host: {request.url}")
        if self.stack.api_key in request.url.partition("#")[0]:
            self.faults.append("The API key is in an address.")


@pytest.fixture(scope="session")
def chromium():
    if found := shutil.which("chromium") or shutil.which("chromium-browser"):
        return found
    reason = "The console's tests need chromium on PATH: apt-get install chromium."
    if os.environ.get("HEADRACE_TEST_BROWSER") == "required":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser(chromium):
    from playwright.async_api import async_playwright, expect

    expect.set_options(timeout=_PATIENCE_MS)
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(executable_path=chromium, args=_FLAGS)
        yield launched
        await launched.close()


@pytest_asyncio.fixture(loop_scope="session")
async def console(browser, stack):
    """A new tab. A dialog, a page error, a policy violation or a request to another host fails the test."""
    context = await browser.new_context(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
    context.set_default_timeout(_PATIENCE_MS)
    tab = Console(await context.new_page(), stack)
    await tab.watch()
    yield tab
    print("The page said:", await tab.page.evaluate("document.body.innerText"))  # Shows if the test failed.
    await context.close()
    assert tab.faults == []
