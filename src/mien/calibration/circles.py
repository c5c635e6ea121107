"""A circle is a set of people who are known to resemble one another, such as young children.

The kinds of face miss its members where their pictures differ from the population's, as old prints do. One direction
that is fitted to tell the members from everyone else still finds them.
"""

import numpy as np

from mien.arrays import Floats

RIDGE = 2.5e-4
OUTSIDE, INSIDE = 0.1, 0.45
"""Membership runs from 0 to 1 between these points on the way from the typical face to the typical member."""
MOST_COMPARED = 2000
TAIL_STEEPNESS = 2.67
"""How fast a normal distribution's log falls where its top hundredth starts, per standard deviation."""


def fit_circle(members: Floats, everyone: Floats) -> Floats:
    """A row of `Calibration.circles`, from one embedding of each member and those of people at large."""
    centre = everyone.mean(0)
    spread = (everyone - centre).T @ (everyone - centre) / len(everyone) + RIDGE * np.eye(len(centre))
    direction = np.linalg.solve(spread, members.mean(0) - centre)
    typical, member = np.median(everyone @ direction), np.median(members @ direction)
    span = (member - typical) * (INSIDE - OUTSIDE)
    bias = -(typical + OUTSIDE * (member - typical)) / span
    # The highest scores are mostly one person shown twice, so the tail's scale comes from the bulk.
    some = members[:MOST_COMPARED]
    scores = np.arctanh((some @ some.T)[np.triu_indices(len(some), 1)].clip(-0.9, 0.9))
    tail = np.quantile(scores, 0.99), scores.std() / TAIL_STEEPNESS
    return np.array([*(direction / span), bias, *tail], np.float32)
