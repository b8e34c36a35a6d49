"""Models that a benchmark makes for itself."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from argand.ops.domains import own


def model_of(
    nodes: Sequence[onnx.NodeProto], x: np.ndarray[Any, Any], constants: Mapping[str, Any] | None = None
) -> bytes:
    """A float32 model whose input `x` has the shape of that array, and whose output is the last node's."""
    graph = helper.make_graph(
        nodes,
        "benchmark",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()],
    )
    opsets = {"": 17} | {node.domain: own.newest for node in nodes if node.domain == own.name}
    imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=8).SerializeToString()
