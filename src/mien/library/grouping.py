"""`cluster`: a folder of photos in, numbered and named groups out."""

import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mien.arrays import unit
from mien.engine import Engine
from mien.errors import MienError
from mien.gallery import Gallery
from mien.library.cache import cache_file, open_cache
from mien.library.groups import Group, Library, PhotoFace
from mien.library.reading import photos_in, refresh
from mien.matching.clustering import UNGROUPED, group_faces
from mien.matching.neighbours import Indices, positions_by_value
from mien.results import Encodings

NAMED_AT_ONCE = 256


class Claim(NamedTuple):
    """The name that the gallery's search gives one face."""

    name: str | None
    similarity: float


def cluster(
    folder: str | os.PathLike[str],
    gallery: Gallery | None = None,
    *,
    engine: Engine | None = None,
    cache: str | os.PathLike[str] | None = None,
) -> Library:
    """Group the photos in a folder by person. With a gallery, its engine is used and its people get their names.

    The photos are only read. What is found in them goes to the file `cache`, by default in the user's cache folder,
    so that a later call reads only those that are new or changed.
    """
    if gallery and engine and engine is not gallery.engine:
        raise MienError("give either a gallery or an engine: a gallery brings its own")
    folder = Path(folder)
    photos = photos_in(folder)
    engine = gallery.engine if gallery else engine or Engine()
    cache_path = Path(cache or cache_file(folder))
    with open_cache(cache_path) as store:
        read, errors = refresh(store, folder, photos, engine)
        ids, paths, boxes, encodings = store.faces(engine.encoder.dimensions)
        photo_numbers = {path: number for number, path in enumerate(dict.fromkeys(paths))}
        photo_of = np.array([photo_numbers[path] for path in paths], np.intp)

        labels = group_faces(encodings, photo_of, engine.pack, engine.matcher.policy)
        loose, *labelled = positions_by_value(labels - UNGROUPED, 1)
        unnamed = [_typical_first(rows, encodings) for rows in labelled if len(rows)]
        named = _named(unnamed, encodings, photo_of, gallery)
        named.sort(key=lambda group: (-len(group[1]), group[0] is None))

        members = [[ids[row] for row in rows.tolist()] for _, rows in named]
        numbers, highest = _numbered(members, *store.numbers())
        store.show(zip(numbers, members, strict=True), highest)

    full_paths = [folder / path for path in photo_numbers]

    def faces(rows: Indices) -> tuple[PhotoFace, ...]:
        return tuple(
            PhotoFace(full_paths[photo_of[i]], boxes[i], float(encodings.qualities[i]), ids[i]) for i in rows.tolist()
        )

    groups = tuple(Group(number, name, faces(rows)) for number, (name, rows) in zip(numbers, named, strict=True))
    return Library(folder, groups, faces(loose), len(photos), read, tuple(errors), cache_path)


def _typical_first(rows: Indices, encodings: Encodings) -> Indices:
    embeddings, qualities = encodings.embeddings[rows].astype(np.float32), encodings.qualities[rows]
    return rows[np.argsort(-qualities * (embeddings @ (qualities @ embeddings)), kind="stable")]


def _named(
    groups: list[Indices], encodings: Encodings, photo_of: Indices, gallery: Gallery | None
) -> list[tuple[str | None, Indices]]:
    """A group takes the name of its most typical face, and a face that the gallery names otherwise leaves it.

    Groups of one name become one. Where two share a photo, only the one that fits the name better has it.
    """
    if gallery is None or not groups or not gallery.totals().faces:
        return [(None, rows) for rows in groups]
    claims = _claims(np.concatenate(groups), encodings, gallery)
    # Each group's faces by photo, under its name or else its place in `groups`.
    members: dict[str | int, dict[int, int]] = defaultdict(dict)
    strays = []
    for index, rows in sorted(enumerate(groups), key=lambda group: -claims[group[1][0]].similarity):
        name, faces = claims[rows[0]].name, dict(zip(photo_of[rows].tolist(), rows.tolist(), strict=True))
        key = name if name and members[name].keys().isdisjoint(faces) else index
        members[key] |= faces
        strays += [(row, key) for row in faces.values() if claims[row].name not in (None, name)]
    alone = []
    for row, key in sorted(strays, key=lambda stray: -claims[stray[0]].similarity):
        photo, (name, similarity) = int(photo_of[row]), claims[row]
        rival = members[str(name)].get(photo)
        if rival is not None and claims[rival].name == name and claims[rival].similarity >= similarity:
            continue
        if members[key].get(photo) == row:
            del members[key][photo]
        members[str(name)][photo] = row
        alone += [] if rival is None else [rival]
    named = [
        (key if isinstance(key, str) else None, _typical_first(np.array(list(faces.values())), encodings))
        for key, faces in members.items()
        if faces
    ]
    placed = {row for faces in members.values() for row in faces.values()}
    return named + [(None, np.array([row])) for row in alone if row not in placed]


def _claims(rows: Indices, encodings: Encodings, gallery: Gallery) -> dict[int, Claim]:
    claims = {}
    for start in range(0, len(rows), NAMED_AT_ONCE):
        some = rows[start : start + NAMED_AT_ONCE]
        queries = Encodings(unit(encodings.embeddings[some].astype(np.float32)), encodings.qualities[some])
        for row, closest in zip(some.tolist(), gallery.candidates(queries), strict=True):
            passed = (Claim(each.name, each.verdict.similarity) for each in closest if each.verdict.decision == "same")
            claims[row] = next(passed, Claim(None, -1))
    return claims


def _numbered(groups: list[list[int]], earlier: dict[int, int], highest: int) -> tuple[list[int], int]:
    """A number goes to the group that now holds most of its faces. Every other group gets one never used before."""
    sizes = Counter(earlier.values())
    numbers = []
    for faces in groups:
        held = Counter(earlier[face] for face in faces if face in earlier).most_common()
        number = next((number for number, count in held if 2 * count > sizes[number]), highest + 1)
        highest = max(highest, number)
        numbers.append(number)
    return numbers, highest
