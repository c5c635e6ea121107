"""Any pack's encoder as a frozen torch module, so that it can teach on a GPU and pass gradients back."""

from collections.abc import Callable
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.errors import PackError
from mien.packs.manifest import Pack, Preprocessing
from mien.training.networks.export import load_encoder
from mien.training.networks.router import TrainableEncoder

Attributes = dict[str, Any]


def _conv(how: Attributes, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    geometry = how.get("strides", 1), how.get("pads", [0, 0])[:2], how.get("dilations", 1), how.get("group", 1)
    return functional.conv2d(x, weight, bias, *geometry)


def _batch_norm(how: Attributes, x: Tensor, scale: Tensor, shift: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    return functional.batch_norm(x, mean, variance, scale, shift, eps=how.get("epsilon", 1e-5))


OPERATIONS: dict[str, Callable[..., Tensor]] = {
    "Add": lambda how, a, b: a + b,
    "BatchNormalization": _batch_norm,
    "Conv": _conv,
    "Dropout": lambda how, x, *rate: x,
    "Flatten": lambda how, x: x.flatten(1),
    "Gemm": lambda how, x, weight, bias=None: functional.linear(x, weight if how.get("transB") else weight.T, bias),
    "Identity": lambda how, x: x,
    "Mul": lambda how, a, b: a * b,
    "PRelu": lambda how, x, slope: functional.prelu(x, slope.flatten()),
    "Relu": lambda how, x: x.relu(),
    "Sub": lambda how, a, b: a - b,
}


class ImportedEncoder(nn.Module):
    """An ArcFace-style ONNX graph, run node by node."""

    def __init__(self, model: bytes, preprocessing: Preprocessing) -> None:
        super().__init__()
        graph = onnx.load_from_string(model).graph
        if unknown := {node.op_type for node in graph.node} - OPERATIONS.keys():
            raise PackError(f"this encoder cannot be used in training: it has {', '.join(sorted(unknown))} nodes")
        self._preprocessing = preprocessing
        self._constants = {tensor.name: f"constant{index}" for index, tensor in enumerate(graph.initializer)}
        for tensor in graph.initializer:
            value = torch.tensor(onnx.numpy_helper.to_array(tensor))
            self.register_buffer(self._constants[tensor.name], value, persistent=False)
        self._input = next(tensor.name for tensor in graph.input if tensor.name not in self._constants)
        self._nodes = [
            (node.op_type, _attributes(node), [name for name in node.input if name], node.output[0])
            for node in graph.node
        ]

    def with_maps(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The output, and the feature maps before and after each residual block and before the last layer."""
        how = self._preprocessing
        planes = ((x.flip(1) if how.channels == "bgr" else x) * 127.5 + (127.5 - how.mean)) / how.std
        values = {name: getattr(self, buffer) for name, buffer in self._constants.items()} | {self._input: planes}
        maps: dict[str, Tensor] = {}
        for operation, attributes, inputs, output in self._nodes:
            x = values[output] = OPERATIONS[operation](attributes, *[values[name] for name in inputs])
            if operation == "Add" and x.ndim == 4:
                skipping = next(name for name in values if name in inputs and name not in self._constants)
                maps |= {skipping: values[skipping], output: x}
            elif operation == "Flatten":
                maps[inputs[0]] = values[inputs[0]]
        return x, list(maps.values())

    def forward(self, x: Tensor) -> Tensor:
        return self.with_maps(x)[0]


def _attributes(node: onnx.NodeProto) -> Attributes:
    return {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}


Teacher = TrainableEncoder | ImportedEncoder


def torch_encoder(pack: Pack) -> Teacher:
    """A pack's encoder in torch: from its trainable weights where it has them, and otherwise from its graph."""
    if "encoder_weights" in pack.files:
        return load_encoder(pack)
    return ImportedEncoder(pack.read("encoder"), pack.spec("encoder").preprocessing or Preprocessing())
