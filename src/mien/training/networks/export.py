"""From torch modules to the files of a pack, and back."""

import contextlib
import copy
import io
import json
import logging
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx
import safetensors.torch
import torch
from onnxruntime import quantization
from torch import Tensor, nn

from mien.arrays import Pixels
from mien.errors import PackError
from mien.packs.manifest import Pack
from mien.packs.roles import ROUTER, ROUTER_WEIGHTS, SHARP_ENCODER
from mien.packs.writing import NewFile, new_file
from mien.training.networks.blocks import to_floats
from mien.training.networks.encoder import FaceEncoder
from mien.training.networks.fine import FineEncoder
from mien.training.networks.rounding import rounded
from mien.training.networks.router import RoutedEncoder, Router, TrainableEncoder
from mien.vision.alignment import CROP_SIDE

FINE_SAMPLES = 128

Module = TypeVar("Module", bound=nn.Module)


@dataclass(frozen=True)
class Provenance:
    """What a pack's manifest says about where trained weights came from."""

    training_data: str
    licence: str = "not stated"

    def file(self, name: str, data: bytes, kind: str = "mien") -> NewFile:
        return new_file(name, data, kind=kind, licence=self.licence, training_data=self.training_data)


def to_onnx(
    network: nn.Module, examples: dict[str, Tensor], free_sides: bool = False, fold: bool = True
) -> onnx.ModelProto:
    """Trace a network on named example inputs. The batch size is free, and with `free_sides` height and width too."""
    axes = {0: "batch"} | ({2: "height", 3: "width"} if free_sides else {})
    file = io.BytesIO()
    with _quiet():
        torch.onnx.export(
            copy.deepcopy(network).cpu().float().eval(),
            tuple(examples.values()),
            file,  # type: ignore[arg-type]
            input_names=list(examples),
            output_names=["output"],
            dynamic_axes=dict.fromkeys(examples, axes) | {"output": axes},
            do_constant_folding=fold,
            opset_version=17,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def picture_network(network: nn.Module, samples: Pixels, free_sides: bool = False, float_head: bool = False) -> bytes:
    """Export a network over pictures so that it takes uint8 (N, H, W, 3). `samples` set the int8 ranges.

    With `float_head`, linear layers stay in floats, for outputs that need finer steps than int8 has.
    """
    network = rounded(network, to_floats(torch.tensor(samples)))
    model = to_onnx(network, {"planes": torch.zeros(1, 3, *samples.shape[1:3])}, free_sides)
    _take_pixels(model)
    floats = [node.name for node in model.graph.node if float_head and node.op_type == "Gemm"]
    return quantised(model, {"pixels": samples}, floats)


def weights_file(network: nn.Module) -> bytes:
    """A network's weights in half precision, to go on training from."""
    state = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    # Batch norm's statistics stay whole: a variance can leave half precision's range.
    return safetensors.torch.save({name: value.half() if value.ndim > 1 else value for name, value in state.items()})


def load_weights(network: Module, pack: Pack, role: str) -> Module:
    try:
        network.load_state_dict(safetensors.torch.load(pack.read(role)))
    except RuntimeError as error:
        raise PackError(f"{pack.path(role)}: these weights are for another architecture") from error
    return network


def encoder_files(
    encoder: TrainableEncoder, crops: Pixels, provenance: Provenance, kind: str = "mien"
) -> dict[str, NewFile]:
    """An encoder as a pack's files. Its `kind` is "arcface" unless its output's length means legibility."""
    if isinstance(encoder, RoutedEncoder):
        sharp = fine_encoder_file(encoder.sharp, crops, provenance)
        return encoder_files(encoder.soft, crops, provenance) | {SHARP_ENCODER: sharp}
    weights = provenance.file("encoder.safetensors", weights_file(encoder), "safetensors")
    return {
        "encoder": provenance.file("encoder.onnx", picture_network(encoder, crops), kind),
        "encoder_float": provenance.file("encoder-float.onnx", float_graph(encoder, weights), kind),
        "encoder_weights": weights,
    }


def fine_encoder_file(encoder: FineEncoder, crops: Pixels, provenance: Provenance) -> NewFile:
    crops = crops[:: len(crops) // FINE_SAMPLES + 1]
    levelled = encoder.levelled(to_floats(torch.tensor(crops)))
    return provenance.file("fine-encoder.onnx", picture_network(levelled, crops), "arcface")


def router_files(router: Router, crops: Pixels, provenance: Provenance) -> dict[str, NewFile]:
    return {
        ROUTER: provenance.file("router.onnx", picture_network(router, crops, float_head=True)),
        ROUTER_WEIGHTS: provenance.file("router.safetensors", weights_file(router), "safetensors"),
    }


def float_graph(encoder: FaceEncoder, weights: NewFile) -> bytes:
    """The encoder in floats, for CUDA. Its matrices are read from the safetensors file, so a pack holds them once."""
    model = to_onnx(encoder, {"planes": torch.zeros(1, 3, CROP_SIDE, CROP_SIDE)}, fold=False)
    start = 8 + int.from_bytes(weights.data[:8], "little")
    header = json.loads(weights.data[8:start])
    for tensor in model.graph.initializer:
        if len(tensor.dims) > 1:
            name, (first, past) = tensor.name, header[tensor.name]["data_offsets"]
            onnx.external_data_helper.set_external_data(tensor, weights.spec.file, start + first, past - first)
            tensor.ClearField("raw_data")
            tensor.name, tensor.data_type = f"{name}.half", onnx.TensorProto.FLOAT16
            model.graph.node.insert(0, onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    _take_pixels(model)
    return model.SerializeToString()


def load_encoder(pack: Pack) -> TrainableEncoder:
    """The trainable form of a pack's encoder."""
    soft = load_soft_encoder(pack)
    if ROUTER not in pack.files:
        return soft
    return RoutedEncoder(
        load_weights(Router(), pack, ROUTER_WEIGHTS), fine_encoder_from(pack.read(SHARP_ENCODER)), soft
    )


def load_soft_encoder(pack: Pack) -> FaceEncoder:
    """Enc_L, or a pack's only encoder."""
    if "encoder_weights" not in pack.files:
        raise PackError(
            f"the pack '{pack.name}' has no trainable weights; start from the built-in pack or from scratch"
        )
    dimensions = len(safetensors.torch.load(pack.read("encoder_weights"))["project.bias"])
    return load_weights(FaceEncoder(dimensions), pack, "encoder_weights")


def fine_encoder_from(model: bytes) -> FineEncoder:
    """Enc_H's weights, read back from its int8 file. It has no batch norm to lose, so a pack needs no second copy."""
    graph = onnx.load_from_string(model).graph
    values = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    state, shapes, side = {}, {}, CROP_SIDE
    for node in graph.node:
        if node.op_type in ("QLinearConv", "QGemm"):
            layer = node.input[3].removesuffix(".weight_quantized")
            input_step, weights, steps = (values[node.input[place]] for place in (1, 3, 4))
            state[f"{layer}.weight"] = weights * steps.view(-1, *[1] * (weights.ndim - 1))
            state[f"{layer}.bias"] = values[f"{layer}.bias_quantized"] * steps * input_step
            for strides in (each.ints for each in node.attribute if each.name == "strides"):
                side //= strides[0]
                shapes[layer.split(".")[1]] = len(weights), side  # A block's last convolution gives its shape.
    encoder = FineEncoder(list(shapes.values()), len(state["project.bias"]))
    encoder.load_state_dict(state)
    return encoder


def _take_pixels(model: onnx.ModelProto) -> None:
    graph = model.graph
    batch, _, height, width = (d.dim_param or d.dim_value for d in graph.input[0].type.tensor_type.shape.dim)
    graph.input[0].CopyFrom(
        onnx.helper.make_tensor_value_info("pixels", onnx.TensorProto.UINT8, [batch, height, width, 3])
    )
    constants = {"pixel_scale": np.float32(1 / 127.5), "pixel_zero": np.uint8(128)}
    graph.initializer.extend(onnx.numpy_helper.from_array(np.array(value), name) for name, value in constants.items())
    graph.node.insert(0, onnx.helper.make_node("Transpose", ["pixels"], ["pixel_planes"], perm=[0, 3, 1, 2]))
    graph.node.insert(1, onnx.helper.make_node("DequantizeLinear", ["pixel_planes", *constants], ["planes"]))


class _Samples(quantization.CalibrationDataReader):
    def __init__(self, samples: dict[str, np.ndarray]) -> None:
        self._names, self._rows = list(samples), zip(*(values[:, None] for values in samples.values()), strict=True)

    def get_next(self) -> dict[str, np.ndarray] | None:
        row = next(self._rows, None)
        return None if row is None else dict(zip(self._names, row, strict=True))


def quantised(model: onnx.ModelProto, samples: dict[str, np.ndarray], floats: list[str]) -> bytes:
    """The model in int8, except for the nodes named in `floats`. `samples` holds a batch for each input."""
    with tempfile.TemporaryDirectory() as folder, _quiet():
        path = Path(folder) / "int8.onnx"
        quantization.quantize_static(
            model,
            path,
            _Samples(samples),
            quant_format=quantization.QuantFormat.QOperator,
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_exclude=floats,
            per_channel=True,
            # Seven-bit weights cannot saturate on processors without VNNI, so all give the same embeddings.
            reduce_range=True,
        )
        return path.read_bytes()


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
