"""A few pictures for the demo, the docs and the tests. CREDITS.md, beside them, gives their sources."""

from pathlib import Path

_FOLDER = Path(__file__).parent

PEOPLE = _FOLDER / "people"
"""One photo each of four volunteers, who are known only by number. Each file is named after its person."""
SUBJECT_10 = PEOPLE / "subject-10.jpg"
SUBJECT_10_AGAIN = _FOLDER / "subject-10-again.jpg"
"""Another photo of the same person."""
COLLINS = _FOLDER / "collins.jpg"
"""Eileen Collins, 512 x 512."""
HOPPER = _FOLDER / "hopper.jpg"
"""Grace Hopper, 512 x 600."""
GROUP = _FOLDER / "group.jpg"
"""A collage. From the left: other photos of subjects 10, 22 and 35, Eileen Collins, and subject 05, very small."""
