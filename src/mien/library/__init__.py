"""A folder of photos, grouped by person."""

from mien.library.enrolling import enroll_group
from mien.library.grouping import cluster
from mien.library.groups import Group, Library, PhotoFace
from mien.library.sheet import write_sheet

__all__ = ["Group", "Library", "PhotoFace", "cluster", "enroll_group", "write_sheet"]
