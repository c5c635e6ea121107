"""Tiny stand-ins for other makers' ONNX networks."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def arcface_network(side=112, batch="N", first_node="pool", seed=0):
    """Floats (N, 3, side, side) to (N, 16): a 4 x 4 thumbnail through a random matrix."""
    weights = np.random.default_rng(seed).normal(size=(48, 16)).astype(np.float32)
    step = [side // 4] * 2
    graph = helper.make_graph(
        [
            helper.make_node("AveragePool", ["data"], ["small"], first_node, kernel_shape=step, strides=step),
            helper.make_node("Flatten", ["small"], ["flat"]),
            helper.make_node("MatMul", ["flat", "weights"], ["embedding"]),
        ],
        "encoder",
        [helper.make_tensor_value_info("data", TensorProto.FLOAT, [batch, 3, side, side])],
        [helper.make_tensor_value_info("embedding", TensorProto.FLOAT, [batch, 16])],
        [numpy_helper.from_array(weights, "weights")],
    )
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
