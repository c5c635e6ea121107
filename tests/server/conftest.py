import httpx
import pytest

import mien
from servers import KEY, serving
from services import location, postgres  # noqa: F401


@pytest.fixture(scope="session")
def running(engine, tmp_path_factory):
    with mien.Gallery(tmp_path_factory.mktemp("served") / "gallery.db", engine) as gallery, serving(gallery) as url:
        yield gallery, url


@pytest.fixture
def gallery(running):
    """The gallery behind `url`, empty."""
    running[0].clear()
    return running[0]


@pytest.fixture
def url(running, gallery):
    return running[1]


@pytest.fixture
def client(url):
    with httpx.Client(base_url=url, headers={"x-api-key": KEY}, timeout=60) as client:
        yield client
