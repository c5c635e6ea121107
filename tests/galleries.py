"""Faces and engines for testing a gallery."""

from dataclasses import replace

import numpy as np

import mien
from mien.arrays import unit
from mien.packs.writing import files_of, new_file, write_pack


def made_up(like, seed):
    """A stranger to everyone, without the cost of a real one: `like` with a random embedding and crop."""
    random = np.random.default_rng(seed)
    embedding = unit(random.standard_normal(len(like.embedding), np.float32))
    return replace(like, embedding=embedding, crop=random.integers(0, 256, like.crop.shape, np.uint8))


def at_cosine(face, cosine, seed=0):
    """A made-up face that has this cosine with `face`."""
    other = made_up(face, seed)
    across = unit(other.embedding - other.embedding @ face.embedding * face.embedding)
    return replace(other, embedding=(cosine * face.embedding + (1 - cosine**2) ** 0.5 * across).astype(np.float32))


class OtherEngine(mien.Engine):
    """An encoder with another hash, whose embeddings are the opposites of the usual ones. It counts re-encodings."""

    def __init__(self, engine, folder):
        files = files_of(engine.pack)
        spec = files["encoder"].spec
        documented = files["encoder"].data + b"\x32\x01x"  # ONNX's doc_string field.
        files["encoder"] = new_file(
            spec.file, documented, kind=spec.kind, licence="", training_data="", preprocessing=spec.preprocessing
        )
        super().__init__(write_pack(folder, "", files, {}), policy=mien.Policy(threshold=0.45))
        usual = self.encoder

        def opposite(crops):
            reading = usual(crops)
            return reading._replace(embeddings=-reading.embeddings)

        opposite.dimensions, opposite.provider = usual.dimensions, usual.provider
        self.encoder = opposite
        self.encoded = 0

    def encode(self, crops):
        self.encoded += len(crops)
        return super().encode(crops)
