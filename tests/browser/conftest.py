import os

import pytest

from tests.browser import lab as driver


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    if not driver.CHROMIUM:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the browser tests need chromium on the PATH")
    with driver.running(tmp_path_factory.mktemp("lab")) as lab:
        lab.scratch()
        yield lab


@pytest.fixture
def lab(server):
    """JupyterLab on a scratch notebook. A test also fails if the page reports an error or reaches outside."""
    yield server
    faults, server.faults = [fault for fault in server.faults if "blob:" in fault], []
    assert faults == []
    assert server.page.locator("[data-mime-type='application/vnd.jupyter.stderr']").count() == 0
    assert [url for url in server.requests if not url.startswith((server.url, "blob:", "data:"))] == []
    if "scratch" not in server.page.url or server.page.viewport_size["width"] != 1280:
        server.scratch()
