"""From tracks to visits: who it was, decided so that the stranger rate holds for a whole visit."""

import hashlib
from dataclasses import dataclass, field, replace
from datetime import datetime
from weakref import WeakKeyDictionary

from mien.gallery import Gallery
from mien.records import Record, match_record
from mien.results import Face, Match
from mien.video.tracks import Track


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


def visit_record(visit: Visit) -> Record:
    return {
        "id": visit.id,
        "source": visit.source,
        "start": round(visit.start, 2),
        "end": round(visit.end, 2),
        "started_at": visit.started_at and visit.started_at.isoformat(timespec="seconds"),
        "ended_at": visit.ended_at and visit.ended_at.isoformat(timespec="seconds"),
        "frames": visit.frames,
    } | match_record(visit)


@dataclass
class _Inquiry:
    """How far the naming of one track has come."""

    looks: int = 0
    weight: float = 0.0
    """The track's evidence at the last look."""
    quality: float = 0.0
    match: Match | None = None
    reported: bool = False
    taken: dict[str, float] = field(default_factory=dict)
    """Names that went to people seen beside this one, and with what similarity."""


class Namer:
    """Names tracks. Every search of the gallery is a chance to name a stranger, so the searches are rationed.

    The decision at a track's end is one search, at the full stranger rate. Looks at a track still in view take
    1/2, 1/6, 1/12, ... of the rate, which sum to the whole however long it stays. With `early`, the first look
    that finds a name makes the event, and the last decision has only the share that the looks have left.
    """

    def __init__(self, gallery: Gallery, source: str, early: bool) -> None:
        self._gallery, self._source, self._early = gallery, source, early
        self._inquiries: WeakKeyDictionary[Track, _Inquiry] = WeakKeyDictionary()

    def look(self, track: Track) -> Visit | None:
        """Search again if the track has shown much more. Gives the visit if its event is due now."""
        inquiry = self._inquiry(track)
        quality = track.evidence.best.quality
        is_news = track.evidence.weight >= 2 * inquiry.weight or quality >= inquiry.quality + 0.05
        if not track.is_visit or not is_news or (inquiry.match and inquiry.match.name):
            return None
        inquiry.looks, inquiry.weight, inquiry.quality = inquiry.looks + 1, track.evidence.weight, quality
        inquiry.match = self._match(track, inquiry.looks * (inquiry.looks + 1))
        return self._report(track, inquiry.match) if self._early and inquiry.match.name else None

    def so_far(self, track: Track) -> Match | None:
        """The outcome of the last look."""
        return self._inquiry(track).match

    def conclude(self, track: Track) -> Visit | None:
        """The event for a track that has ended, unless it was no visit or has had its event."""
        inquiry = self._inquiry(track)
        if not track.is_visit or inquiry.reported:
            return None
        return self._report(track, self._match(track, inquiry.looks + 1 if self._early else 1))

    def merge(self, kept: Track, absorbed: Track) -> None:
        """Two tracks have turned out to be one visit, which has one event and one ration of looks."""
        ours, theirs = self._inquiry(kept), self._inquiry(absorbed)
        ours.looks += theirs.looks
        ours.taken |= theirs.taken
        if theirs.reported:
            ours.reported, ours.match = True, theirs.match

    def _inquiry(self, track: Track) -> _Inquiry:
        return self._inquiries.setdefault(track, _Inquiry())

    def _match(self, track: Track, attempts: int) -> Match:
        """People seen together are different people, so a name goes to the one who fits it best."""
        (match,) = self._gallery.match([track.fused_face], attempts=attempts)
        if match.name and (rivals := [other.fused_face for other in track.companions if other.is_visit]):
            match = self._gallery.match([match.face, *rivals], attempts=attempts)[0]
        if match.name and self._inquiry(track).taken.get(match.name, -1) >= match.similarity:
            is_clear = self._gallery.engine.matcher.is_clear(match.face.quality)
            return replace(match, name=None, decision="different" if is_clear else "unsure")
        return match

    def _report(self, track: Track, match: Match) -> Visit:
        self._inquiry(track).reported = True
        if match.name:
            for companion in track.companions:
                self._inquiry(companion).taken[match.name] = match.similarity
        return Visit(
            **vars(replace(match, face=track.evidence.best)),
            fused=match.face,
            source=self._source,
            start=track.first.time,
            end=track.last.time,
            started_at=track.first.clock,
            ended_at=track.last.clock,
            frames=track.frames,
        )
