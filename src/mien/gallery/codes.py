"""Embeddings at one byte a number, which is enough to draw up a shortlist, and the table that keeps them in blocks.

Embeddings lie scattered among the crops, and reading 100,000 of them takes seconds. So each run of 256 face ids, once
it is complete, is also kept as one row of codes. Nothing depends on a block: without it, the embeddings are read.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from mien.arrays import Floats
from mien.gallery.database import Database

Codes = NDArray[np.uint8]
Ids = NDArray[np.int64]

BLOCK_FACES = 256
SPREAD = 6
"""Codes reach this many standard deviations of a unit vector's numbers. It is part of the gallery's format."""


def to_codes(embeddings: Floats) -> Codes:
    return np.clip(np.rint(embeddings * _scale(embeddings.shape[-1]) + 128), 0, 255).astype(np.uint8)


def from_codes(codes: Codes) -> Floats:
    embeddings = np.subtract(codes, 128, dtype=np.float32)
    embeddings /= _scale(codes.shape[-1])
    return embeddings


class Blocks:
    def __init__(self, database: Database) -> None:
        self._database, self._run = database, database.run

    def read(self, encoder: str, after: int, until: int) -> Iterator[tuple[Ids, Codes]]:
        """The ids and codes of a range of faces, in order."""
        while after < until:
            block, begun = divmod(after, BLOCK_FACES)
            end = min((block + 1) * BLOCK_FACES, until)
            sql = "SELECT faces, codes FROM mien_blocks WHERE block = ? AND encoder = ?"
            rows = self._run(sql, block, encoder) if not begun and end - after == BLOCK_FACES else []
            if found := _unpack(*rows[0]) if rows else self._from_embeddings(encoder, after, end):
                yield found
            after = end

    def gaps(self, encoder: str, after: int, until: int) -> Iterator[tuple[int, int]]:
        """The parts of a range of faces that no block covers. Only there can an embedding be missing."""
        sql = "SELECT block FROM mien_blocks WHERE block >= ? AND block < ? AND encoder = ? ORDER BY block"
        for (block,) in self._run(sql, after // BLOCK_FACES, until // BLOCK_FACES, encoder):
            start, end = span(block)
            if after < start:
                yield after, start
            after = end
        yield after, until

    def seal(self, encoder: str, block: int) -> None:
        """Keep a block whose faces all have their embeddings."""
        self._replace(encoder, block, self._from_embeddings(encoder, *span(block)))

    def remove(self, face: int) -> None:
        (block,) = blocks_of([face])
        for encoder, *packed in self._run("SELECT encoder, faces, codes FROM mien_blocks WHERE block = ?", block):
            ids, codes = _unpack(*packed)
            others = ids != face
            self._replace(encoder, block, (ids[others], codes[others]) if others.any() else None)

    def _replace(self, encoder: str, block: int, content: tuple[Ids, Codes] | None) -> None:
        self._run("DELETE FROM mien_blocks WHERE block = ? AND encoder = ?", block, encoder)
        if content:
            sql = "INSERT INTO mien_blocks (block, encoder, faces, codes) VALUES (?, ?, ?, ?)"
            self._run(sql, block, encoder, content[0].astype("<i8").tobytes(), content[1].tobytes())

    def _from_embeddings(self, encoder: str, after: int, until: int) -> tuple[Ids, Codes] | None:
        sql = "SELECT face, embedding FROM mien_encodings WHERE face > ? AND face <= ? AND encoder = ? ORDER BY face"
        if not (rows := self._run(sql, after, until, encoder)):
            return None
        faces, values = zip(*rows, strict=True)
        return np.array(faces, np.int64), to_codes(self._database.unpack_vectors(values))


def blocks_of(faces: Iterable[int]) -> set[int]:
    return {(face - 1) // BLOCK_FACES for face in faces}


def span(block: int) -> tuple[int, int]:
    """A block has the ids above the first of these, up to the second."""
    return block * BLOCK_FACES, (block + 1) * BLOCK_FACES


def _unpack(faces: bytes, codes: bytes) -> tuple[Ids, Codes]:
    ids = np.frombuffer(faces, "<i8")
    return ids, np.frombuffer(codes, np.uint8).reshape(len(ids), -1)


def _scale(dimensions: int) -> np.float32:
    return np.float32(127 * dimensions**0.5 / SPREAD)
