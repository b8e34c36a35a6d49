"""The rules of ORT's basic level that change what its quantiser makes of a model.

They shape a saved model only. Compiled code fuses by itself, and far more.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from argand.model import Graph, Node
from argand.model.patterns import Nodes
from argand.program.patterns import Constant, Found, Number, Op, Pattern, Search, Var, refuse_unless, rule
from argand.types import dims, dtypes
from argand.types.arrays import Array
from argand.types.specs import DeclaredDim, TensorSpec


class TypedNodes(Nodes):
    """A graph's nodes, with the constants in sight and all that is known of each value's type."""

    def __init__(self, graph: Graph, constants: Mapping[str, Array], specs: Mapping[str, TensorSpec]) -> None:
        super().__init__(graph.nodes, constants, graph.outputs)
        self._specs = specs

    def number(self, value: str) -> float | None:
        """A constant with axes could add some to a result."""
        return super().number(value) if self.spec(value).shape in ((), (1,)) else None

    def spec(self, value: str) -> TensorSpec:
        array = self.constant(value)
        return self._specs.get(value, TensorSpec()) if array is None else TensorSpec(array.dtype, array.shape)


@dataclass(eq=False)
class _Typed(Pattern):
    """Any value. Its type is named too, with `_spec` added."""

    name: str

    def matches(self, value: Any, found: Found, search: Search) -> Iterator[Found]:
        assert isinstance(search.subject, TypedNodes)
        for more in search.bind(found, self.name, value):
            yield {**more, f"{self.name}_spec": search.subject.spec(value)}


_X, _TYPED_X = Var("x"), _Typed("x")
_STATISTICS = [Constant(name) for name in ("scale", "shift", "mean", "variance")]


def _weighted(kind: str) -> Pattern:
    weights = _X, Constant("weights")
    return Op(kind, *weights, name="layer") | Op(kind, *weights, Constant("bias"), name="layer")


def _shape(spec: TensorSpec) -> tuple[DeclaredDim, ...]:
    refuse_unless(spec.shape is not None, "the rank is not known")
    return spec.shape or ()


def _reading(node: Node, *inputs: str | Array) -> list[Node]:
    """`node` with other inputs, after a Constant for each that is an array."""
    names = [
        x if isinstance(x, str) else f"{node.outputs[0]}_{node.op_type}_{at}" for at, x in enumerate(inputs)
    ]
    made = [
        Node("Constant", (), (name,), {"value": np.asarray(x)}, version=node.version)
        for name, x in zip(names, inputs)
        if not isinstance(x, str)
    ]
    return [*made, replace(node, inputs=tuple(names))]


def _another(node: Node, op_type: str, output: str = "", name: str = "", **attributes: Any) -> Node:
    """A node in the place of `node`, or one that makes `output` for it."""
    return Node(op_type, (), (output or node.outputs[0],), attributes, version=node.version, name=name)


# Nodes that do nothing


def _same_as(node: Node, x: str) -> list[Node]:
    return _reading(_another(node, "Identity", name=node.name), x)


@rule(
    Op("Dropout", _X, name="node"),
    Op("Dropout", _X, Var("ratio"), name="node"),
    Op("Dropout", _X, Var("ratio"), 0, name="node"),
)
def _idle_dropout(node: Node, x: str, ratio: str = "") -> list[Node]:
    refuse_unless(not any(node.outputs[1:]), "its mask is read")
    return _same_as(node, x)


@rule(Op("Cast", _TYPED_X, name="node"))
def _idle_cast(node: Node, x: str, x_spec: TensorSpec) -> list[Node]:
    refuse_unless(x_spec.dtype and dtypes.to_onnx(x_spec.dtype) == node.attributes["to"], "it converts")
    return _same_as(node, x)


@rule(*(Op(kind, _TYPED_X, Constant("operand"), name="node") for kind in ("Add", "Sub", "Mul", "Div")))
def _idle_arithmetic(node: Node, x: str, x_spec: TensorSpec, operand: Array) -> list[Node]:
    neutral = operand.size == 1 and operand.item() == (node.op_type in ("Mul", "Div"))
    refuse_unless(neutral and operand.ndim <= len(x_spec.shape or ()), "it changes values or the shape")
    return _same_as(node, x)


@rule(Op("Expand", _TYPED_X, Constant("sizes"), name="node"))
def _idle_expansion(node: Node, x: str, x_spec: TensorSpec, sizes: Array) -> list[Node]:
    pairs = zip(reversed(sizes.tolist()), reversed(_shape(x_spec)))
    refuse_unless(
        sizes.size <= len(_shape(x_spec)) and all(new in (1, old) for new, old in pairs), "it expands"
    )
    return _same_as(node, x)


@rule(Op("Transpose", Op("Transpose", _X, name="inner"), name="node"))
def _two_transposes(node: Node, inner: Node, x: str) -> list[Node]:
    first, second = inner.attributes.get("perm"), node.attributes.get("perm")
    refuse_unless(
        first and second and sorted(first) == sorted(second) == [*range(len(first))], "no plain orders"
    )
    order = tuple(first[axis] for axis in second)  # type: ignore[index,union-attr]
    if list(order) == sorted(order):
        return _same_as(node, x)
    return _reading(replace(node, attributes={"perm": order}), x)


@rule(Op("Shape", _TYPED_X, name="node"))
def _fixed_shape(node: Node, x: str, x_spec: TensorSpec) -> list[Node]:
    sizes = _shape(x_spec)[node.attributes.get("start") : node.attributes.get("end")]
    refuse_unless(all(isinstance(size, int) for size in sizes), "a size is open")
    return [_another(node, "Constant", value=np.array(sizes, np.int64))]


# What a convolution or a product can take over


def _normalization(node: Node, scale: Array, shift: Array, mean: Array, variance: Array) -> list[Array]:
    """A BatchNormalization's factor and offset."""
    refuse_unless(not any(node.outputs[1:]) and not node.attributes.get("training_mode"), "it is training")
    refuse_unless(
        scale.ndim == 1 and scale.shape == shift.shape == mean.shape == variance.shape, "no vectors"
    )
    factor = _wide(scale) / np.sqrt(_wide(variance) + node.attributes.get("epsilon", 1e-5))
    return [factor, _wide(mean), _wide(shift)]


