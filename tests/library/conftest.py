import pytest

from scenes import orl_photo


@pytest.fixture
def photos(tmp_path):
    """A library of ORL's people 2, 3 and 4, with 5, 4 and 3 photos, in files named PERSON-PHOTO.png."""
    folder = tmp_path / "photos"
    (folder / "2024").mkdir(parents=True)
    for person, count in ((2, 5), (3, 4), (4, 3)):
        for photo in range(1, count + 1):
            orl_photo(person, photo).save(folder / "2024" / f"{person}-{photo}.png")
    return folder
