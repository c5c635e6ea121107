import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from mien.vision.pose import HEAD, poses
from scenes import orl_photo


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.floats(-80, 80), st.floats(-50, 50), st.floats(-170, 170), st.floats(0.1, 20), st.floats(-500, 500))
def test_a_turned_head_gives_back_its_angles_wherever_it_stands(yaw, pitch, roll, scale, shift):
    # x runs to the right, y down and z towards the camera.
    turn = Rotation.from_euler("yxz", [yaw, pitch, roll], degrees=True)
    landmarks = turn.apply(HEAD - HEAD.mean(0))[:, :2] * scale + shift
    assert poses(landmarks[None].astype(np.float32))[0] == pytest.approx([yaw, pitch, roll], abs=0.2)


def test_a_real_face_leans_with_its_picture_and_looks_the_other_way_in_a_mirror(engine):
    photo = max((orl_photo(1, number) for number in range(1, 11)), key=lambda p: abs(engine.main_face(p).pose.yaw))
    pose = engine.main_face(photo).pose
    assert abs(pose.yaw) > 12 and engine.main_face(photo.transpose(0)).pose.yaw == pytest.approx(-pose.yaw, abs=10)
    assert engine.main_face(photo.rotate(-30, expand=True)).pose.roll == pytest.approx(pose.roll + 30, abs=5)