def _wide(x: Array) -> Array:
    """float32 stays, so that the weights round as ORT's do."""
    return x.astype(dtypes.widened(x.dtype))


def _by_filter(layer: Node, weights: Array, factor: Array) -> Array:
    """`weights`, with those of each channel of the result scaled by its factor."""
    groups, space = layer.attributes.get("group", 1), [1] * (weights.ndim - 2)
    if layer.op_type == "Conv":
        refuse_unless(factor.size in (1, len(weights)), "the channels differ in number")
        return (_wide(weights) * factor.reshape(-1, 1, *space)).astype(weights.dtype)
    refuse_unless(
        factor.size == groups * weights.shape[1] and len(weights) % groups == 0,
        "the channels differ in number",
    )
    grouped = _wide(weights).reshape(groups, -1, *weights.shape[1:]) * factor.reshape(groups, 1, -1, *space)
    return grouped.reshape(weights.shape).astype(weights.dtype)


@rule(
    Op("BatchNormalization", _weighted("Conv") | _weighted("ConvTranspose"), *_STATISTICS, name="node"),
    exclusive=True,
)
def _normalized_convolution(
    node: Node, layer: Node, x: str, weights: Array, bias: Array | None = None, **statistics: Array
) -> list[Node]:
    factor, mean, shift = _normalization(node, **statistics)
    offset = ((0 if bias is None else _wide(bias)) - mean) * factor + shift
    fused = replace(layer, outputs=node.outputs[:1])
    return _reading(fused, x, _by_filter(layer, weights, factor), offset.astype(weights.dtype))


@rule(
    *(Op(kind, _weighted("Conv"), Constant("operand"), name="node") for kind in ("Add", "Mul")),
    exclusive=True,
)
def _adjusted_convolution(
    node: Node, layer: Node, x: str, weights: Array, operand: Array, bias: Array | None = None
) -> list[Node]:
    per_channel = (len(weights), *[1] * (weights.ndim - 2))
    is_scalar = node.op_type == "Mul" and operand.ndim == 0
    refuse_unless(
        is_scalar or operand.shape in (per_channel, (1, *per_channel)), "it is not one for each channel"
    )
    fused, operand = replace(layer, outputs=node.outputs), operand.ravel()
    if node.op_type == "Add":
        return _reading(fused, x, layer.inputs[1], operand if bias is None else bias + operand)
    return _reading(
        fused, x, _by_filter(layer, weights, operand), *([] if bias is None else [bias * operand])
    )


