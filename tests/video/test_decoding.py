import itertools
from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import ColorRange
from clips import frames_of, stay, write_clip

import mien
from mien.samples import COLLINS
from mien.video.decoding import open_video, recorded_frames
from mien.video.sources import parse_source

WALK = frames_of(3, stay(1, 0, 3, (20, 60), (360, 60)))


def read(path):
    source = parse_source(path)
    return [(frame.time, frame.picture.level()) for frame in recorded_frames(source, open_video(source), 2)]


@pytest.mark.parametrize(("turns", "mirrored"), list(itertools.product(range(4), [False, True])))
def test_frames_come_as_displayed(tmp_path, turns, mirrored):
    stored = [np.rot90(frame[:, ::-1] if mirrored else frame, -turns) for frame in WALK[:3]]
    path = write_clip(tmp_path / "a.mp4", stored, prepare=lambda s: s.set_display_rotation(90 * turns, hflip=mirrored))
    for (_, shown), wanted in zip(read(path), WALK[:3], strict=True):
        assert np.abs(shown.astype(int) - wanted).mean() < 3


def test_narrow_pixels_are_made_square(tmp_path):
    def stretch(stream):
        stream.cctx.sample_aspect_ratio = Fraction(2)

    path = write_clip(tmp_path / "a.mp4", [frame[:, ::2] for frame in WALK[:3]], prepare=stretch)
    assert read(path)[0][1].shape == WALK[0].shape


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts", "a.h264", "a.flv", "12:30 김 %d.MOV"])
def test_a_whole_file_gives_every_frame_and_no_warning(tmp_path, monkeypatch, caplog, name):
    write_clip(tmp_path / name, WALK)
    monkeypatch.chdir(tmp_path)
    assert [time for time, _ in read(name)] == pytest.approx(np.arange(30) / 10, abs=0.01)
    assert not caplog.records


def test_time_runs_on_through_recordings_joined_end_to_end(tmp_path):
    path = write_clip(tmp_path / "a.ts", WALK)
    path.write_bytes(path.read_bytes() * 2)
    assert [time for time, _ in read(path)] == pytest.approx(np.arange(60) / 10, abs=0.01)


def test_sound_that_outlasts_the_picture_is_no_truncation(tmp_path, caplog):
    def add_sound(video):
        sound = video.container.add_stream("pcm_s16le", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 40_000), np.int16), "s16", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        video.container.mux(sound.encode(silence))

    assert len(read(write_clip(tmp_path / "a.mkv", WALK, prepare=add_sound))) == 30
    assert not caplog.records


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"movflags": "faststart"}),
        ("a.mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("a.mkv", None),
        ("a.avi", None),
    ],
)
def test_a_truncated_file_gives_what_it_has_and_a_warning(gallery, tmp_path, caplog, name, options):
    path = write_clip(tmp_path / name, WALK, options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    (visit,) = mien.watch(path, gallery)
    assert visit.name == "Ada"
    assert 0.8 < visit.end < 2.2
    (warning,) = caplog.messages
    assert name in warning
    assert "truncated" in warning


def test_damage_in_the_middle_does_not_end_the_run(tmp_path, caplog):
    path = write_clip(tmp_path / "a.mp4", WALK)
    data = bytearray(path.read_bytes())
    middle, length = len(data) * 4 // 10, len(data) // 10
    data[middle : middle + length] = bytes(length)
    path.write_bytes(data)
    assert read(path)[-1][0] == pytest.approx(2.9, abs=0.01)
    assert "damaged" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mp4", b"", "not a video"),
        ("a.mp4", b"no video here", "not a video"),
        ("a.txt", b"no video here\n" * 500, "no video"),
        ("a.jpg", COLLINS.read_bytes(), "still picture"),
    ],
    ids=["empty", "junk", "text", "photo"],
)
def test_what_is_no_video_is_refused_by_name(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(mien.MienError, match=f"{name}.*{cause}"):
        read(tmp_path / name)


def test_an_mp4_cut_before_its_index_says_so(tmp_path):
    path = write_clip(tmp_path / "a.mp4", WALK)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(mien.MienError, match="cut off before its index"):
        read(path)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_metadata_that_is_not_utf8_does_no_harm(tmp_path, name):
    def title(stream):
        stream.metadata["title"] = stream.container.metadata["title"] = "Jxrgen"

    path = write_clip(tmp_path / name, WALK[:3], prepare=title)
    assert b"Jxrgen" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Jxrgen", b"J\xfcrgen"))
    assert len(read(path)) == 3


@pytest.mark.parametrize("matrix", [1, 2, *range(4, 15)])
def test_every_colour_matrix_is_read(tmp_path, matrix):
    grey = [np.repeat(frame[..., 1:2], 3, axis=2) for frame in WALK[:2]]
    path = write_clip(tmp_path / "a.mp4", grey, prepare=lambda stream: setattr(stream.cctx, "colorspace", matrix))
    assert np.abs(read(path)[0][1].astype(int) - grey[0]).mean() < 3


@pytest.mark.parametrize(("color_range", "black", "span"), [(ColorRange.MPEG, 16, 219), (ColorRange.JPEG, 0, 255)])
def test_ycgco_keeps_its_colours(tmp_path, color_range, black, span):
    red, green, blue = black + np.array([200, 140, 90]) * span / 255
    planes = green / 2 + (red + blue) / 4, 128 + green / 2 - (red + blue) / 4, 128 + (red - blue) / 2
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("h264", 10, width=64, height=48, colorspace=8, color_range=color_range)
        for _ in range(3):
            samples = np.repeat(np.round(planes).astype(np.uint8), [64 * 48, 32 * 24, 32 * 24]).reshape(-1, 64)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(samples, "yuv420p")))
        container.mux(stream.encode(None))
    assert read(tmp_path / "a.mp4")[0][1].mean((0, 1)) == pytest.approx([200, 140, 90], abs=4)


def test_a_frame_every_ten_seconds_gives_a_hint_that_works(gallery, tmp_path, caplog):
    path = write_clip(tmp_path / "a.mkv", WALK[:5], Fraction(1, 10))
    assert list(mien.watch(path, gallery)) == []
    (hint,) = caplog.messages
    assert "a.mkv: has a frame only every 10 s" in hint
    assert [visit.name for visit in mien.watch(path, gallery, gap=11)] == ["Ada"]
