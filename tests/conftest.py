"""Fixtures for every part's tests. Plain helpers for building pictures are in scenes.py."""

import json
import signal
from typing import NamedTuple

import pytest

import mien
from mien import cli
from scenes import orl_photo


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    """No test may touch the gallery or the cache of whoever runs it."""
    monkeypatch.setenv("MIEN_GALLERY", str(tmp_path / "default-gallery.db"))
    monkeypatch.setenv("MIEN_CACHE", str(tmp_path / "default-cache"))


@pytest.fixture(autouse=True, scope="session")
def hang_ups_arrive():
    """Under `nohup`, the commands that tests start would inherit an ignored SIGHUP, and rightly go on ignoring it."""
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session")
def engine():
    return mien.Engine()


@pytest.fixture(scope="session")
def orl(tmp_path_factory):
    """{"s01": [10 paths], ... "s40": [...]}: real photos of 40 people, a folder each."""
    root = tmp_path_factory.mktemp("orl")
    people = {}
    for person in range(1, 41):
        folder = root / f"s{person:02}"
        folder.mkdir()
        people[folder.name] = [folder / f"{photo:02}.png" for photo in range(1, 11)]
        for photo, path in enumerate(people[folder.name], 1):
            orl_photo(person, photo).convert("L").save(path, compress_level=1)
    return people


@pytest.fixture(scope="session")
def orl_folder(orl):
    """The folder that holds `orl`'s. Tests share it, so none may change it."""
    return orl["s01"][0].parents[1]


class Run(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def run(capsys):
    """Run the command line in this process: run("verify", a, b) gives .code, .out, .err and, with --json, .records."""

    def run_command(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            cli.main([str(argument) for argument in arguments])
        return Run(stop.value.code or 0, *capsys.readouterr())

    return run_command
