"""Other makers' networks, fetched from the Hugging Face hub and checked against the hashes here."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mien.errors import PackError, needs_extra
from mien.files import cache_folder
from mien.packs.manifest import FileSpec, Pack, Preprocessing, sha256


@dataclass(frozen=True)
class HubPack:
    description: str
    files: Mapping[str, tuple[str, FileSpec]]
    """For each role, the repository and the file in it."""
    calibration: Mapping[str, Any] = field(default_factory=dict)


HUB_PACKS = {
    "sface": HubPack(
        "OpenCV's YuNet and SFace, with the maker's threshold",
        {
            "detector": (
                "opencv/face_detection_yunet",
                FileSpec(
                    file="face_detection_yunet_2023mar.onnx",
                    sha256="8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
                    kind="yunet",
                    licence="MIT",
                    training_data="WIDER FACE",
                    preprocessing=Preprocessing("bgr", mean=0, std=1),
                ),
            ),
            "encoder": (
                "opencv/face_recognition_sface",
                FileSpec(
                    file="face_recognition_sface_2021dec.onnx",
                    sha256="0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
                    kind="arcface",
                    licence="Apache-2.0",
                    training_data="see the maker's model card",
                    preprocessing=Preprocessing("rgb", mean=0, std=1),
                ),
            ),
        },
        {"published_threshold": 0.363},
    ),
    # The detector in AuraFace's repository is for non-commercial use only, so the built-in one serves.
    "auraface": HubPack(
        "fal's AuraFace, a large encoder; needs `mien calibrate`",
        {
            "encoder": (
                "fal/AuraFace-v1",
                FileSpec(
                    file="glintr100.onnx",
                    sha256="a7933ea5330113b01c9b60351d8f4c33003f145d8470ac5f0e52ee2effe25c60",
                    kind="arcface",
                    licence="Apache-2.0",
                    training_data="see the maker's model card",
                    preprocessing=Preprocessing(),
                ),
            )
        },
    ),
}


def hub_pack(name: str) -> Pack:
    """The pack as it stands in the cache, whether or not its files are there yet."""
    if name not in HUB_PACKS:
        raise PackError(f"'{name}' is not a hub pack; those are {' and '.join(HUB_PACKS)}")
    entry = HUB_PACKS[name]
    files = {role: spec for role, (_, spec) in entry.files.items()}
    return Pack(cache_folder() / "packs" / name, name, entry.description, files, entry.calibration)


def is_present(pack: Pack) -> bool:
    return all(pack.path(role).is_file() for role in pack.files)


def pull(name: str) -> Pack:
    """Fetch those of the pack's files that are missing or damaged."""
    pack = hub_pack(name)
    for role, (repository, spec) in HUB_PACKS[name].files.items():
        try:
            pack.read(role)
        except PackError:
            _download(repository, spec, pack.folder)
    return pack


def _download(repository: str, spec: FileSpec, folder: Path) -> None:
    """The file reaches `folder` only once it is whole and matches its hash."""
    with needs_extra("hub"):
        from huggingface_hub import hf_hub_download

    source = f"{repository}/{spec.file}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=folder) as scratch:
            # The files are public, so the user's token stays at home.
            path = Path(hf_hub_download(repository, spec.file, local_dir=scratch, token=False))
            if sha256(path.read_bytes()) != spec.sha256:
                raise PackError(f"{source}: the download does not match its sha256, and was discarded")
            path.replace(folder / spec.file)
    except PackError:
        raise
    except Exception as error:  # The hub's errors and its HTTP library's share no narrower base.
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise PackError(f"{source}: cannot be fetched ({reason}); if you have the file, put it in {folder}") from error
