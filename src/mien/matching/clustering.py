"""Grouping faces by person, with no names given.

Clear faces are merged bottom up. Two groups join if both of these hold, each at a calibrated threshold:

- their mean faces match as `identify` would demand among this many groups, so that a larger library offers a
  stranger no more chances to slip in. A large group is likelier to own a face, and has a larger share of that rate;
- the average pair of faces across them is alike too. Means of many faces lose their noise, and those of look-alikes
  draw close; this test does not ease as groups grow.

Poor faces then join the finished groups one by one, and change nothing about them.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mien.arrays import Floats, unit
from mien.matching.decisions import Matcher, Policy
from mien.matching.linking import cosine_matcher
from mien.matching.neighbours import Indices, lengths, nearest
from mien.matching.templates import fusion_weights
from mien.packs.manifest import Pack
from mien.results import Encodings

UNGROUPED = -1
SHARED_PHOTOS = 0.1
"""Groups that meet in one photo are two people, unless it is in at most this share of the smaller one's photos:
then the photo is a collage or holds a mirror, and its second face is left out."""
AVERAGE_EASING = 10
"""An average over many pairs varies less than one pair does, so it is held to this many times `verify`'s rate."""
PAIRS_AT_ONCE = 20_000
ROUNDS = 20


def group_faces(faces: Encodings, photos: Indices, pack: Pack, policy: Policy) -> Indices:
    """A group's label for each face, or UNGROUPED. `photos` numbers the photo that each face is in.

    No group holds two faces of one photo. The embeddings may be half precision.
    """
    matcher = cosine_matcher(pack, policy)
    eased = replace(policy, false_match_rate=min(AVERAGE_EASING * policy.false_match_rate, 0.5))
    groups = _Groups(faces, photos, matcher, cosine_matcher(pack, eased))
    is_clear = np.array([matcher.is_clear(quality) for quality in faces.qualities.tolist()], bool)
    roots = changed = np.flatnonzero(is_clear)
    for _ in range(ROUNDS):
        groups.merge(roots, changed)
        roots, changed = groups.remaining(roots)
        if not len(changed):
            break
    groups.admit(np.flatnonzero(~is_clear), roots)
    # A clear face that lost its place to another of its photo stands alone, under a label that no root has.
    labels = np.where(is_clear, len(photos) + np.arange(len(photos)), UNGROUPED)
    for root in roots.tolist():
        labels[list(groups.members[root].values())] = root
    return labels


class _Groups:
    """Every face starts as a group. A group is known by its root, the row that holds its sums.

    The sums are those of `fuse`, kept as the groups grow.
    """

    def __init__(self, faces: Encodings, photos: Indices, for_means: Matcher, for_averages: Matcher) -> None:
        self.members: list[dict[int, int]] = [{photo: face} for face, photo in enumerate(photos.tolist())]
        """For each root, its face in each of its photos."""
        self._faces, self._for_means, self._for_averages = faces, for_means, for_averages
        self._parents = list(range(len(photos)))
        self._weights = fusion_weights(faces.qualities.astype(np.float32))
        self._weight_sums: Floats = self._weights.copy()
        self._sums = np.multiply(faces.embeddings, self._weights[:, None], dtype=np.float32)
        self._quality_sums: Floats = np.multiply(faces.qualities, self._weights, dtype=np.float32)
        self._sizes = np.ones(len(photos), np.float32)
        self._grown: set[int] = set()

    def merge(self, roots: Indices, changed: Indices) -> None:
        """One round: join groups to those that the last round changed, along the strongest links first."""
        self._grown.clear()
        for one, other, for_means, for_pairs in self._links(roots, changed, len(roots)):
            one, other = self._root(one), self._root(other)
            if one == other:
                continue
            # Either may have grown since the link was found, so it is tested on what they are now.
            a, b = self._sums[one], self._sums[other]
            weight = self._weight_sums[one] * self._weight_sums[other]
            if a @ b >= max(for_means * math.sqrt((a @ a) * (b @ b)), for_pairs * weight):
                self._join(*sorted((one, other), key=self._sizes.__getitem__, reverse=True))

    def remaining(self, roots: Indices) -> tuple[Indices, Indices]:
        """Which of `roots` still are, and which of those grew in the last round."""
        still = [root for root in roots.tolist() if self._parents[root] == root]
        return np.array(still, np.intp), np.array([root for root in still if root in self._grown], np.intp)

    def admit(self, faces: Indices, roots: Indices) -> None:
        """Put each face in the best group that it matches and that has no face of its photo."""
        admitted = set()
        for face, root, _, _ in self._links(faces, roots, len(roots)):
            if face not in admitted and self.members[face].keys().isdisjoint(self.members[root].keys()):
                self.members[root].update(self.members[face])
                admitted.add(face)

    def _links(self, queries: Indices, roots: Indices, groups: int) -> Iterator[tuple[int, int, float, float]]:
        """Neighbours that pass both tests, the strongest first, each pair with its two thresholds."""
        one, other, cosines = nearest(self._sums, queries, roots)
        agreement = lengths(self._sums) / self._weight_sums
        order = np.argsort(-cosines, kind="stable")
        for start in range(0, len(order), PAIRS_AT_ONCE):
            part = order[start : start + PAIRS_AT_ONCE]
            a, b = self._means(one[part]), self._means(other[part])
            for_means, for_pairs = np.empty(len(part), np.float32), self._for_averages.thresholds(a, b)
            doublings = np.log2(np.maximum(self._sizes[one[part]], self._sizes[other[part]])).astype(int)
            for doubling in np.unique(doublings).tolist():
                alike, comparisons = doublings == doubling, min(groups, len(self._sizes) >> doubling)
                for_means[alike] = self._for_means.thresholds(a.take(alike), b.take(alike), comparisons)
            average = cosines[part] * agreement[one[part]] * agreement[other[part]]
            passed = (cosines[part] >= for_means) & (average >= for_pairs)
            columns = one[part], other[part], for_means, for_pairs
            yield from zip(*(column[passed].tolist() for column in columns), strict=True)

    def _means(self, roots: Indices) -> Encodings:
        return Encodings(unit(self._sums[roots]), self._quality_sums[roots] / self._weight_sums[roots])

    def _root(self, face: int) -> int:
        while self._parents[face] != face:
            face = self._parents[face]
        return face

    def _join(self, larger: int, smaller: int) -> None:
        kept, added = self.members[larger], self.members[smaller]
        shared = [photo for photo in added if photo in kept]
        if len(shared) > SHARED_PHOTOS * len(added):
            return
        self._parents[smaller] = larger
        self._grown.add(larger)
        for totals in (self._sums, self._quality_sums, self._weight_sums, self._sizes):
            totals[larger] += totals[smaller]
        for photo in shared:
            rivals = [kept[photo], added[photo]]
            fits: Floats = self._faces.embeddings[rivals] @ self._sums[larger]
            added[photo] = rivals[int(fits.argmax())]
            loser = rivals[1 - int(fits.argmax())]
            weight = self._weights[loser]
            self._sums[larger] -= weight * self._faces.embeddings[loser]
            self._quality_sums[larger] -= weight * self._faces.qualities[loser]
            self._weight_sums[larger] -= weight
            self._sizes[larger] -= 1
        kept.update(added)
        self.members[smaller] = {}
