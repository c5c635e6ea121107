"""An ArcFace-style ONNX encoder that comes with no manifest."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import onnxruntime

from mien.errors import PackError
from mien.packs.hub import HUB_PACKS
from mien.packs.manifest import FileSpec, Pack, Preprocessing, sha256

WANTED = "an ArcFace-style encoder, which takes floats (N, 3, 112, 112) and gives (N, D)"


def bare_pack(place: Path, networks: Sequence[Path]) -> Pack:
    """A pack of the one encoder among `networks`. Other makers ship theirs beside detectors and the like."""
    encoders = [path for path in networks if _is_encoder(path)]
    if not encoders:
        raise PackError(f"{place}: found no network that is {WANTED}")
    if len(encoders) > 1:
        raise PackError(f"{place}: holds several encoders ({', '.join(path.name for path in encoders)}); name one")
    (path,) = encoders
    data = path.read_bytes()
    digest = sha256(data)
    for known in HUB_PACKS.values():
        if (spec := known.files["encoder"][1]).sha256 == digest:
            files = {"encoder": replace(spec, file=path.name)}
            return Pack(path.parent, path.stem, known.description, files, known.calibration)
    # Networks converted from MXNet scale the pixels themselves, in a first node of this name.
    preprocessing = Preprocessing(mean=0, std=1) if b"_minusscalar0" in data[:1000] else Preprocessing()
    spec = FileSpec(path.name, digest, "arcface", "not stated", "not stated", preprocessing)
    return Pack(path.parent, path.stem, "An encoder with no manifest", {"encoder": spec})


def _is_encoder(path: Path) -> bool:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(path.read_bytes(), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise PackError(f"{path}: not a usable ONNX network ({str(error).splitlines()[0]})") from error
    inputs = [(tensor.type, tensor.shape[1:]) for tensor in session.get_inputs()]
    return inputs == [("tensor(float)", [3, 112, 112])] and len(session.get_outputs()[0].shape) == 2
