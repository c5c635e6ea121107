import threading

import pytest

import mien
from mien.video import live
from scenes import orl_photo
from services import postgres  # noqa: F401


@pytest.fixture
def gallery(engine, tmp_path):
    """ORL's people 1 and 2, one photo each, as Ada and Ben."""
    with mien.Gallery(tmp_path / "gallery.db", engine) as people:
        people.enroll("Ada", orl_photo(1))
        people.enroll("Ben", orl_photo(2))
        yield people


@pytest.fixture
def give_up():
    """Ends a watch that would otherwise wait for ever."""
    stop = threading.Event()
    timer = threading.Timer(60, stop.set)
    timer.start()
    yield stop
    timer.cancel()


@pytest.fixture
def patient(monkeypatch):
    """However busy the machine, every frame is looked at."""
    monkeypatch.setattr(live, "LATE", 60)
    monkeypatch.setattr(live, "HOPELESS", 60)
