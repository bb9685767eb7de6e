"""Chromium, kept to the loopback servers that a test has started."""

import contextlib
import os
from urllib.parse import urlsplit

from support import needs

PATIENCE_MS = 60_000
_OFFLINE = (
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@contextlib.contextmanager
def chromium():
    program = needs.program("chromium")
    try:
        from playwright.sync_api import expect, sync_playwright
    except ImportError:
        needs.missing("playwright is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=_OFFLINE, chromium_sandbox=os.geteuid() != 0
        )
        with contextlib.closing(browser):
            yield browser


class Visitor:
    """One user's browser. Requests that are not for `servers` are stopped, and noted."""

    def __init__(self, browser, *servers, **options):
        self.servers = list(servers)
        self.stopped = []
        #: Script errors and breaches of the Content-Security-Policy, in the first tab.
        self.errors = []
        defaults = {"viewport": {"width": 1280, "height": 900}, "service_workers": "block"}
        self.context = browser.new_context(**defaults | options)
        self.context.set_default_timeout(PATIENCE_MS)
        self.context.route(self._is_foreign, self._stop)
        self.page = self.context.new_page()
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", self._logged)

    def _is_foreign(self, url):
        parts = urlsplit(url)
        return parts.scheme != "file" and f"{parts.scheme}://{parts.netloc}" not in self.servers

    def _stop(self, route):
        self.stopped.append(route.request.url)
        route.abort()

    def _logged(self, message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            self.errors.append(message.text)

    def sign_in(self, daemon):
        self.context.request.get(f"{daemon.url}/?token={daemon.state.token()}", max_redirects=0)

    def open(self, url):
        """Returns once every chart is drawn."""
        response = self.page.goto(url)
        self.page.locator("figure.loading").first.wait_for(state="detached")
        return response
