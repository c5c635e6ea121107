import gc
import subprocess
import sys
import threading

import numpy as np
import pytest
from clips import frames_of, read_clip, stay, write_clip
from PIL import Image

import mien
from mien.video.trails import Trail
from scenes import LANDSCAPE, orl_photo

ADA, BEN, STRANGER = 1, 2, 13
LEFT, MIDDLE, RIGHT = (20, 60), (190, 60), (360, 60)


@pytest.fixture
def visits(gallery, tmp_path):
    def watch_frames(frames, **options):
        return list(mien.watch(write_clip(tmp_path / "clip.mp4", frames), gallery, **options))

    return watch_frames


def names(visits):
    return sorted(visit.name or "" for visit in visits)


def test_one_event_a_visit_with_its_times_and_best_crop(visits, gallery):
    ada, stranger = visits(frames_of(3, stay(ADA, 0.4, 2, LEFT), stay(STRANGER, 1, 3, RIGHT)))
    assert (ada.name, ada.decision, stranger.name, stranger.decision) == ("Ada", "same", None, "different")
    assert [ada.start, ada.end, stranger.start, stranger.end] == pytest.approx([0.4, 1.9, 1, 2.9], abs=0.11)
    assert (ada.frames, ada.started_at) == (16, None)
    assert ada.id != stranger.id
    assert gallery.verify("Ada", ada.face.crop).decision == "same"


@pytest.mark.parametrize(
    ("stays", "expected"),
    [
        pytest.param([stay(ADA, 0, 1, LEFT), stay(ADA, 2, 3, LEFT, photos=[5])], ["Ada"], id="turns away"),
        pytest.param([stay(ADA, 0, 1, LEFT), stay(ADA, 2, 3, RIGHT, photos=[3])], ["Ada"], id="comes back elsewhere"),
        pytest.param([stay(STRANGER, 0, 1, LEFT), stay(STRANGER, 2, 3, LEFT)], [""], id="stranger turns away"),
        pytest.param([stay(ADA, 0, 1.5, LEFT), stay(BEN, 1.5, 3, LEFT)], ["Ada", "Ben"], id="cut to another"),
        pytest.param([stay(ADA, 0, 1, LEFT), stay(STRANGER, 2, 3, LEFT)], ["", "Ada"], id="another takes the place"),
        pytest.param([stay(ADA, 0, 3, LEFT, RIGHT), stay(BEN, 0, 3, RIGHT, LEFT)], ["Ada", "Ben"], id="crossing"),
        pytest.param([stay(ADA, 0, 3, MIDDLE), stay(STRANGER, 0, 3, RIGHT, LEFT)], ["", "Ada"], id="hidden a moment"),
        pytest.param(
            [
                stay(person, start, start + 0.8, LEFT, photos=[1], size=0.22)
                for person, start in ((5, 0), (13, 1), (7, 2))
            ],
            ["", "", ""],
            id="small faces in turn",
        ),
        pytest.param(
            [stay(13, start, start + 1, LEFT, photos=[1], size=0.22) for start in (0, 2)], [""], id="small face returns"
        ),
        pytest.param([stay(ADA, 1, 1.3, LEFT)], [], id="three frames only"),
        pytest.param([stay(ADA, 0, 3, LEFT), stay(ADA, 0, 2, RIGHT, photos=[5])], ["", "Ada"], id="look-alikes"),
    ],
)
def test_people_are_neither_merged_nor_split(visits, stays, expected):
    assert names(visits(frames_of(3, *stays))) == expected


def test_each_cut_among_forty_people_in_one_place_starts_a_visit(visits, engine):
    """Aligned crops have their eyes and mouths in one place, so nothing but the face itself changes."""
    crops = [engine.main_face(orl_photo(person)).crop for person in range(1, 41)]
    frames = [np.pad(crop, [(16, 16), (16, 16), (0, 0)], "edge") for crop in crops for _ in range(8)]
    assert [visit.start for visit in visits(frames)] == pytest.approx(0.8 * np.arange(40), abs=0.21)


def test_people_who_meet_and_turn_back_keep_their_own_visits(visits):
    stays = [stay(ADA, 0, 1.5, LEFT, MIDDLE), stay(ADA, 1.5, 3, MIDDLE, LEFT)]
    stays += [stay(BEN, 0, 1.5, RIGHT, MIDDLE), stay(BEN, 1.5, 2.5, MIDDLE, RIGHT)]
    ends = {visit.name: visit.end for visit in visits(frames_of(3, *stays))}
    assert ends == pytest.approx({"Ada": 2.9, "Ben": 2.4}, abs=0.05)


@pytest.mark.parametrize("rate", [10, 30])
def test_small_faces_that_hurry_past_each_other_are_one_visit_each(gallery, tmp_path, rate):
    """Nine face widths a second is a walk across the view."""
    stays = stay(ADA, 0, 1.2, (0, 60), (420, 60), size=0.5), stay(STRANGER, 0, 1.2, (420, 80), (0, 80), size=0.5)
    visits = list(mien.watch(write_clip(tmp_path / "clip.mp4", frames_of(1.2, *stays, rate=rate), rate), gallery))
    assert names(visits) == ["", "Ada"]
    assert all(visit.end - visit.start > 1 for visit in visits)


