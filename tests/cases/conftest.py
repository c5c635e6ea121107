"""Inputs that break other face tools, each under default settings."""

import itertools

import pytest
from fastapi.testclient import TestClient

import mien
from doors import CommandLine, Http, Library
from mien import samples
from mien.server.app import create_app
from scenes import encoded


@pytest.fixture
def gallery(private_folders, engine):
    """The default gallery, with two people in it."""
    with mien.Gallery(engine=engine) as gallery:
        gallery.enroll("Collins", samples.COLLINS)
        gallery.enroll("subject-10", samples.SUBJECT_10)
        yield gallery


@pytest.fixture(params=["library", "command line", "http"])
def door(request, gallery, run):
    if request.param == "http":
        with TestClient(create_app(gallery, "test-key"), headers={"x-api-key": "test-key"}) as client:
            yield Http(client)
    else:
        yield Library(gallery) if request.param == "library" else CommandLine(run)


@pytest.fixture
def save(tmp_path):
    """Write bytes, or a picture as PNG, and give the path."""
    numbers = itertools.count()

    def write(content, name=None):
        path = tmp_path / "pictures" / (name or f"{next(numbers)}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else encoded(content, compress_level=1))
        return path

    return write
