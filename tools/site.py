"""Opens a folder in Chromium as a site. Its files come straight from the disk, and the network is off."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlparse

from playwright.sync_api import Browser, Page, Route

ADDRESS = "https://site.test/"


@contextmanager
def site(browser: Browser, folder: Path) -> Iterator[Page]:
    def serve(route: Route) -> None:
        name = unquote(urlparse(route.request.url).path).lstrip("/")
        if not name:
            route.fulfill(content_type="text/html", body='<!doctype html><link rel="icon" href="data:,">')
        elif (folder / name).is_file():
            route.fulfill(path=folder / name)
        else:
            route.fulfill(status=404)

    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.route(f"{ADDRESS}**", serve)
        page.goto(ADDRESS)
        yield page
