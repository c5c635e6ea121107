"""What mien is measured against: YuNet through OpenCV, and MobileFaceNet through ONNX Runtime or OpenVINO."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from mien.vision.alignment import CROP_SIDE, TEMPLATE, fit_similarity


def yunet(models, min_score=0.7):
    return cv2.FaceDetectorYN.create(str(Path(models) / "face_detection_yunet_2023mar.onnx"), "", (320, 320), min_score)


class Baseline:
    """`models` holds face_detection_yunet_2023mar.onnx and mbf.onnx. Threading is each library's default."""

    def __init__(self, models, threads=None, min_score=0.7):
        self.detector = yunet(models, min_score)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        self.encoder = onnxruntime.InferenceSession(Path(models) / "mbf.onnx", options)

    def encode(self, planes):
        return self.encoder.run(None, {"input": planes})[0][0]

    def locate(self, bgr):
        """Rows of x, y, width, height, five landmarks and score."""
        self.detector.setInputSize(bgr.shape[1::-1])
        rows = self.detector.detect(bgr)[1]
        return [] if rows is None else rows

    def embed(self, bgr, row):
        crop = cv2.warpAffine(bgr, fit_similarity(row[4:14].reshape(5, 2), TEMPLATE), (CROP_SIDE, CROP_SIDE))
        planes = cv2.dnn.blobFromImage(crop, 1 / 127.5, mean=(127.5,) * 3, swapRB=True)
        embedding = self.encode(planes)
        return embedding / np.linalg.norm(embedding)

    def detect(self, bgr):
        """Each face's box, as xyxy, and unit embedding."""
        return [(np.r_[row[:2], row[:2] + row[2:4]], self.embed(bgr, row)) for row in self.locate(bgr)]


def on_openvino(models, hint):
    """MobileFaceNet for "LATENCY" or "THROUGHPUT", in the fastest precision that OpenVINO picks for this processor.

    `pip install --no-deps openvino` leaves out its telemetry.
    """
    import openvino

    core = openvino.Core()
    model = core.read_model(Path(models) / "mbf.onnx")
    model.reshape([1, 3, CROP_SIDE, CROP_SIDE])
    return core.compile_model(model, "CPU", {"PERFORMANCE_HINT": hint})


class TunedPeer(Baseline):
    """The baseline's two networks, with the encoder on OpenVINO."""

    def __init__(self, models, compiled=None):
        self.detector = yunet(models)
        self.request = (compiled or on_openvino(models, "LATENCY")).create_infer_request()

    def encode(self, planes):
        return self.request.infer(planes, share_inputs=True)[0][0]


class TunedPeerInBulk:
    """One picture a core, with OpenVINO on its throughput setting."""

    def __init__(self, models, cores):
        compiled, self.local = on_openvino(models, "THROUGHPUT"), threading.local()
        self.pool = ThreadPoolExecutor(
            cores, initializer=lambda: setattr(self.local, "peer", TunedPeer(models, compiled))
        )

    def detect_many(self, pictures, read):
        threads = cv2.getNumThreads()
        cv2.setNumThreads(1)
        try:
            return list(self.pool.map(lambda picture: self.local.peer.detect(read(picture)), pictures))
        finally:
            cv2.setNumThreads(threads)
