"""The error that training raises."""

from mien.errors import MienError


class TrainingError(MienError):
    """Training cannot start or go on."""
