import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageFilter

import mien
from mien import samples
from mien.evaluation.degrading import shrunk
from mien.vision.alignment import turn_of
from mien.vision.boxes import iou
from mien.vision.normalisation import GENERATED
from mien.vision.pictures import read_picture
from scenes import LANDSCAPE, orl_photo, scaled, scene


def test_faces_come_largest_first_and_encoded(engine):
    faces = engine.detect(samples.GROUP)
    sizes = [np.prod(face.box[2:] - face.box[:2]) for face in faces]
    assert len(faces) >= 3 and sizes == sorted(sizes, reverse=True)
    for face in faces:
        assert face.landmarks.shape == (5, 2) and face.embedding.dtype == np.float32
        assert np.linalg.norm(face.embedding) == pytest.approx(1, abs=1e-5)
        assert 0 <= face.quality <= 1 and 0 <= face.score <= 1


def test_embed_gives_the_main_faces_embedding_whatever_the_batch_and_threads(engine):
    faces = [engine.detect(scaled(orl_photo(person), 1 / person))[0] for person in (1, 2, 3)] * 7
    crops = np.stack([face.crop for face in faces])
    for each in engine, mien.Engine(threads=1), mien.Engine(threads=3):
        assert each.embed(crops) == pytest.approx(np.array([face.embedding for face in faces]), abs=1e-6)
    assert engine.embed(crops[:0]).shape == (0, 512)


@pytest.mark.parametrize("crops", [np.zeros((1, 112, 112, 3)), np.zeros((1, 3, 112, 112), np.uint8)])
def test_embed_says_what_it_wants(engine, crops):
    with pytest.raises(mien.PictureError, match="uint8 RGB"):
        engine.embed(crops)


def test_detect_many_keeps_order_and_carries_on(engine, tmp_path):
    first, missing, empty = engine.detect_many([samples.HOPPER, tmp_path / "none.jpg", LANDSCAPE])
    assert first[0].embedding == pytest.approx(engine.detect(samples.HOPPER)[0].embedding)
    assert isinstance(missing, mien.PictureError) and empty == []


def test_two_faces_of_one_size_need_a_choice(engine):
    pair = scene((300, 160), (orl_photo(3), (20, 20)), (orl_photo(3).transpose(0), (180, 20)))
    with pytest.raises(mien.AmbiguousFaceError, match="nearly the same size"):
        engine.verify(pair, samples.HOPPER)
    assert sorted(engine.main_face(pair, index).box[0] > 150 for index in (0, 1)) == [False, True]
    with pytest.raises(mien.NoFaceError, match="numbered 0 to 1"):
        engine.main_face(pair, 2)


@pytest.mark.parametrize("zoom", [1, 1.5])
def test_the_main_face_is_the_clear_one_beside_a_blur(engine, zoom):
    blur = scaled(orl_photo(9), 1.5 * zoom).filter(ImageFilter.GaussianBlur(6 * zoom))
    pair = scene((460, 300), (scaled(orl_photo(3), 1.5), (20, 20)), (blur, (220, 20)))
    assert len(engine.detect(pair)) == 2
    assert engine.main_face(pair).box[0] < 100 and len(engine.usable(engine.detect(pair))) == 1


def test_a_blur_stays_the_main_face_beside_a_far_smaller_bystander(engine):
    blur = scaled(orl_photo(9), 2).filter(ImageFilter.GaussianBlur(8))
    assert engine.main_face(scene((400, 280), (scaled(orl_photo(3), 0.7), (20, 20)), (blur, (180, 20)))).box[0] > 150


def test_a_thing_is_not_usable_beside_a_face_of_any_size(engine):
    face = engine.main_face(samples.HOPPER)
    thing = replace(face, box=face.box * 10, quality=0.1, flaws=("blurred",))
    assert engine.usable([thing, face]) == [face] and engine.usable([thing]) == [thing]


def test_a_verdict_says_which_faces_it_compared_and_that_there_were_others(engine, run, tmp_path):
    pair, alone = tmp_path / "pair.png", tmp_path / "alone.png"
    scene((320, 180), (scaled(orl_photo(9), 1.25), (20, 20)), (orl_photo(3), (200, 20))).save(pair)
    orl_photo(3, 2).save(alone)
    taken, other = engine.verify(pair, alone).faces
    assert (taken.index, taken.others, other.others) == (0, 1, 0) and taken.box[0] < 100
    assert "pair.png has 2 faces" in run("verify", pair, alone).out
    assert run("verify", pair, alone, "--face", 1).code == 0


