"""How much a server takes on."""

from dataclasses import dataclass

MB = 1_000_000


@dataclass(frozen=True)
class Limits:
    upload_bytes: int = 100 * MB
    queue: int = 64
    """Requests that may be under way or waiting at once."""
    silence_seconds: float = 30
    """How long an upload or a download may stall before it loses its place in the queue."""
    memory_bytes: int = 1650 * MB
    """What the requests that are being worked on may use together. The networks and the gallery's index come on top."""
