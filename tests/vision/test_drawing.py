import numpy as np
import pytest

from mien.vision.drawing import COLOURS, Label, draw_labels

BLACK = np.zeros((200, 300, 3), np.uint8)


def drawn(text, box=(100, 80, 160, 150), ground=BLACK):
    return draw_labels(ground, [Label(np.array(box, np.float32), text, "same")])


def test_the_box_surrounds_the_face_on_a_copy():
    picture = drawn("")
    assert tuple(picture[115, 98]) == COLOURS["same"]
    assert not picture[82:148, 102:158].any() and not BLACK.any()


@pytest.mark.parametrize("name", ["Ada", "José", "김 민수", "محمد", "🙂", "a\nb\0\udcff", "\u200d", "x" * 500])
@pytest.mark.parametrize("box", [(100, 80, 160, 150), (0, 0, 20, 20), (290, 190, 300, 200), (0, 0, 300, 200)])
def test_any_name_is_drawn_inside_the_picture(name, box):
    assert (drawn(name, box) != drawn("", box)).any()


def test_a_picture_smaller_than_the_label():
    assert drawn("Ada", (0, 0, 1, 1), BLACK[:2, :2]).shape == (2, 2, 3)
