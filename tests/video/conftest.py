import pytest

import mien
from scenes import orl_photo


@pytest.fixture
def gallery(engine, tmp_path):
    """ORL's people 1 and 2, one photo each, as Ada and Ben."""
    with mien.Gallery(tmp_path / "gallery.db", engine) as people:
        people.enroll("Ada", orl_photo(1))
        people.enroll("Ben", orl_photo(2))
        yield people
