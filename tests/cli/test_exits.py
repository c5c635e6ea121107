import os
import subprocess
import sys
from pathlib import Path

import pytest

import mien
from mien.samples import COLLINS

VERIFY = [sys.executable, "-m", "mien", "verify", COLLINS, COLLINS]


@pytest.mark.parametrize(
    ("fault", "code"), [(ValueError, 2), (MemoryError, 2), (EOFError, 2), (OSError, 2), (KeyboardInterrupt, 130)]
)
def test_no_fault_looks_like_a_decision(run, monkeypatch, fault, code):
    def fail(*_):
        raise fault

    monkeypatch.setattr(mien.Engine, "main_face", fail)
    assert run("verify", COLLINS, COLLINS).code == code


@pytest.mark.skipif(os.name == "nt", reason="Windows reports a closed pipe differently")
def test_a_closed_pipe_ends_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run(VERIFY, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_an_error():
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(VERIFY, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 2 and "No space left" in result.stderr and result.stderr.count("\n") == 1


def test_a_terminal_that_lacks_a_names_letters(run):
    run("enroll", "김 민수", COLLINS)
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    result = subprocess.run([sys.executable, "-m", "mien", "people"], capture_output=True, env=environment)
    assert result.returncode == 0 and rb"\uae40" in result.stdout


def test_verify_loads_none_of_the_heavy_libraries():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *VERIFY[1:]], capture_output=True, text=True, check=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "onnxruntime" in loaded
    assert not loaded & {"torch", "scipy", "sklearn", "av", "fastapi", "huggingface_hub", "pi_heif"}


STOPPED_WHILE_WRITING = """
import logging, os, pathlib, signal, sys
from mien import cli

def stop(*_):
    logging.getLogger("mien").warning("%s", "a\\x1b[2J\\n.mp4")
    os.kill(os.getpid(), getattr(signal, sys.argv[1]))
    signal.pause()

pathlib.Path.replace = stop
cli.main(sys.argv[2:])
"""


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_draft_and_warnings_are_plain_text(tmp_path, name):
    command = [sys.executable, "-c", STOPPED_WHILE_WRITING, name, "normalize", COLLINS, "-o", tmp_path / "out/a.png"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (143, "a\\x1b[2J\\n.mp4\n")
    assert not list((tmp_path / "out").iterdir())
