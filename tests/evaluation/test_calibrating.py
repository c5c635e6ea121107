import numpy as np
import pytest

import mien
from mien.evaluation.calibrating import write_calibrated_pack
from mien.packs.writing import files_of
from scenes import orl_photo, scene

CROPS = np.array([scene((112, 112), (orl_photo(n // 10 + 1, n % 10 + 1), (10, 0))) for n in range(400)])


def test_enough_labels_give_a_full_refit_even_where_they_repeat_people(engine, orl, tmp_path):
    crops = np.concatenate([CROPS, CROPS[::8, :, ::-1]])
    files = files_of(engine.pack, "encoder")
    pack, notes = write_calibrated_pack(tmp_path / "new", "", files, crops, parent=engine.pack, source="ORL")
    assert notes[0].startswith("Fitted on 450 faces")
    assert pack.spec("population").training_data == "ORL"
    refitted = mien.Engine(pack.folder)
    face = engine.main_face(orl["s01"][0])
    assert refitted.matcher.is_clear(face.quality) and not refitted.matcher.is_clear(0.45)
    assert [refitted.verify(face, other).decision for other in (face, orl["s02"][0])] == ["same", "different"]


@pytest.mark.parametrize("has_parent", [True, False])
def test_under_five_people_nothing_is_fitted(engine, tmp_path, has_parent):
    parent = engine.pack if has_parent else None
    pack, (note,) = write_calibrated_pack(tmp_path / "new", "", files_of(engine.pack), CROPS[:4], "aabb", parent)
    assert pack.calibration == (engine.pack.calibration if has_parent else {})
    assert ("population" in pack.files) == has_parent
    assert "2 people" in note and "448 people" in note
