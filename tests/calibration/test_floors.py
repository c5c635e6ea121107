import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import mien
from mien import samples
from mien.arrays import unit
from mien.calibration.floors import fit_floor
from mien.calibration.strangers import Faces
from populations import fitted, population
from scenes import DATA

UNSEEN = population(600, seed=1, crowded_share=0).originals


def test_most_strangers_in_good_photos_are_under_the_floor():
    a, b = UNSEEN.take(slice(300)), UNSEEN.take(slice(300, None))
    assert 0.9 < np.mean(np.vecdot(a.embeddings, b.embeddings) < fitted().floors(a.qualities, b.qualities)) < 0.995


def test_the_floor_falls_with_either_quality_and_rises_with_the_gallery():
    good, poor = np.float32([0.9]), np.float32([0.3])
    floors = fitted().floors
    assert floors(poor, poor) < floors(good, poor) == floors(poor, good) < floors(good, good) < floors(good, good, 100)
    assert floors(poor, poor, 100) == floors(poor, poor) < 0


def test_the_floor_gives_way_where_one_persons_pictures_are_little_alike():
    faces = population(600, seed=2, crowded_share=0)
    embeddings = faces.originals.embeddings
    loosely = faces.originals._replace(embeddings=unit(embeddings + np.float32(0.08) * embeddings[::-1]))
    people = np.minimum(np.arange(600), np.arange(600)[::-1])
    slope, offset = fit_floor(Faces(loosely, loosely, people))
    floors = replace(fitted(), floor=(slope, offset)).floors(loosely.qualities, loosely.qualities[::-1])
    assert slope < fit_floor(faces)[0]
    assert np.mean(np.vecdot(loosely.embeddings, loosely.embeddings[::-1]) < floors) <= 0.025


@pytest.mark.parametrize(
    "harm",
    [{"margin": float("nan")}, {"clear": float("inf")}, {"floor": [float("nan"), 0]}, {"tail_rate": 0}, {"heads": 3}],
    ids=str,
)
def test_a_calibration_that_is_not_made_of_numbers_is_a_damaged_pack(tmp_path, harm):
    manifest = shutil.copytree(DATA / "pack-format-1", tmp_path / "pack") / "pack.json"
    body = json.loads(manifest.read_text())
    manifest.write_text(json.dumps(body | {"calibration": body["calibration"] | harm}))
    with pytest.raises(mien.PackError, match="calibration is damaged"):
        mien.Engine(manifest.parent).verify(samples.HOPPER, samples.HOPPER)


@pytest.mark.parametrize("entry", ["weights", "published_threshold"])
def test_nor_may_a_weight_or_a_makers_threshold_be_nan(engine, entry):
    calibration = {**engine.pack.calibration, "weights": np.full((3, 2, 19), np.nan).tolist()}
    pack = replace(engine.pack, calibration=calibration if entry == "weights" else {entry: float("nan")})
    with pytest.raises(mien.PackError, match="calibration is damaged"):
        mien.Engine(pack).verify(samples.HOPPER, samples.HOPPER)
