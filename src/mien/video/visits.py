"""From tracks to visits: when to search the gallery, so that the stranger rate holds for a whole visit."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NotRequired

from mien.records import MatchRecord, match_record
from mien.results import Face, Match
from mien.video.tracking import Track


@dataclass(frozen=True, eq=False)
class Visit(Match):
    """One person's stay in view. `face` is from the best frame, and the verdict is on `fused`."""

    fused: Face = field(repr=False)
    """`face`, with the embedding and quality of the whole visit. `Engine.normalize` takes it."""
    source: str
    start: float
    """Seconds from the source's first frame to the first sight of the face."""
    end: float
    started_at: datetime | None
    """The same by the clock, if the source is live."""
    ended_at: datetime | None
    frames: int
    """How many of the frames that were looked at showed the face."""

    @property
    def id(self) -> str:
        """Tells this visit from any other. Reading a file again gives the same ids."""
        times = f"{self.start:.3f} {self.started_at}".encode()
        return hashlib.sha256(times + self.face.crop.tobytes()).hexdigest()[:16]


class VisitRecord(MatchRecord):
    """A visit's best face, and the verdict on the whole visit. `start` and `end` are seconds from the source's first
    frame, and `started_at` and `ended_at` the same in ISO 8601, if the source is live."""

    id: str
    source: str
    start: float
    end: float
    started_at: str | None
    ended_at: str | None
    frames: int
    crop: NotRequired[str]
    """The paths of the pictures that were saved."""
    normalized: NotRequired[str]


def visit_record(visit: Visit) -> VisitRecord:
    return {
        "id": visit.id,
        "source": visit.source,
        "start": round(visit.start, 2),
        "end": round(visit.end, 2),
        "started_at": visit.started_at.isoformat(timespec="seconds") if visit.started_at else None,
        "ended_at": visit.ended_at.isoformat(timespec="seconds") if visit.ended_at else None,
        "frames": visit.frames,
        **match_record(visit),
    }


@dataclass
class _Inquiry:
    """How far the naming of one track has come."""

    looks: int = 0
    weight: float = 0.0
    """The track's weight, and its best frame's quality, at the last look."""
    quality: float = 0.0
    match: Match | None = None
    reported: bool = False


class Namer:
    """Names tracks by `match(faces, attempts)`, which is `Gallery.match`.

    Every search is a chance to name a stranger, so searches are rationed. The one at a track's end has the full
    stranger rate. Looks at a track still in view take 1/2, 1/6, 1/12, ... of the rate, which sum to the whole however
    long it stays. With `early`, the first look that finds a name makes the visit, and the last search has only the
    share that the looks have left.
    """

    def __init__(self, match: Callable[[Sequence[Face], int], list[Match]], source: str, early: bool) -> None:
        self._match, self._source, self._early = match, source, early
        self._inquiries: dict[int, _Inquiry] = {}

    def look(self, track: Track) -> tuple[Match, Visit | None]:
        """Who a track in view is so far, and its visit if that is due now. It searches only when there is news."""
        inquiry = self._inquiries[min(track.ids)] = self._take_inquiry(track)
        is_news = track.weight >= 2 * inquiry.weight or track.best.quality >= inquiry.quality + 0.05
        if inquiry.match and (inquiry.match.name or not is_news):
            return inquiry.match, None
        inquiry.looks, inquiry.weight, inquiry.quality = inquiry.looks + 1, track.weight, track.best.quality
        inquiry.match = match = self._search(track, inquiry.looks * (inquiry.looks + 1))
        inquiry.reported = self._early and match.name is not None
        return match, self._visit(track, match) if inquiry.reported else None

    def conclude(self, track: Track) -> Visit | None:
        """The visit of a track that has ended, unless it was none or has been given already."""
        inquiry = self._take_inquiry(track)
        if not track.is_visit or inquiry.reported:
            return None
        return self._visit(track, self._search(track, inquiry.looks + 1 if self._early else 1))

    def _take_inquiry(self, track: Track) -> _Inquiry:
        """Tracks that turned out to be one person make one visit, with one ration of looks."""
        found = [self._inquiries.pop(key) for key in sorted(track.ids.intersection(self._inquiries))]
        furthest = max(found, key=lambda inquiry: inquiry.reported, default=_Inquiry())
        return replace(furthest, looks=sum(inquiry.looks for inquiry in found))

    def _search(self, track: Track, attempts: int) -> Match:
        """People seen together are matched as the faces of one picture are, so that no two get one name."""
        (match,) = self._match([track.fused], attempts)
        return self._match([track.fused, *track.others], attempts)[0] if match.name and track.others else match

    def _visit(self, track: Track, match: Match) -> Visit:
        return Visit(
            **vars(replace(match, face=track.best)),
            fused=track.fused,
            source=self._source,
            start=track.start,
            end=track.end,
            started_at=track.started_at,
            ended_at=track.ended_at,
            frames=track.frames,
        )
