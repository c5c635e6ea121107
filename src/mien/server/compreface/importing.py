"""Enrolling the people of a running CompreFace, through its API. This needs none of the server's libraries."""

import itertools
import json
from collections.abc import Callable, Iterator
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import Request, urlopen

from mien.errors import MienError, PictureError
from mien.gallery import Enrolment, Gallery
from mien.vision.pictures import Picture, read_picture

PAGE_SIZE = 500
TIMEOUT_SECONDS = 60
MAX_REPLY_BYTES = 100_000_000


class CompreFace:
    """One recognition service: the server's address, such as http://nas:8000, and the service's key."""

    def __init__(self, url: str, key: str) -> None:
        try:
            parts = urlsplit(url.strip())
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.netloc or "@" in parts.netloc:
            raise MienError("CompreFace's address must look like http://host:8000")
        self._key = key.strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise MienError("CompreFace's key has a character that no key has")
        self.url = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/api/v1')}"

    def faces(self) -> list[tuple[str, str]]:
        """Each stored face's subject and image id."""
        faces: dict[str, str] = {}
        for page in itertools.count():
            before = len(faces)
            try:
                reply = json.loads(self._get(f"faces?page={page}&size={PAGE_SIZE}"))
                faces |= {str(face["image_id"]): str(face["subject"]) for face in reply["faces"]}
            except (ValueError, KeyError, TypeError):
                raise MienError(f"{self.url}: does not answer as CompreFace does") from None
            # Versions that have no pages answer every one with the whole list.
            if len(faces) == before:
                break
        return [(subject, image_id) for image_id, subject in faces.items()]

    def picture(self, subject: str, image_id: str) -> Picture:
        name = f"{subject}'s picture {image_id}"
        data = self._get(f"faces/{quote(image_id, safe='')}/img", missing_ok=True)
        if not data:
            raise PictureError(f"{name}: CompreFace has not kept it")
        return read_picture(data, name)

    def _get(self, path: str, missing_ok: bool = False) -> bytes:
        try:
            request = Request(f"{self.url}/api/v1/recognition/{path}")
            # A redirect to another host must not take the key along.
            request.add_unredirected_header("x-api-key", self._key)
            with urlopen(request, timeout=TIMEOUT_SECONDS) as response:
                # Given a size, `read` returns a reply that was cut short as it is; decoding then refuses it.
                return response.read(MAX_REPLY_BYTES)
        except HTTPError as error:
            error.close()
            if missing_ok and error.code == 404:
                return b""
            # CompreFace's own message repeats the key.
            hint = "; check the address, and that the key is a recognition service's" if error.code < 500 else ""
            raise MienError(f"{self.url}: answered with HTTP {error.code}{hint}") from None
        except (OSError, HTTPException, ValueError) as error:
            raise MienError(f"{self.url}: cannot be reached ({getattr(error, 'reason', error)})") from None


def import_people(
    source: CompreFace, gallery: Gallery, on_result: Callable[[Enrolment | MienError], object], *, force: bool = False
) -> None:
    """Enrol every stored picture, and report on each. Running it again adds only what is missing."""

    def pairs() -> Iterator[tuple[str, Picture]]:
        for subject, image_id in source.faces():
            try:
                yield subject, source.picture(subject, image_id)
            except PictureError as error:
                on_result(error)

    gallery.enroll_many(pairs(), force=force, on_result=on_result)
