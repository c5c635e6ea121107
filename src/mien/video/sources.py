"""What the user points `watch` at: a file, a stream's address or a camera."""

import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from mien.errors import MienError

CAMERA_FORMATS = {"darwin": "avfoundation", "win32": "dshow"}
MAY_HOLD_PASSWORD = re.compile(r":.*@|(pass(word|wd)?|pwd|token)=", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    name: str
    """What messages and events call it. It never holds a password."""
    address: str = field(repr=False)
    is_file: bool = False
    device_format: str | None = None
    """FFmpeg's name for the system's camera interface, where the source is a camera."""


def parse_source(source: str | int | os.PathLike[str]) -> Source:
    text = str(source) if isinstance(source, int) else os.fspath(source)
    if re.match(r"\s*[A-Za-z][\w+.-]+://", text):
        return Source(public_address(text.strip()), text.strip())
    path = Path(text)
    if isinstance(source, int) or (text.isdecimal() and not os.path.isfile(path)):  # noqa: PTH113 (never raises)
        return _camera(text if sys.platform in CAMERA_FORMATS else f"/dev/video{text}")
    if text.startswith(("/dev/video", "/dev/v4l/", "video=")):
        return _camera(text)
    if not os.path.exists(path):  # noqa: PTH110 (never raises)
        if MAY_HOLD_PASSWORD.search(text):
            raise MienError("the source is neither a file nor an address such as rtsp://USER:PASSWORD@HOST/PATH")
        raise MienError(f"{text}: no such file")
    if path.is_dir():
        raise MienError(f"{text}: is a folder, where a video is wanted")
    # FFmpeg would take the start of a relative name such as "12:30.mp4" for a protocol.
    return Source(text, str(path.absolute()), is_file=True)


def public_address(url: str) -> str:
    """A URL's scheme and host. Cameras and webhooks keep secrets in every other part, the path included."""
    scheme, _, rest = url.partition("://")
    authority = re.split(r"[/?#]", rest)[0]
    host = authority.rpartition("@")[2]
    # After an unescaped "/" in a password, the text that looks like the host is a piece of that password.
    is_certain = "@" not in rest[len(authority) :] and re.fullmatch(r"([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?", host)
    return f"{scheme}://{host if is_certain else '...'}"


def _camera(device: str) -> Source:
    if sys.platform == "win32" and not device.startswith("video="):
        raise MienError('on Windows, give a camera by its name, as in "video=Integrated Camera"')
    return Source(device, device, device_format=CAMERA_FORMATS.get(sys.platform, "v4l2"))
