import pytest

import mien
from galleries import OtherEngine
from services import location, postgres  # noqa: F401


@pytest.fixture(scope="session")
def faces(engine, orl):
    """faces[person][photo], for four people."""
    return [[engine.main_face(path) for path in orl[name][:3]] for name in ("s05", "s10", "s22", "s33")]


@pytest.fixture(scope="session")
def face(faces):
    return faces[0][0]


@pytest.fixture
def gallery(location, engine):  # noqa: F811
    with mien.Gallery(location, engine) as gallery:
        yield gallery


@pytest.fixture
def other_engine(engine, tmp_path):
    return OtherEngine(engine, tmp_path / "other-pack")
