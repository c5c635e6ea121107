"""The real huggingface_hub client against a local server, with a stand-in for SFace's file."""

import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import mien
from mien import samples
from mien.packs.hub import HUB_PACKS, hub_pack
from mien.packs.manifest import sha256
from mien.packs.sources import load_pack
from networks import arcface_network

NETWORK = arcface_network(batch=1)
ADDRESS = "/opencv/face_recognition_sface/resolve/main/face_recognition_sface_2021dec.onnx"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.headers)
        body = self.server.files.get(self.path)
        self.send_response(403 if body is None else 200)
        self.send_header("X-Repo-Commit", "1" * 40)
        self.send_header("ETag", f'"{sha256(body or b"")}"')
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.files.get(self.path, b""))

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    from huggingface_hub import constants, hf_hub_url

    repository, spec = HUB_PACKS["sface"].files["encoder"]
    files = {"encoder": (repository, replace(spec, sha256=sha256(NETWORK)))}
    monkeypatch.setitem(HUB_PACKS, "sface", replace(HUB_PACKS["sface"], files=files))
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.requests = {ADDRESS: NETWORK}, []
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("HF_TOKEN", "made-up-token")
        # The client reads HF_ENDPOINT into these when it is first imported.
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        assert hf_hub_url(repository, spec.file) == address + ADDRESS
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_pack_is_fetched_once_and_with_no_token(hub):
    engine = mien.Engine("sface")
    assert engine.verify(samples.COLLINS, samples.COLLINS).decision == "same"
    assert hub.requests and not any("Authorization" in headers for headers in hub.requests)
    hub.requests.clear()
    assert load_pack("sface") == engine.pack and not hub.requests


@pytest.mark.parametrize(("files", "cause"), [({ADDRESS: b"other bytes"}, "does not match its sha256"), ({}, "403")])
def test_a_bad_download_is_not_kept(hub, files, cause):
    hub.files = files
    with pytest.raises(mien.PackError, match=rf"\A.*2021dec.onnx: .*{cause}.*\Z"):
        load_pack("sface")
    assert not list(hub_pack("sface").folder.iterdir())


def test_the_commands_list_pull_check_and_mend(hub, run):
    def present():
        return {record["name"]: record["present"] for record in run("models", "--json").records}

    assert present() == {"builtin": True, "sface": False, "auraface": False}
    assert "mien models pull sface" in run("models", "check", "sface").err
    assert not hub.requests
    assert run("models", "pull", "sface").code == 0 and present()["sface"]
    hub_pack("sface").path("encoder").write_bytes(b"rot")
    damaged = run("models", "check", "sface")
    assert damaged.code == 2 and "damaged" in damaged.err
    assert run("models", "pull", "sface").code == 0
    assert run("models", "check", "sface", "--json").records[0]["dimensions"] == 16


def test_a_known_file_keeps_its_makers_settings_under_any_name(hub, tmp_path):
    (tmp_path / "renamed.onnx").write_bytes(NETWORK)
    pack = load_pack(tmp_path / "renamed.onnx")
    assert pack.calibration == {"published_threshold": 0.363} and pack.spec("encoder").preprocessing.std == 1


def test_the_missing_extra_is_named(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(mien.MienError, match=r'pip install "\.\[hub\]"'):
        load_pack("sface")