def test_a_face_has_one_embedding_and_quality_whatever_the_call(engine):
    faces = engine.detect(samples.GROUP)
    together = engine.encode(np.stack([face.crop for face in faces]))
    for face, embedding, quality in zip(faces, *together, strict=True):
        alone = engine.main_face(samples.GROUP, face.index)
        assert np.array([alone.embedding, embedding]) == pytest.approx(np.array([face.embedding] * 2), abs=1e-6)
        assert [alone.quality, quality] == pytest.approx([face.quality] * 2, abs=1e-5)


def test_a_face_is_followed_into_the_next_frame(engine):
    before, after = (read_picture(scene((400, 300), (orl_photo(7), corner))) for corner in ((100, 80), (112, 88)))
    followed = engine.locate(after, near=engine.locate(before))
    assert iou(followed.boxes, engine.locate(after).boxes)[0, 0] > 0.85


def test_quality_falls_with_size_and_is_nothing_for_a_non_face(engine):
    crop = engine.main_face(samples.COLLINS).crop
    qualities = engine.encode(np.stack([crop, *(shrunk(crop, side) for side in (28, 14, 7)), crop[::-1]])).qualities
    assert (np.diff(qualities) < -0.05).all() and qualities[0] > 0.8 and qualities[-1] < 0.15


def test_a_14_px_face_still_finds_its_person(engine):
    enrolled = np.array([engine.main_face(orl_photo(person, 1)).embedding for person in range(1, 41)])
    small = np.stack([shrunk(engine.main_face(orl_photo(person, 3)).crop, 14) for person in range(1, 41)])
    assert np.mean((engine.embed(small) @ enrolled.T).argmax(1) == np.arange(40)) >= 0.85


def test_a_normalised_face_is_frontal_and_the_same_person(engine):
    faces = [engine.main_face(orl_photo(person, photo)) for person in range(1, 11) for photo in range(1, 11)]
    turned = max(faces, key=lambda face: turn_of(face.landmarks[None])[0])
    pixels = engine.normalize(turned)
    drawn = engine.main_face(pixels)
    assert pixels.shape == (112, 112, 3) and pixels.dtype == np.uint8
    assert turn_of(drawn.landmarks[None])[0] < 0.08 < 0.15 < turn_of(turned.landmarks[None])[0]
    assert drawn.embedding @ turned.embedding > 0.6


def test_a_style_brings_its_light_and_not_its_person(engine):
    dark = np.asarray(Image.open(samples.HOPPER)) // 3
    lit, swapped = engine.normalize(samples.COLLINS), engine.normalize(samples.COLLINS, style=dark)
    own, other = (engine.main_face(photo).embedding for photo in (samples.COLLINS, dark))
    drawn = engine.embed(swapped[None])[0]
    assert swapped[40:90, 35:75].mean() < 0.7 * lit[40:90, 35:75].mean()
    assert drawn @ own > drawn @ other + 0.4


def test_fused_frames_come_closer_to_the_person_than_one(engine):
    gains = []
    for person in range(1, 21):
        truth = engine.main_face(orl_photo(person, 1)).embedding
        frames = [scaled(orl_photo(person, photo), 0.25) for photo in range(2, 7)]
        one, fused = engine.embed(np.stack([engine.normalize(frames[0]), engine.normalize(*frames)])) @ truth
        gains.append(fused - one)
    assert np.mean(gains) > 0.02


def test_normalising_needs_a_face_and_a_decoder(engine):
    with pytest.raises(mien.NoFaceError):
        engine.normalize(LANDSCAPE)
    files = {role: spec for role, spec in engine.pack.files.items() if role != "decoder"}
    with pytest.raises(mien.PackError, match="no decoder"):
        mien.Engine(replace(engine.pack, files=files)).normalize(samples.HOPPER)


@pytest.mark.parametrize("suffix", ["png", "JPG", "webp"])
def test_the_normalize_command_marks_its_picture(run, tmp_path, suffix):
    out = tmp_path / f"face.{suffix}"
    assert run("normalize", samples.HOPPER, "-o", out, "--json").records == [{"path": str(out), "generated": True}]
    assert GENERATED in Image.open(io.BytesIO(out.read_bytes())).getexif().values()


def test_the_normalize_command_never_replaces_its_photo(run, tmp_path):
    photo = tmp_path / "photo.jpg"
    photo.write_bytes(samples.HOPPER.read_bytes())
    assert run("normalize", photo, "-o", photo).code == 2
    assert photo.read_bytes() == samples.HOPPER.read_bytes()


def test_nothing_at_run_time_imports_torch():
    code = "import sys, mien, mien.samples as s; mien.Engine().normalize(s.HOPPER); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
