"""Enrolling the people of a running CompreFace, through its API. This needs none of the server's libraries."""

import itertools
import json
from collections.abc import Callable, Iterator
from urllib.parse import quote

import httpx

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
            address = httpx.URL(url.strip())
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host or address.userinfo:
            raise MienError("CompreFace's address must look like http://host:8000")
        if not (key.strip().isascii() and key.strip().isprintable()):
            raise MienError("CompreFace's key has a character that no key has")
        self.url = str(address.copy_with(query=None, fragment=None)).rstrip("/").removesuffix("/api/v1")
        # Redirects are not followed, since httpx would take the key along to any host.
        self._client = httpx.Client(
            base_url=f"{self.url}/api/v1/recognition", headers={"x-api-key": key.strip()}, timeout=TIMEOUT_SECONDS
        )

    def close(self) -> None:
        self._client.close()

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
            with self._client.stream("GET", path) as reply:
                if missing_ok and reply.status_code == 404:
                    return b""
                if not reply.is_success:
                    # CompreFace's own message repeats the key.
                    hint = "" if reply.is_server_error else "; check the address, and that the key is for recognition"
                    raise MienError(f"{self.url}: answered with HTTP {reply.status_code}{hint}")
                data = bytearray()
                for chunk in reply.iter_bytes():
                    data += chunk
                    if len(data) > MAX_REPLY_BYTES:
                        raise PictureError(f"{self.url}: {path} is past the limit of {MAX_REPLY_BYTES // 10**6} MB")
                return bytes(data)
        except (httpx.HTTPError, UnicodeError) as error:
            raise MienError(f"{self.url}: cannot be reached ({error})") from None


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

    gallery.enroll_many(pairs(), force=force, trust_name=True, on_result=on_result)
