"""The people who are enrolled: one `Gallery` over a store, SQLite or PostgreSQL."""

from mien.gallery.gallery import Gallery
from mien.gallery.values import Candidate, Enrolment
from mien.store.store import Person, Totals

__all__ = ["Candidate", "Enrolment", "Gallery", "Person", "Totals"]
