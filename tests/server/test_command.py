"""`mien serve` as a process of its own."""

import os
import re
import signal
import sys
from pathlib import Path

import httpx
import pytest

from mien import samples
from servers import KEY, serve_command, upload


def client_of(server, key=KEY):
    return httpx.Client(base_url=server.started["url"], headers={"x-api-key": key}, timeout=60)


def enrol(client, name, picture):
    client.post("/v1/people", data={"name": name}, files=upload(file=picture)).raise_for_status()


def who(client, picture):
    return client.post("/v1/identify", files=upload(file=picture)).raise_for_status().json()["faces"][0]["name"]


@pytest.mark.skipif(sys.platform != "linux", reason="moves the data folder with XDG_DATA_HOME")
def test_a_key_is_shown_once_and_nothing_private_is_logged(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.delenv("MIEN_API_KEY", raising=False)
    with serve_command() as first:
        first.kill()
        key = re.search(r"shown this once: (\w{48})", first.stderr.read())[1]
    assert first.started["url"].startswith("http://127.0.0.1:")
    assert Path(first.started["key_file"]).stat().st_mode & 0o777 == 0o600

    with serve_command() as second, client_of(second, key) as client:
        enrol(client, "Augusta", samples.HOPPER)
        assert client.get(f"/api/v1/static/{key}/images/00000000-0000-0000-0000-000000000001").status_code == 200
        assert client.delete("/v1/people?name=Augusta").status_code == 200
        second.send_signal(signal.SIGINT)
        out, log = second.communicate()
    assert out == ""
    assert [line.split()[0] for line in log.splitlines()] == ["Serving", "The"]
    assert key not in log


def test_a_port_in_use_is_named(run, url):
    result = run("serve", "--port", url.rpartition(":")[2])
    assert result.code == 2
    assert "cannot listen on 127.0.0.1" in result.err
    assert not Path(os.environ["MIEN_GALLERY"]).exists()


def test_two_servers_share_a_gallery_through_kills_and_restarts(location, request, monkeypatch):
    monkeypatch.setenv("MIEN_API_KEY", KEY)
    with (
        serve_command("--gallery", location) as first,
        serve_command("--gallery", location) as second,
        client_of(first) as one,
        client_of(second) as other,
    ):
        enrol(one, "Ada", samples.SUBJECT_10)
        assert who(other, samples.SUBJECT_10_AGAIN) == "Ada"
        other.delete("/v1/people?name=Ada")
        assert who(one, samples.SUBJECT_10_AGAIN) is None
        enrol(one, "Grace", samples.HOPPER)
        first.kill()
        if location.startswith("postgresql"):
            postgres = request.getfixturevalue("postgres")
            postgres.crash()
            try:
                assert other.get("/health").status_code == 503
            finally:
                postgres.start()
        assert who(other, samples.HOPPER) == "Grace"
        enrol(other, "Ada", samples.SUBJECT_10)
        assert "s3cret" not in first.stderr.read() + str(first.started)
