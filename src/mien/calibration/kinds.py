"""The structure of a population of faces, from embeddings alone: who is shown twice, and who look alike."""

import warnings

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from mien.arrays import Floats
from mien.calibration.strangers import Faces

MOST_KINDS = 64
PEOPLE_A_KIND = 20
NEIGHBOURS = 16
ROWS_AT_ONCE = 512
LEANING_FROM = (2, 1)
"""In standard deviations along a kind's direction, for ordinary and for poor faces. Most adults stay under 2."""
REPEAT_FROM = 2.3
"""Two faces are one person if their cosine is this many times what the closest 1 in 200 others reach with them."""


def merge_repeats(faces: Faces) -> np.ndarray:
    """`faces.people`, with one number for those who are plainly one person. The bar is higher where it is crowded."""
    embeddings, people = faces.originals.embeddings, faces.people
    firsts, seconds, bars = [], [], np.empty(len(people), np.float32)
    blocks = _blocks(len(people))
    for rows in blocks:
        others = np.where(people[rows, None] == people, -1, embeddings[rows] @ embeddings.T)
        bars[rows] = REPEAT_FROM * np.quantile(others, 1 - 1 / 200, axis=1)
    for rows in blocks:
        row, column = np.nonzero(embeddings[rows] @ embeddings.T > (bars[rows, None] + bars) / 2)
        firsts += people[rows[row]].tolist()
        seconds += people[column].tolist()
    links = coo_array((np.ones(len(firsts)), (firsts, seconds)), shape=(people.max() + 1,) * 2)
    return np.asarray(connected_components(links, directed=False)[1][people])


def find_kinds(faces: Faces) -> Floats:
    """`Calibration.kinds`. A face leans towards a kind by how far it passes `LEANING_FROM` in that direction."""
    faces = faces.take(np.unique(faces.people, return_index=True)[1])
    count = min(MOST_KINDS, len(faces.people) // PEOPLE_A_KIND)
    centre = faces.originals.embeddings.mean(0)
    populations = []
    for (embeddings, _), bar in zip((faces.originals, faces.degraded), LEANING_FROM, strict=True):
        points = embeddings - centre
        members = _clusters(points, count)
        directions = points.T @ members
        # A cluster's own members would overstate the spread along it.
        spreads = np.sqrt(np.sum((points @ directions) ** 2 * (1 - members), 0) / len(points))
        directions /= spreads + 1e-6
        # A face less like the mean than most of these gets no further credit: it may be like some other mean.
        mean = embeddings.mean(0)
        bars = np.append(np.quantile(faces.originals.embeddings @ mean, 0.2), centre @ directions + bar)
        populations.append(np.vstack([np.column_stack([mean, directions]), bars]))
    return np.array(populations, np.float16).astype(np.float32)


def _clusters(points: Floats, count: int) -> Floats:
    """Which of `count` clusters of look-alikes each face is in, as (N, count) of 0 and 1.

    Most of an embedding is the person's own, and k-means loses small groups in that noise. So it runs on each face's
    neighbourhood: the mean of the closest other people, taken twice over.
    """
    neighbours = np.empty((len(points), NEIGHBOURS), np.intp)
    for rows in _blocks(len(points)):
        remoteness = -points[rows] @ points.T
        remoteness[np.arange(len(rows)), rows] = np.inf
        neighbours[rows] = np.argpartition(remoteness, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
    smoothed = points
    for _ in range(2):
        smoothed = np.concatenate([smoothed[neighbours[rows]].mean(1) for rows in _blocks(len(points))])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return np.eye(count, dtype=np.float32)[KMeans(count, n_init=1, random_state=0).fit_predict(smoothed)]


def _blocks(count: int) -> list[np.ndarray]:
    return np.array_split(np.arange(count), count // ROWS_AT_ONCE + 1)
