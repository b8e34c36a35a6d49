"""What ONNX itself defines: its operators' schemas, and the array of a Constant."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx

from argand.model.graph import Node
from argand.model.read import Reader
from argand.model.tensors import TensorReader
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.errors import InvalidGraph

_CONSTANT_FORMS: dict[str, tuple[Any, Any]] = {
    "value": (np.ndarray, None),
    "sparse_value": (np.ndarray, None),
    **dict.fromkeys(("value_int", "value_ints"), (int, np.int64)),
    **dict.fromkeys(("value_float", "value_floats"), (int | float, np.float32)),
    **dict.fromkeys(("value_string", "value_strings"), (str, dtypes.STRING)),
}
"""Each attribute that a Constant may have, with the type of its items and their dtype."""


def schema_of(node: Node) -> Any:
    """ONNX's schema of a node's operator, or `None`."""
    known = 0 < node.version < 1 << 31 and onnx.defs.has(node.op_type, node.version, node.domain)
    return onnx.defs.get_schema(node.op_type, node.version, node.domain) if known else None


def defaults_of(schema: Any) -> dict[str, Any]:
    """Of the attributes that have one."""
    reader = Reader({}, TensorReader(None))
    protos = {name: attribute.default_value for name, attribute in schema.attributes.items()}
    return {name: reader.attribute(proto) for name, proto in protos.items() if proto.type}


def constant_of(node: Node) -> Array:
    """What a Constant node gives."""
    try:
        ((form, value),), (_,) = node.attributes.items(), node.outputs
        kind, dtype = _CONSTANT_FORMS[form]
        items = value if form.endswith("s") else (value,)
        if not isinstance(items, tuple | list) or not all(isinstance(item, kind) for item in items):
            raise TypeError
        return np.asarray(value, dtype)
    except (ValueError, KeyError, TypeError):
        raise InvalidGraph(f"{node} needs one output and one of: {', '.join(_CONSTANT_FORMS)}") from None
