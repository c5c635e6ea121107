"""The pipeline that mien is measured against: YuNet through OpenCV, and MobileFaceNet through ONNX Runtime."""

from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from mien.vision.alignment import CROP_SIDE, TEMPLATE, fit_similarity


class Baseline:
    """`models` holds face_detection_yunet_2023mar.onnx and mbf.onnx. Threading is each library's default."""

    def __init__(self, models, threads=None, min_score=0.7):
        detector = str(Path(models) / "face_detection_yunet_2023mar.onnx")
        self.detector = cv2.FaceDetectorYN.create(detector, "", (320, 320), min_score)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        self.encoder = onnxruntime.InferenceSession(Path(models) / "mbf.onnx", options)

    def locate(self, bgr):
        """Rows of x, y, width, height, five landmarks and score."""
        self.detector.setInputSize(bgr.shape[1::-1])
        rows = self.detector.detect(bgr)[1]
        return [] if rows is None else rows

    def embed(self, bgr, row):
        crop = cv2.warpAffine(bgr, fit_similarity(row[4:14].reshape(5, 2), TEMPLATE), (CROP_SIDE, CROP_SIDE))
        planes = cv2.dnn.blobFromImage(crop, 1 / 127.5, mean=(127.5,) * 3, swapRB=True)
        embedding = self.encoder.run(None, {"input": planes})[0][0]
        return embedding / np.linalg.norm(embedding)

    def detect(self, bgr):
        """Each face's box, as xyxy, and unit embedding."""
        return [(np.r_[row[:2], row[:2] + row[2:4]], self.embed(bgr, row)) for row in self.locate(bgr)]