_PADDED = (
    Op("Pad", _X, name="pad")
    | Op("Pad", _X, Constant("pads"), name="pad")
    | Op("Pad", _X, Constant("pads"), 0, name="pad")
)


@rule(Op("Conv", _PADDED, ..., name="node"), Op("AveragePool", _PADDED, name="node"), exclusive=True)
def _padded_window(node: Node, pad: Node, x: str, pads: Array | None = None) -> list[Node]:
    """Not for MaxPool, whose own pads are not zeros."""
    given = {"mode": "constant", "value": 0, "pads": pads, **pad.attributes}
    refuse_unless(
        given["mode"] == "constant" and not given["value"] and given["pads"] is not None, "no zeros"
    )
    widths = np.reshape(given["pads"], (2, -1))
    refuse_unless(widths.min() >= 0 and not widths[:, :2].any(), "it does more than widen the spatial axes")
    attributes = dict(node.attributes)
    refuse_unless(attributes.get("auto_pad", "NOTSET") == "NOTSET", "the pads are automatic")
    attributes["pads"] = tuple((widths[:, 2:].ravel() + attributes.get("pads", 0)).tolist())
    if node.op_type == "AveragePool":
        counts = attributes.get("count_include_pad") or not any(node.attributes.get("pads", ()))
        refuse_unless(counts and not attributes.get("ceil_mode"), "the divisors would change")
        refuse_unless(
            max(attributes["pads"]) < min(attributes["kernel_shape"]), "a pad is as long as the window"
        )
        attributes["count_include_pad"] = 1
    return _reading(replace(node, attributes=attributes), x, *node.inputs[1:])


@rule(
    Op("Add", Op("MatMul", _TYPED_X, _Typed("weights"), name="product"), _Typed("bias"), name="node"),
    exclusive=True,
)
def _product_with_bias(
    node: Node,
    product: Node,
    x: str,
    weights: str,
    bias: str,
    x_spec: TensorSpec,
    weights_spec: TensorSpec,
    bias_spec: TensorSpec,
) -> list[Node]:
    refuse_unless(x_spec.dtype and dtypes.is_float(x_spec.dtype), "it is not of floats")
    refuse_unless(_shape(x_spec) and len(_shape(weights_spec)) == 2, "the weights are no matrix")
    (*rows, depth), width = _shape(x_spec), _shape(weights_spec)[1]
    suitable: list[Any] = [(width,), (1, width), (*rows, 1), (*rows, width)][: 4 if len(rows) == 1 else 1]
    refuse_unless(_shape(bias_spec) in suitable and None not in _shape(bias_spec), "the bias does not suit")
    name = f"{product.name}/MatMulAddFusion"
    if len(rows) == 1:
        return _reading(_another(node, "Gemm", name=name), x, weights, bias)
    sizes: list[Any] = [*rows, depth, width]
    refuse_unless(all(isinstance(size, int) and size > 0 for size in sizes), "a size is open")
    flat, result = f"{node.outputs[0]}_rows", f"{node.outputs[0]}_products"
    return [
        *_reading(_another(node, "Reshape", flat), x, np.array([dims.product(sizes[:-2]), depth], np.int64)),
        *_reading(_another(node, "Gemm", result, name), flat, weights, bias),
        *_reading(_another(node, "Reshape"), result, np.array([*rows, width], np.int64)),
    ]


@rule(
    Op("BatchNormalization", Op("MatMul", _TYPED_X, Constant("weights")), *_STATISTICS, name="node"),
    exclusive=True,
)
def _normalized_product(
    node: Node, x: str, x_spec: TensorSpec, weights: Array, **statistics: Array
) -> list[Node]:
    factor, mean, shift = _normalization(node, **statistics)
    refuse_unless(len(_shape(x_spec)) == 2 and weights.shape[1:] == factor.shape, "they are not matrices")
    scaled = (part.astype(weights.dtype) for part in (_wide(weights) * factor, shift - mean * factor))
    return _reading(_another(node, "Gemm", name=node.name), x, *scaled)


@rule(
    Op("Gemm", Op("Transpose", _X, name="turn"), ..., name="node"),
    Op("Gemm", Var("first"), Op("Transpose", _X, name="turn"), ..., name="node"),
    exclusive=True,
)
def _transposed_factor(node: Node, turn: Node, x: str, first: str = "") -> list[Node]:
    refuse_unless(tuple(turn.attributes.get("perm", (1, 0))) == (1, 0), "it does not transpose")
    flag, inputs = ("transB", (first, x, *node.inputs[2:])) if first else ("transA", (x, *node.inputs[1:]))
    return _reading(
        replace(node, attributes={**node.attributes, flag: int(not node.attributes.get(flag))}), *inputs
    )


