"""Restating a node at another version of its domain, earlier or later."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from argand.deploy.portable.site import PortableSite
from argand.model import Node
from argand.model.definitions import defaults_of, schema_of
from argand.model.draft import Term
from argand.program import Decline
from argand.types import dtypes

_SAMPLING_MODES = {"bilinear": "linear", "bicubic": "cubic"}
_MEANINGLESS = {"consumed_inputs", "is_test", "broadcast"}
"""Attributes of the first opsets that change no result."""
_FLOAT8_ONLY = {"saturate", "round_mode"}


def is_current(node: Node, version: int) -> bool:
    """Whether the node means the same at that version, as it stands."""
    ours, theirs = schema_of(node), schema_of(replace(node, version=version))
    if ours is None:
        return theirs is None
    return theirs is not None and theirs.since_version == ours.since_version and not theirs.deprecated


def restate(site: PortableSite) -> str:
    node = site.node
    version = site.opsets[node.domain]
    (_SPECIAL.get(node.operator_name) or _alike)(site, version)
    return f"restated {node.op_type} at opset {version}"


def _alike(site: PortableSite, version: int, op_type: str = "", inputs: Any = None, **changes: Any) -> None:
    """For an operator that kept its meaning, though attributes may have come, gone or become inputs."""
    node = site.node
    assert node.call
    old, new = schema_of(node), schema_of(replace(node, op_type=op_type or node.op_type, version=version))
    if old is None or new is None or new.deprecated:
        raise Decline(f"it does not exist at opset {version}")
    inputs = list(site.inputs if inputs is None else inputs)
    ports = [port.name for port in node.call.operator.kernels[0].inputs]
    defaults, attributes = defaults_of(old), {}
    for name, value in {**node.attributes, **changes}.items():
        if value is None or (name in _FLOAT8_ONLY and name not in new.attributes):
            continue
        if name in new.attributes:
            attributes[name] = value
        elif name in node.call.operator.promoted:
            position = ports.index(node.call.operator.promoted[name])
            inputs += [None] * (position + 1 - len(inputs))
            inputs[position] = _as_input(site, name, value)
        elif name not in _MEANINGLESS and value != defaults.get(name):
            raise Decline(f"it has no attribute {name!r} at opset {version}")
    if any(inputs[new.max_input :]) or any(node.outputs[new.max_output :]):
        raise Decline(f"it has fewer inputs or outputs at opset {version}")
    outputs = site.outputs[: new.max_output]
    site.draft.add(new.name, inputs[: new.max_input], outputs, attributes, node.domain, version)


def _as_input(site: PortableSite, name: str, value: Any) -> Term:
    array = np.asarray(value)
    if name in ("min", "max", "value"):
        return site.draft.constant(array, site.inputs[0].dtype)
    dtype = dtypes.FLOAT32 if array.dtype.kind == "f" and array.size else dtypes.INT64
    return site.draft.constant(array.reshape(1) if name == "k" else array, dtype)


def _softmax(site: PortableSite, version: int) -> None:
    """Before opset 13, all the axes from `axis` on count as one."""
    if site.node.version >= 13 or version < 13:
        return _alike(site, version)
    d, (x,), axis = site.draft, site.inputs, site.attributes["axis"]
    if axis == -1 or axis == len(site.shape(0) or ()) - 1:
        return _alike(site, version, axis=-1)
    rows = d.op(site.node.op_type, d.op("Flatten", x, axis=axis), axis=-1)
    return site.give([d.op("Reshape", rows, d.shape(x), allowzero=1)])


def _resize(site: PortableSite, version: int) -> None:
    if site.node.op_type == "Resize" and site.node.version > 10:
        return _alike(site, version)
    d, attributes = site.draft, site.node.attributes
    scales = site.operand(1) or d.constant(attributes["scales"], dtypes.FLOAT32)
    mode = attributes.get("mode", "nearest").replace("bilinear", "linear")
    settings = {"mode": mode, "coordinate_transformation_mode": "asymmetric"}
    if mode != "nearest":
        return site.give([d.op("Resize", site.inputs[0], None, scales, **settings)])
    # The old rule rounds down where it enlarges, and up where it shrinks.
    x, one = site.inputs[0], d.constant(1, dtypes.FLOAT32)
    if scales.constant is None or (scales.constant < 1).any():
        x = d.op("Resize", x, None, d.op("Min", scales, one), nearest_mode="ceil", **settings)
        scales = d.op("Max", scales, one)
    return site.give([d.op("Resize", x, None, scales, nearest_mode="floor", **settings)])


def _split(site: PortableSite, version: int) -> None:
    is_even = site.operand(1) is None and "split" not in site.node.attributes
    _alike(site, version, num_outputs=len(site.node.outputs) if is_even and version >= 18 else None)


def _roi_align(site: PortableSite, version: int) -> None:
    is_shifted = site.node.version < 16 <= version
    _alike(site, version, **{"coordinate_transformation_mode": "output_half_pixel"} if is_shifted else {})


def _grid_sample(site: PortableSite, version: int) -> None:
    names = _SAMPLING_MODES if version >= 20 else {new: old for old, new in _SAMPLING_MODES.items()}
    mode: Any = site.node.attributes.get("mode")
    _alike(site, version, mode=names.get(mode, mode))


def _dft(site: PortableSite, version: int) -> None:
    signal, length, axis = map(site.operand, range(3))
    if site.node.version < 20 <= version:
        axis = site.draft.constant(site.node.attributes.get("axis", 1), dtypes.INT64)
        return _alike(site, version, inputs=[signal, length, axis], axis=None)
    if version < 20 <= site.node.version:
        return _alike(site, version, inputs=[signal, length], axis=dft_axis(site))
    return _alike(site, version)


def dft_axis(site: PortableSite) -> int:
    if site.operand(2) is None:
        return site.node.attributes.get("axis", 1 if site.node.version < 20 else -2)
    if (axis := site.constant(2)) is None:
        raise Decline("its axis is computed, and must be fixed")
    return int(axis.item())


def _quantisation(site: PortableSite, version: int) -> None:
    """Before `output_dtype`, the zero point or the scale gave the type."""
    d, (x, scale, zero), (y,) = site.draft, map(site.operand, range(3)), site.outputs
    if site.node.op_type == "QuantizeLinear" and zero is None and site.node.attributes.get("output_dtype"):
        zero = d.full(d.shape(scale), 0, y.dtype)
    is_implied = site.node.op_type == "QuantizeLinear" or y.dtype == scale.dtype
    output_dtype = None if is_implied else site.node.attributes.get("output_dtype")
    _alike(site, version, inputs=[x, scale, zero], output_dtype=output_dtype)


def _changed_meaning(site: PortableSite, version: int) -> None:
    raise Decline(f"it means something else at opset {version}")


def _scan(site: PortableSite, version: int) -> None:
    (_changed_meaning if site.node.version < 9 else _alike)(site, version)


_SPECIAL: dict[str, Callable[[PortableSite, int], None]] = {
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), _softmax),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), _quantisation),
    "Scatter": lambda site, version: _alike(site, version, "ScatterElements"),
    "Split": _split,
    "RoiAlign": _roi_align,
    "GridSample": _grid_sample,
    "DFT": _dft,
    "GroupNormalization": _changed_meaning,
    "Scan": _scan,
}
