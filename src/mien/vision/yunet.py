"""YuNet (Wu, Peng and Yu, 2023): the hub packs' detector, and the built-in detector's teacher."""

import cv2
import numpy as np

from mien.arrays import Pixels
from mien.vision.boxes import Detections, suppress
from mien.vision.pictures import Picture
from mien.vision.runtime import Network

STRIDES = (8, 16, 32)
LONGEST_SIDE = 1920


class YuNet:
    min_score = 0.7
    sure_score = 0.8

    def __init__(self, network: Network) -> None:
        self._network = network

    def scan(self, picture: Picture, min_score: float) -> Detections:
        fixed_side = self._network.session.get_inputs()[0].shape[-1]
        side = fixed_side if isinstance(fixed_side, int) else None
        scale = min(1.0, (side or LONGEST_SIDE) / max(picture.width, picture.height))
        size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
        pixels = np.asarray(cv2.resize(picture.level(), size, interpolation=cv2.INTER_AREA), np.uint8)
        boxes, landmarks, scores = self._run(pixels, side, min_score)
        return suppress(Detections(boxes / np.float32(scale), landmarks / np.float32(scale), scores), 0.3)

    def follow(self, picture: Picture, earlier: Detections, min_score: float) -> Detections:
        return self.scan(picture, min_score)

    def _run(self, pixels: Pixels, side: int | None, min_score: float) -> Detections:
        height, width = (side or -(-length // 32) * 32 for length in pixels.shape[:2])
        padded = np.pad(pixels, ((0, height - pixels.shape[0]), (0, width - pixels.shape[1]), (0, 0)))
        outputs = self._network(self._network.prepare(padded[None]))
        parts = []
        for index, stride in enumerate(STRIDES):
            is_face, is_object, box, points = (output[0] for output in outputs[index :: len(STRIDES)])
            scores = np.sqrt(np.clip(is_face * is_object, 0, 1))[:, 0]
            (kept,) = np.nonzero(scores >= min_score)
            cells = np.stack([kept % (width // stride), kept // (width // stride)], -1).astype(np.float32)
            centres, halves = (cells + box[kept, :2]) * stride, np.exp(box[kept, 2:]) * stride / 2
            landmarks = (cells[:, None] + points[kept].reshape(-1, 5, 2)) * stride
            parts.append((np.hstack([centres - halves, centres + halves]), landmarks, scores[kept]))
        return Detections.joined(parts)
