"""The built-in encoder: which network reads a crop, and what it says of the face."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageFilter

import mien
from mien import samples
from mien.arrays import unit
from mien.evaluation.cameras import seen_from
from mien.evaluation.degrading import shrunk
from mien.packs.roles import ROUTER, SHARP_ENCODER, encoder_key
from mien.vision.runtime import Network
from scenes import DATA, orl_photo, scaled, scene

GOLDEN = json.loads((DATA / "golden.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def crops():
    """A sharp crop and a small one, stored as they were aligned, so that the detector plays no part."""
    return np.asarray(Image.open(DATA / "golden.png")).reshape(2, 112, 112, 3)


def masked(photo, engine):
    """A plain patch, unlike the masks that training draws."""
    pixels = np.array(photo)
    face = engine.main_face(pixels)
    left, _, right, bottom = face.box.astype(int)
    pixels[int(face.landmarks[:3, 1].mean()) + 3 : bottom, left + 2 : right - 2] = 170, 200, 225
    return pixels


def test_the_built_in_pack_gives_its_golden_embeddings(engine, crops):
    """Stored galleries depend on these. They may change only together with the key that they are stored under."""
    embeddings, qualities = engine.encode(crops)
    assert encoder_key(engine.pack) == GOLDEN["encoder"]
    assert embeddings[:, ::16] == pytest.approx(np.array(GOLDEN["every sixteenth number"]), abs=4e-3)
    assert qualities == pytest.approx(GOLDEN["qualities"], abs=4e-3)


def test_the_built_in_pack_finds_its_golden_landmarks(engine):
    assert engine.main_face(samples.COLLINS).landmarks == pytest.approx(np.array(GOLDEN["landmarks"]), abs=0.75)


def test_a_sharp_crop_is_read_by_enc_h_alone_and_a_small_one_by_enc_l(engine, crops):
    sharp, soft = (unit(Network(engine.pack, role, engine.runtime)(crops)[0]) for role in (SHARP_ENCODER, "encoder"))
    assert engine.embed(crops) == pytest.approx(np.array([sharp[0], soft[1]]), abs=1e-6)


def test_a_pack_with_both_encoders_and_no_router_blends_them(engine, crops):
    """As the packs that 0.3.0 tuned or calibrated are, whose thresholds were fitted to the blend."""
    blending = mien.Engine(replace(engine.pack, files={r: s for r, s in engine.pack.files.items() if r != ROUTER}))
    crop = crops[:1]
    soft = unit(Network(engine.pack, "encoder", engine.runtime)(crop)[0])
    sharp = unit(Network(engine.pack, SHARP_ENCODER, engine.runtime)(crop[:, :, ::-1].copy())[0])
    assert np.vecdot(blending.embed(crop), unit(0.2 * soft + 0.8 * sharp))[0] > 0.998
    assert encoder_key(blending.pack) != encoder_key(engine.pack)


def test_a_good_face_has_no_flaw_and_each_poor_one_has_its_own(engine):
    photo = Image.open(samples.COLLINS)
    good = engine.main_face(photo)
    side = float(good.box[3] - good.box[1])
    poor = {
        "small": scaled(photo, 18 / side),
        "blurred": photo.filter(ImageFilter.GaussianBlur(side / 22)),
        "dark": np.asarray(photo) // 6,
        "covered": masked(photo, engine),
    }
    assert good.flaws == ()
    for flaw, picture in poor.items():
        face = engine.main_face(picture)
        assert flaw in face.flaws and face.quality < good.quality, flaw
    assert not engine.matcher.is_clear(engine.main_face(poor["covered"]).quality)


def test_quality_falls_as_a_face_turns_or_shrinks(engine, crops):
    good, turned, small = engine.encode(
        np.stack([crops[0], seen_from(crops[0], 50, 0), shrunk(crops[0], 20)])
    ).qualities
    assert good > turned + 0.05 and good > small + 0.05


def test_masks_make_no_one_a_stranger_to_themselves_and_no_strangers_one_person(engine):
    photos = [scene((160, 180), (orl_photo(person, 2), (34, 34))) for person in range(1, 21)]
    # A low score lets every masked face in, since this is about the verdicts on them.
    hidden = [engine.detect(masked(photo, engine), min_score=0.5)[0] for photo in photos]
    own = [engine.verify(orl_photo(person, 1), face).decision for person, face in enumerate(hidden, 1)]
    others = [engine.verify(a, b).decision for number, a in enumerate(hidden) for b in hidden[:number]]
    assert "different" not in own and "same" not in others
