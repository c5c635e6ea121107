"""The models behind the face_recognition package. They need `pip install dlib-bin face_recognition_models`."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np


def has_dlib():
    return bool(find_spec("dlib") and find_spec("face_recognition_models"))


class Dlib:
    """face_recognition's defaults: HOG on the picture enlarged once, five landmarks, and its ResNet."""

    def __init__(self):
        import dlib

        models = Path(find_spec("face_recognition_models").origin).with_name("models")
        self.rectangle = dlib.rectangle
        self.detector = dlib.get_frontal_face_detector()
        self.landmarks = dlib.shape_predictor(str(models / "shape_predictor_5_face_landmarks.dat"))
        self.encoder = dlib.face_recognition_model_v1(str(models / "dlib_face_recognition_resnet_model_v1.dat"))

    def embed(self, rgb, box):
        shape = self.landmarks(rgb, self.rectangle(*map(int, box)))
        return np.array(self.encoder.compute_face_descriptor(rgb, shape))

    def detect(self, bgr):
        rgb = np.ascontiguousarray(bgr[..., ::-1])
        boxes = [(box.left(), box.top(), box.right(), box.bottom()) for box in self.detector(rgb, 1)]
        return [(np.array(box), self.embed(rgb, box)) for box in boxes]
