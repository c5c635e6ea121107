"""How much a server takes on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    upload_bytes: int = 100_000_000
    queue: int = 64
    """Requests that may be under way or waiting at once."""
    silence_seconds: float = 30
    """How long an upload may stall before it loses its place in the queue."""
