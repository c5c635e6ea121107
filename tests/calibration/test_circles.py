from dataclasses import replace

import numpy as np
import pytest

from mien.calibration.circles import fit_circle
from mien.calibration.fitting import fit
from mien.calibration.model import load_calibration
from populations import false_match_rate, pack_with, population

MEMBERS, OTHERS = (population(400, seed=3, crowded_share=share).originals for share in (1, 0))


@pytest.fixture(scope="module")
def calibrations():
    """One that has met no member, and the same with their circle."""
    everyone = population(800, seed=0, crowded_share=0)
    plain = fit(everyone, clear=0.7, blank=0.25, cautious=False)
    circle = fit_circle(population(300, seed=1, crowded_share=1).originals.embeddings, everyone.originals.embeddings)
    return plain, replace(plain, circles=circle[None])


def test_a_circle_holds_the_rate_among_its_members_and_costs_others_nothing(calibrations):
    plain, circled = calibrations
    assert false_match_rate(plain, MEMBERS, MEMBERS, 1e-3) > 0.05
    assert false_match_rate(circled, MEMBERS, MEMBERS, 1e-3) <= 1e-3
    assert np.median(circled.thresholds(OTHERS, OTHERS, 1e-3) - plain.thresholds(OTHERS, OTHERS, 1e-3)) < 0.005


def test_a_circle_survives_the_pack_and_every_way_of_asking_agrees(calibrations, tmp_path):
    circled, some = calibrations[1], MEMBERS.take(slice(20))
    loaded = load_calibration(pack_with(tmp_path / "pack", circled))
    thresholds, rows = loaded.thresholds(some, some, 1e-4), np.arange(20)
    assert thresholds == pytest.approx(circled.thresholds(some, some, 1e-4, every_pair=True).diagonal(), abs=1e-3)
    assert loaded.rarities(some, rows, rows, thresholds) == pytest.approx(np.log(1e4), abs=0.02)
