import sys

import pytest

import mien
from mien.video.sources import parse_source


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("rtsp://admin:hunter2@door.test:554/stream", "rtsp://door.test:554"),
        ("rtsp://admin:hun@ter2@door.test/stream", "rtsp://door.test"),
        ("rtsp://admin:hun/ter2@door.test/stream", "rtsp://..."),
        ("rtsp://admin:1234#hunter2@door.test/stream", "rtsp://..."),
        ("rtsp://admin:hunter2", "rtsp://..."),
        ("rtsp://door.test/user=admin_password=hunter2_channel=1", "rtsp://door.test"),
        ("http://[::1]:80/video.cgi?user=admin&pwd=hunter2", "http://[::1]:80"),
        ("http://door.test/video.cgi?pwd=hun@ter2", "http://..."),
        (" RTSP://admin:hunter2@door.test ", "RTSP://door.test"),
    ],
)
def test_a_stream_is_named_without_its_secrets(address, name):
    source = parse_source(address)
    assert (source.name, source.address) == (name, address.strip())
    assert "ter2" not in repr(source)


@pytest.mark.parametrize("typo", ["rtsp:/admin:hunter2@door.test", "admin:hunter2@door.test/1", "door/a?pwd=hunter2"])
def test_a_mistyped_address_is_not_quoted(typo):
    with pytest.raises(mien.MienError, match="neither a file nor an address") as error:
        parse_source(typo)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("platform", "given", "expected"),
    [
        ("linux", 0, ("/dev/video0", "v4l2")),
        ("linux", "2", ("/dev/video2", "v4l2")),
        ("linux", "/dev/video1", ("/dev/video1", "v4l2")),
        ("darwin", "0", ("0", "avfoundation")),
        ("win32", "video=Integrated Camera", ("video=Integrated Camera", "dshow")),
    ],
)
def test_cameras(monkeypatch, platform, given, expected):
    monkeypatch.setattr(sys, "platform", platform)
    source = parse_source(given)
    assert (source.address, source.device_format) == expected


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(mien.MienError, match=r"gone\.mp4: no such file"):
        parse_source(tmp_path / "gone.mp4")
    with pytest.raises(mien.MienError, match="is a folder"):
        parse_source(tmp_path)