def test_a_look_alike_who_stays_longer_does_not_get_the_name_too(visits):
    ada, other = visits(frames_of(3, stay(ADA, 0, 1, LEFT, photos=[1]), stay(ADA, 0, 3, RIGHT, photos=[5])), gap=0.5)
    assert (ada.name, other.name) == ("Ada", None)


def test_a_longer_absence_than_the_gap_makes_two_visits(visits):
    assert names(visits(frames_of(3, stay(ADA, 0, 0.8, LEFT), stay(ADA, 2.2, 3, LEFT)), gap=1)) == ["Ada", "Ada"]


def test_a_scene_without_faces_has_no_visits(visits):
    assert visits([np.asarray(Image.open(LANDSCAPE).convert("RGB").resize((480, 320)))] * 10) == []


def test_a_still_face_is_seldom_encoded(visits, engine, monkeypatch):
    encoded, describe = [], engine.faces_at
    monkeypatch.setattr(engine, "faces_at", lambda p, found: encoded.extend(found.scores) or describe(p, found))
    (visit,) = visits(frames_of(4, stay(ADA, 0, 4, LEFT, photos=[2])))
    assert visit.frames == 40
    assert len(encoded) <= 10


def test_early_reports_a_known_person_once_and_before_they_leave(visits):
    ada, stranger = visits(frames_of(3, stay(ADA, 0, 3, LEFT), stay(STRANGER, 0, 3, RIGHT)), early=True)
    assert (ada.name, stranger.name) == ("Ada", None)
    assert ada.end < 1 < 2.8 < stranger.end


def test_early_does_not_report_again_someone_who_comes_back_within_the_gap(visits):
    assert names(visits(frames_of(3, stay(ADA, 0, 1, LEFT), stay(ADA, 2, 3, RIGHT)), early=True)) == ["Ada"]


@pytest.mark.parametrize("early", [False, True])
def test_the_searches_for_a_visit_share_one_stranger_rate(visits, gallery, monkeypatch, early):
    shares, match = [], gallery.match
    monkeypatch.setattr(
        gallery, "match", lambda f, attempts: shares.append(1 / attempts) or match(f, attempts=attempts)
    )
    visits(frames_of(5, stay(STRANGER, 0, 5, LEFT, RIGHT, photos=range(1, 11))), early=early)
    assert (len(shares) > 2) == early
    assert sum(shares) == pytest.approx(1)


def test_stopping_yields_the_open_visits(gallery, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", frames_of(4, stay(ADA, 0, 1, LEFT), stay(BEN, 0, 4, RIGHT)))
    stop = threading.Event()
    visits = mien.watch(clip, gallery, gap=0.5, stop=stop)
    assert next(visits).name == "Ada"
    stop.set()
    (ben,) = visits
    assert (ben.name, ben.end < 2) == ("Ben", True)


def test_ended_tracks_are_let_go(gallery, tmp_path):
    stays = [stay(3 + n, 0.6 * n, 0.6 * n + 1, (LEFT, RIGHT)[n % 2]) for n in range(8)]
    for _ in mien.watch(write_clip(tmp_path / "clip.mp4", frames_of(6, *stays)), gallery, gap=0.3):
        gc.collect()
        alive = sum(type(thing) is Trail for thing in gc.get_objects())
    assert alive <= 2


def test_an_empty_gallery_names_nobody(engine, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", frames_of(1, stay(ADA, 0, 1, LEFT)))
    with mien.Gallery(tmp_path / "empty.db", engine) as empty:
        (visit,) = mien.watch(clip, empty)
        assert visit.name is None
        empty.enroll("Ada", visit.face)
        assert empty.identify(orl_photo(ADA))[0].name == "Ada"


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_the_annotated_video_has_every_frame_and_a_box_on_the_face(visits, tmp_path, suffix):
    visits(frames_of(2, stay(ADA, 0, 1.5, LEFT)), annotate=tmp_path / f"out{suffix}")
    frames = np.array(read_clip(tmp_path / f"out{suffix}"), int)
    green = (frames[..., 1] - frames[..., 0] > 60).sum((1, 2))
    assert frames.shape == (20, 240, 480, 3)
    assert green[12] > 300
    assert green[18] == 0


def test_annotating_never_writes_over_a_video(gallery, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", frames_of(1))
    before = clip.read_bytes()
    with pytest.raises(mien.MienError, match="already exists"):
        list(mien.watch(clip, gallery, annotate=clip))
    assert clip.read_bytes() == before


def test_importing_mien_does_not_need_pyav():
    code = """
import sys
sys.modules["av"] = None
import mien
try:
    next(mien.watch("clip.mp4", None))
except mien.MienError as error:
    print(error)
"""
    assert "'video' extra" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
