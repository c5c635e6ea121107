"""Sending each visit to the outputs that the user chose. One that fails holds up none of the others."""

import base64
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mien.engine import Engine
from mien.errors import MienError
from mien.files import write_new
from mien.store.crops import pack_crop
from mien.video.sinks.sheet import AttendanceSheet
from mien.video.sinks.webhook import Webhook
from mien.video.visits import Visit, VisitRecord, visit_record
from mien.vision.normalisation import generated_png

log = logging.getLogger("mien")


class Reporter:
    """`crops` is a folder for each visit's best face; with `normalize`, its normalised face goes there too."""

    def __init__(
        self, engine: Engine, *, sheet: Path | None, crops: Path | None, normalize: bool, webhook: str | None
    ) -> None:
        if normalize and crops is None:
            raise MienError("normalised faces are saved beside the crops, so give a folder for those")
        if normalize:
            engine.pack.spec("decoder")  # Refuse now, rather than at the first visit.
        self.failures = 0
        self._engine, self._crops, self._normalize = engine, crops, normalize
        self._webhook = Webhook(webhook) if webhook else None
        self._sheet = AttendanceSheet(sheet) if sheet else None

    def report(self, visit: Visit) -> VisitRecord:
        """Returns the visit's record, with the paths of any pictures saved."""
        record, crop = visit_record(visit), pack_crop(visit.face.crop).png
        if self._crops:
            with self._tolerated():
                record["crop"] = _saved(self._crops / f"{visit.id}.png", crop)
                if self._normalize:
                    generated = generated_png(self._engine.normalize(visit.fused))
                    record["normalized"] = _saved(self._crops / f"{visit.id}-generated.png", generated)
        if self._sheet:
            with self._tolerated():
                self._sheet.add(record)
        if self._webhook:
            self._webhook.add({**record, "crop_png": base64.b64encode(crop).decode()})
        return record

    def close(self) -> None:
        if self._webhook:
            self._webhook.close()

    @contextmanager
    def _tolerated(self) -> Iterator[None]:
        try:
            yield
        except MienError as error:
            self.failures += 1
            log.warning("%s", error)


def _saved(path: Path, png: bytes) -> str:
    """Where the picture is. A file that is read again gives the same pictures, which are not saved twice."""
    with suppress(OSError):
        if path.stat().st_size == len(png) and path.read_bytes() == png:
            return str(path)
    return str(write_new(path, png))