_RECTIFIED = Op("Relu", _TYPED_X)


@rule(
    Op("Clip", _RECTIFIED, name="node"),
    Op("Clip", _RECTIFIED, Constant("low") | Var("other"), ..., name="node"),
    exclusive=True,
)
def _rectified_clip(
    node: Node, x: str, x_spec: TensorSpec, low: Array | None = None, other: str = ""
) -> list[Node]:
    if node.version < 11:
        return _reading(
            replace(node, attributes={**node.attributes, "min": max(node.attributes.get("min", 0.0), 0.0)}), x
        )
    refuse_unless(x_spec.dtype and not other, "the lower bound is not constant")
    zero = np.zeros((), x_spec.dtype)
    return _reading(node, x, zero if low is None else np.maximum(low, zero), *node.inputs[2:])


@rule(Op("Reshape", Op("Reshape", _X, ...), Constant("sizes"), name="node"), exclusive=True)
def _two_reshapes(node: Node, x: str, sizes: Array) -> list[Node]:
    refuse_unless(sizes.all(), "it copies a size")
    return _reading(node, x, node.inputs[1])


@rule(Op("Where", Op("Not", _X), Var("chosen"), Var("other"), name="node"), exclusive=True)
def _negated_choice(node: Node, x: str, chosen: str, other: str) -> list[Node]:
    return _reading(node, x, other, chosen)


# Layers that later opsets have an operator for


def _mean(x: Pattern, name: str) -> Pattern:
    return Op("ReduceMean", x, name=name) | Op("ReduceMean", x, Constant(f"{name}_axes"), name=name)


_CENTRED = Op("Sub", _TYPED_X, _mean(_X, "mean"))
_DEVIATION = Op(
    "Sqrt", Op("Add", _mean(Op("Pow", Op("Sub", _X, _mean(_X, "again")), 2), "variance"), Number("epsilon"))
)


@rule(Op("Add", Op("Mul", Op("Div", _CENTRED, _DEVIATION), _Typed("scale")), _Typed("shift"), name="node"))
def _layer_normalization(
    node: Node, x: str, scale: str, shift: str, epsilon: float, **found: Any
) -> list[Node]:
    refuse_unless(node.version >= 17, "the opset has no LayerNormalization")
    shape, means = _shape(found["x_spec"]), ("mean", "again", "variance")
    listed = [found.get(f"{name}_axes", found[name].attributes.get("axes", ())) for name in means]
    axes, *others = (sorted(int(axis) % max(len(shape), 1) - len(shape) for axis in each) for each in listed)
    refuse_unless(
        axes and axes == list(range(-len(axes), 0)) and others == [axes] * 2, "the axes are not the last"
    )
    refuse_unless(all(found[name].attributes.get("keepdims", 1) for name in means), "the axes are dropped")
    sizes = shape[-len(axes) :]
    refuse_unless(
        None not in sizes and found["scale_spec"].shape == found["shift_spec"].shape == sizes,
        "the shapes differ",
    )
    fused = _another(
        node, "LayerNormalization", name=f"{node.name}/LayerNormFusion", axis=axes[0], epsilon=epsilon
    )
    return _reading(fused, x, scale, shift)


_ERF = Op("Add", Op("Erf", Op("Div", _TYPED_X, Number("root"))), 1)


@rule(
    Op("Mul", Op("Mul", _X, 0.5), _ERF, name="node"),
    Op("Mul", Op("Mul", _X, _ERF), 0.5, name="node"),
    exclusive=True,
)
def _gelu(node: Node, x: str, x_spec: TensorSpec, root: float) -> list[Node]:
    refuse_unless(node.version >= 20 and abs(root - 2**0.5) < 1e-6, "it is no Gelu of this opset")
    return _reading(_another(node, "Gelu", name=f"{node.name}/GeluFusion"), x)


IDLE = (_fixed_shape, _idle_dropout, _idle_cast, _idle_arithmetic, _idle_expansion, _two_transposes)
FUSIONS = (
    _normalized_convolution,
    _adjusted_convolution,
    _padded_window,
    _product_with_bias,
    _normalized_product,
    _transposed_factor,
    _rectified_clip,
    _negated_choice,
    _two_reshapes,
    _layer_normalization,
    _gelu,
)
