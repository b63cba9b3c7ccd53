import shutil
from pathlib import Path

import pytest

from tests.web.helpers import Site
from tools.screenshot import chromium
from tools.site import site


def pytest_collection_modifyitems(items):
    """Chromium has its own driver."""
    for item in items:
        if item.path.parent.name == "web":
            item.add_marker(pytest.mark.system_driver)


@pytest.fixture(autouse=True)
def no_device(monkeypatch):
    monkeypatch.setenv("FUSEGL_DEVICE", "none, as an export needs none")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def _site(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    shutil.copy(Path(__file__).with_name("harness.js"), folder)
    with site(browser, folder) as page:
        yield Site(page, folder)


@pytest.fixture
def web(_site):
    """The test fails if the page logs anything, as it does for each error in the use of WebGL."""
    _site.problems.clear()
    yield _site
    assert not _site.problems
